"""Everything that can happen to a job. Names and fields are part of the stored format."""

from typing import Any, Literal

from pydantic import BaseModel

from tasktrail.domain.events import Blob, Body
from tasktrail.domain.jobs.retry import Failure, Retry

Status = Literal["blocked", "queued", "running", "suspended", "succeeded", "failed", "cancelled"]
Condition = Literal["all", "any"]
FailurePolicy = Literal["require_success", "all_settled"]
WaitKind = Literal["dependencies", "sleep", "signal", "retry", "tree"]
Outcome = Literal["joined", "join_failed", "elapsed", "signalled", "timed_out", "finished"]


class Join(BaseModel):
    dependencies: dict[str, str]
    condition: Condition
    failure_policy: FailurePolicy


class Spawned(Body, event="job.spawned"):
    handler: str
    spawned_by: str
    """Whom the spawn acted for: the caller, or the parent's owner."""
    handler_known: bool
    key: str | None = None
    fingerprint: str | None = None
    parent_id: str | None = None
    root_id: str | None = None
    origin: str | None = None
    """For a job that the engine has spawned, the stream of what it serves."""
    scope: str | None = None
    """The stream of the wider work that it is part of. What it starts inherits this."""
    lane: str | None = None
    """Only a worker that asks for this lane gets it."""
    title: str | None = None
    objective: str | None = None
    input: Any = None
    input_blob: Blob | None = None
    input_schema: Any = None
    output_schema: Any = None
    join: Join | None = None
    priority: int | None = None
    retry: Retry | None = None
    timeout_s: float | None = None
    batch_id: str | None = None
    max_concurrency: int | None = None
    held: bool | None = None
    """True while its batch has no room for it."""
    concurrency_key: str | None = None
    concurrency_limit: int | None = None
    retry_of: str | None = None
    first_id: str | None = None
    """For a retry, the job with which its line of retries began."""
    from_step: str | None = None
    traceparent: str | None = None

    def blob(self) -> Blob | None:
        return self.input_blob


class Kept(Body, event="job.outcome_kept"):
    """A journal entry that a retry takes over from the job that it follows.

    Two kinds are no entry. The key of a `failure` is a child that has ended badly, and is not to be
    tried again. An `effect` stands for the last thing that the earlier job did to the world.
    """

    kind: Literal["step", "wait", "time", "cancel", "command", "failure", "effect"]
    key: str
    version: str | None = None
    fingerprint: str | None = None
    value: Any = None
    value_blob: Blob | None = None
    attempt: int | None = None
    error: Failure | None = None
    outcome: Outcome | None = None
    principal: str | None = None
    at: str | None = None
    ran_in: str | None = None
    """For a step, the job that ran it."""

    def blob(self) -> Blob | None:
        return self.value_blob


class Admitted(Body, event="job.admitted"):
    """Its batch has room for it now."""


class Queued(Body, event="job.queued"):
    """What it waited for has happened."""


class Claimed(Body, event="job.claimed"):
    """Starts a lease. The event's position is the fencing token."""

    worker_id: str
    handler_version: str
    number: int
    retry: Retry | None = None
    timeout_s: float | None = None
    """With `retry`, what holds under this lease: the spawn's setting, or else the handler's."""
    time_left_us: int | None = None


class Released(Body, event="job.released"):
    """The worker handed it back, because it is paused or the worker is stopping."""

    ran_us: int


class LeaseExpired(Body, event="job.lease_expired"):
    worker_id: str
    counted: bool
    """False if the claim never reached the worker."""
    never_started: bool | None = None
    """True if no claim has. The job is then free to go to another version of its handler."""
    ran_us: int


class StepCompleted(Body, event="job.step_completed"):
    key: str
    version: str
    attempt: int
    fingerprint: str
    output: Any = None
    output_blob: Blob | None = None

    def blob(self) -> Blob | None:
        return self.output_blob


class StepAttemptFailed(Body, event="job.step_failed"):
    key: str
    version: str
    attempt: int
    fingerprint: str
    error: Failure
    final: bool


class ChildSpawned(Body, event="job.child_spawned"):
    key: str
    child_id: str
    fingerprint: str
    batch_id: str | None = None


class BatchSpawned(Body, event="job.batch_spawned"):
    """Directly follows the `job.child_spawned` events of its children."""

    key: str
    batch_id: str
    fingerprint: str
    size: int


class TimeRecorded(Body, event="job.time_recorded"):
    key: str


class CancelRequested(Body, event="job.cancel_requested"):
    """The job's code cancelled `job_id`, with this result."""

    job_id: str
    status: Status
    cancelled_count: int
    cancelled_job_ids: list[str]


class CommandSent(Body, event="job.command_sent"):
    """The job's code sent a command as its owner, with this result."""

    key: str
    fingerprint: str
    result: dict[str, Any]


class SendReserved(Body, event="job.send_reserved"):
    """The ledger has the send. This gives it a place among the job's steps, for a retry."""

    key: str


class WaitStarted(Body, event="job.wait_started"):
    kind: WaitKind
    key: str | None = None
    fingerprint: str | None = None
    until: int | None = None
    join: Join | None = None
    name: str | None = None
    prompt: str | None = None
    payload_schema: Any = None
    senders: list[str] | None = None
    subject: str | None = None
    """The id of what it waits for, if that is not a job."""


class Suspended(Body, event="job.suspended"):
    ran_us: int


class WaitResolved(Body, event="job.wait_resolved"):
    """Results are held by reference: ended jobs and past signals never change."""

    kind: WaitKind
    outcome: Outcome
    asked_version: int
    """The version of the event that began the wait; 1 for the dependencies of the spawn."""
    key: str | None = None
    fingerprint: str | None = None
    decided_by: str | None = None
    """The one job that won or failed the join, or the answer of the subject."""
    signal_version: int | None = None
    """The version of the signal that answered."""


class Signalled(Body, event="job.signalled"):
    name: str
    payload: Any = None
    payload_blob: Blob | None = None

    def blob(self) -> Blob | None:
        return self.payload_blob


class Paused(Body, event="job.paused"):
    pass


class Resumed(Body, event="job.resumed"):
    pass


class AttemptFailed(Body, event="job.attempt_failed"):
    """The handler failed, and the job's retry policy allows another attempt."""

    attempt: int
    error: Failure


class Succeeded(Body, event="job.succeeded"):
    output: Any = None
    output_blob: Blob | None = None

    def blob(self) -> Blob | None:
        return self.output_blob


class Failed(Body, event="job.failed"):
    error: Failure


class Cancelled(Body, event="job.cancelled"):
    pass


ENDS: dict[type[Body], Status] = {Succeeded: "succeeded", Failed: "failed", Cancelled: "cancelled"}
"""An end is the last event of its stream."""
