"""Everything that can happen to a job, and in which statuses it can.

The events' names and fields are part of the stored format.
"""

from typing import Any, Literal

from pydantic import BaseModel

from tasktrail.domain.jobs.retry import Failure, Retry
from tasktrail.domain.log.events import Blob, Body, unchanged

Status = Literal["blocked", "queued", "running", "suspended", "succeeded", "failed", "cancelled"]
Condition = Literal["all", "any"]
FailurePolicy = Literal["require_success", "all_settled"]
WaitKind = Literal["dependencies", "sleep", "signal", "retry", "tree"]
Outcome = Literal[
    "joined", "join_failed", "elapsed", "signalled", "timed_out", "finished", "abandoned"
]
CallKind = Literal[
    "step", "wait", "child", "batch", "time", "cancel", "command", "send", "patch", "timeout"
]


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
    upcasters = (unchanged,)

    key: str
    version: str
    attempt: int
    fingerprint: str
    ran_us: int | None = None
    """How long the attempt took, if its worker said."""
    output: Any = None
    output_blob: Blob | None = None

    def blob(self) -> Blob | None:
        return self.output_blob


class StepAttemptFailed(Body, event="job.step_failed"):
    upcasters = (unchanged,)

    key: str
    version: str
    attempt: int
    fingerprint: str
    error: Failure
    final: bool
    ran_us: int | None = None


class StepInputRecorded(Body, event="job.step_input_recorded"):
    key: str
    version: str
    input: Any = None
    input_blob: Blob | None = None

    def blob(self) -> Blob | None:
        return self.input_blob


class ChildSpawned(Body, event="job.child_spawned"):
    upcasters = (unchanged,)

    key: str
    child_id: str
    fingerprint: str
    batch_id: str | None = None
    status: Status | None = None
    """The child's at that moment, unless it was `queued`."""
    handler_unknown: bool | None = None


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


class SendEnded(Body, event="job.send_ended"):
    """What one use of a send's key has come to. `settled` takes back a `pending` outcome."""

    key: str
    use: str
    fingerprint: str
    send_id: str
    status: Literal["sent", "failed", "pending", "settled"]
    output: Any = None
    output_blob: Blob | None = None
    error: Failure | None = None

    def blob(self) -> Blob | None:
        return self.output_blob


class PatchDecided(Body, event="job.patch_decided"):
    key: str
    applies: bool


class Note(Body):
    """Something about one call that no outcome shows, and that a re-entry has to repeat."""

    call: CallKind
    key: str
    version: str | None = None
    """A step's version. For a call whose key may be used again, which use it is."""
    seen: int | None = None
    """The last journal entry that the handler had been given. In a retry, the note's own place."""
    within: str | None = None
    """The attempt of a step whose callback made the call."""


class CallBegun(Note, event="job.call_begun"):
    """The call was made inside a step, or at a moment that no earlier outcome explains."""


class CallPlaced(Note, event="job.call_placed"):
    """A retry makes this call anew. In the earlier job, its outcome came at this place."""


class CallRefused(Note, event="job.call_refused"):
    """The server refused the call, and the handler went on."""

    refusal: dict[str, Any]


class TimeoutFired(Note, event="job.timeout_fired"):
    """One of the handler's own asyncio timeouts ran out while a call was open."""


class ReturnedSignal(BaseModel):
    version: int
    name: str
    sender: str


class CallAbandoned(Note, event="job.call_abandoned"):
    """The handler has cancelled the call, which never runs or answers again."""

    attempts: int | None = None
    """For a step, how many of its attempts had been recorded."""
    returned: ReturnedSignal | None = None
    """A signal that the wait had taken, and that is unread again."""


class Amendment(Body):
    """A base for events that change what readers see of a job.

    Each field of the event replaces the field of `JobInfo` that has its name. The latest event of
    each type counts. The aggregate and the jobs projection follow these events by themselves.
    """


class Continued(Amendment, event="job.continued"):
    """The handler starts afresh with this input, and with an empty journal."""

    round: int
    """From 1. A job that has never continued is in round 0."""
    input: Any = None
    input_blob: Blob | None = None

    def blob(self) -> Blob | None:
        return self.input_blob


class Moved(Body, event="job.moved"):
    """Its next claim goes to this version of its handler."""

    handler_version: str


class WaitStarted(Body, event="job.wait_started"):
    kind: WaitKind
    key: str | None = None
    fingerprint: str | None = None
    """For the backoff of a step, that step's version."""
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
    upcasters = (unchanged,)

    name: str
    wait_key: str | None = None
    """The one wait that its sender meant to answer."""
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
    upcasters = (unchanged,)

    error: Failure
    acted_on: list[tuple[str, str, str]] | None = None
    """If calls ran side by side: those that went wrong, and that the handler then acted on."""


class Cancelled(Body, event="job.cancelled"):
    pass


ENDS: dict[type[Body], Status] = {Succeeded: "succeeded", Failed: "failed", Cancelled: "cancelled"}
"""An end is the last event of its stream."""


LIVE: frozenset[Status] = frozenset({"blocked", "queued", "running", "suspended"})
_RUNNING: frozenset[Status] = frozenset({"running"})
_RUNNING_OR_RETRIED: frozenset[Status] = frozenset({"running", "blocked", "queued"})
"""A retry takes these events over before its first claim."""


# event: (the statuses in which it can happen, the status that it leads to or None for the same)
TRANSITIONS: dict[type[Body], tuple[frozenset[Status], Status | None]] = {
    Kept: (frozenset({"blocked", "queued"}), None),
    Admitted: (frozenset({"blocked"}), None),
    Queued: (frozenset({"blocked", "suspended"}), "queued"),
    Claimed: (frozenset({"queued"}), "running"),
    Released: (_RUNNING, "queued"),
    LeaseExpired: (_RUNNING, "queued"),
    StepCompleted: (_RUNNING, None),
    StepAttemptFailed: (_RUNNING, None),
    ChildSpawned: (_RUNNING, None),
    BatchSpawned: (_RUNNING, None),
    TimeRecorded: (_RUNNING, None),
    CancelRequested: (_RUNNING, None),
    CommandSent: (_RUNNING, None),
    SendReserved: (_RUNNING, None),
    SendEnded: (_RUNNING, None),
    StepInputRecorded: (_RUNNING, None),
    PatchDecided: (_RUNNING_OR_RETRIED, None),
    CallBegun: (_RUNNING_OR_RETRIED, None),
    CallPlaced: (_RUNNING_OR_RETRIED, None),
    CallRefused: (_RUNNING_OR_RETRIED, None),
    CallAbandoned: (_RUNNING_OR_RETRIED, None),
    TimeoutFired: (_RUNNING_OR_RETRIED, None),
    Continued: (_RUNNING_OR_RETRIED, None),
    Moved: (LIVE, None),
    AttemptFailed: (_RUNNING, None),
    WaitStarted: (_RUNNING, None),
    Suspended: (_RUNNING, "suspended"),
    WaitResolved: (LIVE, None),
    Signalled: (LIVE, None),
    Paused: (LIVE, None),
    Resumed: (LIVE, None),
    Succeeded: (_RUNNING, "succeeded"),
    Failed: (LIVE, "failed"),
    Cancelled: (LIVE, "cancelled"),
}

AMENDMENTS = [kind for kind in TRANSITIONS if issubclass(kind, Amendment)]
