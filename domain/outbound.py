"""The outbound ledger: one stream for each thing that must be sent at most once."""

from dataclasses import dataclass
from typing import Any, Literal

from tasktrail.domain.events import Blob, Body, Event
from tasktrail.domain.jobs.retry import Failure

Status = Literal["pending", "sent", "failed"]


def stream(send_id: str) -> str:
    return f"outbound/{send_id}"


class Reserved(Body, event="outbound.reserved"):
    key: str
    scope: str
    """The stream of what the key belongs to."""
    job_id: str


class Recorded(Body, event="outbound.recorded"):
    """By the job that sent it, or by a person who settled it."""

    output: Any = None
    output_blob: Blob | None = None
    error: Failure | None = None

    def blob(self) -> Blob | None:
        return self.output_blob


@dataclass(slots=True)
class Operation:
    version: int = 0
    owner: str = ""
    status: Status = "pending"
    token: int | None = None
    """Of the lease that reserved it."""

    @property
    def live(self) -> bool:
        return False

    def apply(self, event: Event) -> None:
        self.version = event.version
        if isinstance(event.body, Recorded):
            self.status = "failed" if event.body.error else "sent"
        else:
            self.owner, self.token = event.owner or "", event.cause
