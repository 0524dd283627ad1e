"""A message that has arrived for one owner.

Each task whose trigger matches gets an attempt token, with which one run can be started.
"""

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
    """Make an attempt token. It begins with the message's id, so the message can be found."""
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
    """The attempts of the tasks that have all the message's tags. `Offered` has the others."""
    expires: int

    def blob(self) -> Blob | None:
        return self.content_blob


class Offered(Body, event="inbound.offered"):
    """More attempts for a message. The event has only the tags that their tasks share with it."""

    attempts: list[Attempt]


class TokenUsed(Body, event="inbound.token_used"):
    task_id: str
    run_key: str
    judge: str | None = None
    """The handler that was asked whether the message should start this task."""


@dataclass(slots=True)
class Inbound:
    version: int = 0
    offered_through: int = 1
    """The version of the last event that holds attempts."""
    runs: dict[str, str] = field(default_factory=dict)
    """The key of the run that the message has started, by task id."""

    @property
    def live(self) -> bool:
        return False

    def apply(self, event: Event) -> None:
        self.version = event.version
        if isinstance(event.body, Offered):
            self.offered_through = event.version
        elif isinstance(event.body, TokenUsed):
            self.runs[event.body.task_id] = event.body.run_key
