"""A message that has arrived for one owner, and the attempt tokens that it has earned."""

from dataclasses import dataclass, field
from typing import Any

from pydantic import BaseModel

from tasktrail.domain.jobs.job import derived_id
from tasktrail.domain.log.events import Blob, Body, Event


def inbound_id(owner: str, medium: str, source_ref: str) -> str:
    return derived_id("inbound", owner, medium, source_ref)


def stream(id: str) -> str:
    return f"inbound/{id}"


def token(name: str, secret: str) -> str:
    """It names its message, so that it can be found."""
    return f"{name.removeprefix('inbound/')}.{secret}"


def stream_of_token(text: str) -> str:
    return stream(text.partition(".")[0])


class Attempt(BaseModel):
    task_id: str
    trigger_attempt_token: str
    judge: str | None = None


class Received(Body, event="inbound.received"):
    medium: str
    source_ref: str
    contact_id: str | None = None
    address: str | None = None
    content: Any = None
    content_blob: Blob | None = None
    attempts: list[Attempt]
    """Of the tasks that have all the message's tags. The others follow, in `inbound.offered`."""
    expires: int

    def blob(self) -> Blob | None:
        return self.content_blob


class Offered(Body, event="inbound.offered"):
    """More attempts for a message. The event has only the tags that it and their tasks share."""

    attempts: list[Attempt]


class TokenUsed(Body, event="inbound.token_used"):
    task_id: str
    run_key: str
    judge: str | None = None
    """The handler that was asked about this task."""


@dataclass(slots=True)
class Inbound:
    version: int = 0
    offered_through: int = 1
    """The version of the last event that holds attempts."""
    runs: dict[str, str] = field(default_factory=dict)
    """By task id."""

    @property
    def live(self) -> bool:
        return False

    def apply(self, event: Event) -> None:
        self.version = event.version
        if isinstance(event.body, Offered):
            self.offered_through = event.version
        elif isinstance(event.body, TokenUsed):
            self.runs[event.body.task_id] = event.body.run_key
