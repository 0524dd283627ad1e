"""The outbound ledger: one stream for each thing that must be sent at most once."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal

from tasktrail.domain.jobs import job as jobs
from tasktrail.domain.jobs import outbound
from tasktrail.domain.jobs.retry import Failure
from tasktrail.domain.jobs.views import ErrorInfo
from tasktrail.domain.log.events import Blob, Body, Event, unchanged
from tasktrail.domain.log.restrictions import Restriction
from tasktrail.domain.wire.blobs import BlobRef
from tasktrail.domain.wire.messages import Result

Status = Literal["pending", "sent", "failed"]


def stream(send_id: str) -> str:
    return f"outbound/{send_id}"


def id_in(key_holder: str, owner: str, key: str) -> str:
    """Return the id of a send. `key_holder` is the stream of its run, or else of its root job."""
    return jobs.derived_id("outbound", key_holder, owner, key)


class Reserved(Body, event="outbound.reserved"):
    """A job is about to send. The event can recur after a person settles the send as not sent."""

    upcasters = (unchanged,)

    key: str
    fingerprint: str | None = None
    """The fingerprint of what is to be sent."""
    use: str | None = None
    """Which call made the reservation, since a job can call `send` with one key many times."""
    scope: str
    """The stream within which `key` is unique: that of the job's run, or else of its root job.

    So unlike a job's `scope`, it need not be a run. The name stays because it is stored.
    """
    job_id: str


class Recorded(Body, event="outbound.recorded"):
    """The outcome of a send, from the job that sent it or from a person who settled it."""

    output: Any = None
    output_blob: Blob | None = None
    error: Failure | None = None

    def blob(self) -> Blob | None:
        return self.output_blob


@dataclass(slots=True)
class Operation:
    version: int = 0
    owner: str = ""
    restriction: Restriction | None = None
    status: Status = "pending"
    token: int | None = None
    """The fencing token of the lease that reserved the send."""
    job_id: str = ""
    key: str = ""
    use: str | None = None
    fingerprint: str | None = None
    unsent_since: int | None = None
    """The position at which a person settled the send as not sent."""

    @property
    def live(self) -> bool:
        return False

    def apply(self, event: Event) -> None:
        self.version = event.version
        match body := event.body:
            case Recorded():
                self.status = "failed" if body.error else "sent"
                if body.error and event.command == "outbound.settle":
                    self.unsent_since = event.position
            case Reserved():
                self.owner, self.token = event.owner or "", event.cause
                self.job_id = body.job_id
                self.use = body.use
                self.fingerprint = body.fingerprint
                self.key = body.key
                self.status = "pending"
                self.unsent_since = None
                self.restriction = event.restriction


class SendInfo(Result):
    """One entry of the outbound ledger."""

    send_id: str
    key: str
    owner: str
    status: outbound.Status
    job_id: str
    run_key: str | None
    task_id: str | None
    reserved_at: datetime
    recorded_at: datetime | None
    recorded_by: str | None
    output: Any
    output_blob: BlobRef | None
    error: ErrorInfo | None
