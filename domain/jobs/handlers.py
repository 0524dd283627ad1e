"""The handler registry: one stream for each handler name."""

from dataclasses import dataclass, field
from typing import Any

from tasktrail.domain.events import Body, Event
from tasktrail.domain.jobs.retry import Retry


def stream(name: str) -> str:
    return f"handler/{name}"


class HandlerRegistered(Body, event="handler.registered"):
    version: str
    description: str | None = None
    input_schema: Any = None
    output_schema: Any = None
    retry: Retry | None = None
    timeout_s: float | None = None
    callers: list[str] | None = None


@dataclass(slots=True)
class Handler:
    version: int = 0
    versions: dict[str, HandlerRegistered] = field(default_factory=dict)
    current_version: str = ""

    @property
    def live(self) -> bool:
        return True

    @property
    def current(self) -> HandlerRegistered:
        """The version registered last. Its schema and callers judge a spawn."""
        return self.versions[self.current_version]

    def apply(self, event: Event) -> None:
        registered = event.body_as(HandlerRegistered)
        self.version = event.version
        self.versions[registered.version] = registered
        self.current_version = registered.version
