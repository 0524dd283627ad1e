"""Everything that can happen to a job, and in which statuses it can.

The events' names and fields are part of the stored format.
"""

from typing import Any, Literal

from pydantic import BaseModel

from tasktrail.domain.jobs.rates import RateLimit
from tasktrail.domain.jobs.retry import Failure, Retry
from tasktrail.domain.log.events import Blob, Body, unchanged

Status = Literal["blocked", "queued", "running", "suspended", "succeeded", "failed", "cancelled"]
Condition = Literal["all", "any"]
FailurePolicy = Literal["require_success", "all_settled"]
WaitKind = Literal["dependencies", "sleep", "signal", "retry", "tree", "budget", "delay"]
BEFORE_AN_ATTEMPT: tuple[WaitKind, ...] = ("retry", "budget", "delay")
"""These waits are no calls of their own. They put off an attempt of a step, or of the job."""
Outcome = Literal[
    "joined",
    "join_failed",
    "elapsed",
    "signalled",
    "timed_out",
    "finished",
    "abandoned",
    "granted",
    "reconsidered",
]
CallKind = Literal[
    "step", "wait", "child", "batch", "time", "cancel", "command", "send", "patch", "timeout"
]


class Join(BaseModel):
    dependencies: dict[str, str]
    condition: Condition
    failure_policy: FailurePolicy


class Spawned(Body, event="job.spawned"):
    upcasters = (unchanged,)  # Version 2 adds delays, rate limits and debouncing.

    handler: str
    spawned_by: str
    """The principal that the spawn acted for: the caller, or the owner of the parent job."""
    handler_known: bool
    key: str | None = None
    fingerprint: str | None = None
    parent_id: str | None = None
    root_id: str | None = None
    origin: str | None = None
    """If the engine spawned the job, the stream of what it works for, such as a call's node."""
    scope: str | None = None
    """The stream of the run that the job belongs to. Whatever the job starts inherits it."""
    lane: str | None = None
    """If set, only a worker that asks for this lane can claim the job."""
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
    """True if the job must wait, because its batch is already at `max_concurrency`."""
    concurrency_key: str | None = None
    concurrency_limit: int | None = None
    rate_key: str | None = None
    rate_limit: RateLimit | None = None
    start_at: int | None = None
    """If set, a wait of the kind `delay` follows this event, and blocks the job until then."""
    debounce_key: str | None = None
    debounce_group: str | None = None
    """A hash that the spawns share which may merge into this job."""
    latest_start: int | None = None
    """Merges put the start off to this time at most."""
    retry_of: str | None = None
    first_id: str | None = None
    """For a retry, the id of the original job, however many retries lie between."""
    from_step: str | None = None
    traceparent: str | None = None

    def blob(self) -> Blob | None:
        return self.input_blob


class Kept(Body, event="job.outcome_kept"):
    """A journal entry that a retry copies from the job that it replaces.

    Two kinds are not journal entries. A `failure` has as its key a child that failed or was
    cancelled, and that the retry must not run again. An `effect` records where the earlier job last
    changed the outside world.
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
    """For a step, the id of the job that really ran it."""

    def blob(self) -> Blob | None:
        return self.value_blob


class Admitted(Body, event="job.admitted"):
    """The job's batch now has room for it."""


class Queued(Body, event="job.queued"):
    """What the job waited for has happened, so a worker can claim it."""


class Claimed(Body, event="job.claimed"):
    """Starts a lease. The event's position is the fencing token."""

    worker_id: str
    handler_version: str
    number: int
    retry: Retry | None = None
    timeout_s: float | None = None
    """This and `retry` are the settings for this lease: the spawn's, or else the handler's."""
    time_left_us: int | None = None


class Released(Body, event="job.released"):
    """The worker handed the job back, because the job is paused or the worker is stopping."""

    ran_us: int


class LeaseExpired(Body, event="job.lease_expired"):
    worker_id: str
    counted: bool
    """Whether it counts towards the limit on lost leases. False if the claim never arrived."""
    never_started: bool | None = None
    """True if no claim has ever reached a worker. Any version of the handler may then run it."""
    ran_us: int


class StepCompleted(Body, event="job.step_completed"):
    upcasters = (unchanged,)

    key: str
    version: str
    attempt: int
    fingerprint: str
    ran_us: int | None = None
    """How long the attempt took, if the worker reported that."""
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


class Demand(BaseModel):
    """The most that a model call may use."""

    model: str
    input_tokens: int
    output_tokens: int
    cost_nanos: int | None = None
    """Billionths of a US dollar, by the worker's price list."""
    unrecorded: bool | None = None
    """True if its request will not be recorded, so that it counts as sent once it has room."""


class BudgetTurn(BaseModel):
    """What a step waits for in its budgets."""

    demand: Demand
    place: int
    """The log's position when the step first asked. The lowest goes first."""
    budget_ids: list[str]
    """The budgets in whose lines it stands. The last one holds it up."""
    exhausted: bool
    """True if that budget has too little left, even without reservations. There is no line then."""


class BudgetReserved(Body, event="job.budget_reserved"):
    """Holds room in budgets for a step, until its usage is recorded or the step or lease ends."""

    key: str
    version: str
    demand: Demand
    place: int
    amounts: dict[str, int]
    """Tokens or billionths of a dollar, by the budget's id."""


class ReservationEnded(Body, event="job.reservation_ended"):
    """Ends a step's reservation before the step or the lease does."""

    key: str
    version: str


class ChildSpawned(Body, event="job.child_spawned"):
    upcasters = (unchanged,)

    key: str
    child_id: str
    fingerprint: str
    batch_id: str | None = None
    status: Status | None = None
    """The child's status at that moment. None means `queued`."""
    handler_unknown: bool | None = None


class BatchSpawned(Body, event="job.batch_spawned"):
    """Comes after the `job.child_spawned` events of the batch's children."""

    upcasters = (unchanged,)  # Version 2 adds `after`.

    key: str
    batch_id: str
    fingerprint: str
    size: int
    after: int | None = None
    """For a large batch, the job's version when it began. Other events may lie in between."""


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


class FileUsed(Body, event="job.file_used"):
    """The job's code registered this file. It is now kept for as long as the job is."""

    file_id: str


class SendReserved(Body, event="job.send_reserved"):
    """The job reserved a send in the outbound ledger.

    A retry needs this event to know where the send came among the job's steps.
    """

    key: str


class SendEnded(Body, event="job.send_ended"):
    """The outcome of one call of `send`. `settled` withdraws an earlier `pending` outcome."""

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
    """Something that happened to a handler's call besides its result, such as being cancelled.

    It is recorded so that the handler takes the same path when it runs again.
    """

    call: CallKind
    key: str
    version: str | None = None
    """A step's version. For a call whose key can be used again, it tells the uses apart."""
    seen: int | None = None
    """The last journal entry that the handler had received when this happened.

    It is None in a note that a retry has copied. The note's own place in the journal then counts.
    """
    within: str | None = None
    """If a step's callback made the call, this names that attempt of the step."""


class CallBegun(Note, event="job.call_begun"):
    """The call was made inside a step, or at a moment that no earlier outcome explains."""


class CallPlaced(Note, event="job.call_placed"):
    """A retry will make this call again. Its outcome came at this point in the earlier job."""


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
    """The handler cancelled the call. The call never runs or answers again."""

    attempts: int | None = None
    """For a step, how many of its attempts had been recorded."""
    returned: ReturnedSignal | None = None
    """A signal that the abandoned wait had already taken. It becomes unread again."""


class Amendment(Body):
    """A base for events that change what readers see of a job.

    Each field of the event replaces the field of `JobInfo` that has its name. The latest event of
    each type counts. The aggregate and the jobs projection follow these events by themselves.
    """


class Debounced(Amendment, event="job.debounced"):
    """A later spawn has merged into the job, and has replaced its input."""

    input: Any = None
    input_blob: Blob | None = None

    def blob(self) -> Blob | None:
        return self.input_blob


class Continued(Amendment, event="job.continued"):
    """The handler starts afresh with this input, and with an empty journal."""

    round: int
    """The round that begins, from 1. A job that has never continued is in round 0."""
    input: Any = None
    input_blob: Blob | None = None

    def blob(self) -> Blob | None:
        return self.input_blob


class Moved(Body, event="job.moved"):
    """The job's next claim goes to this version of its handler."""

    handler_version: str


class WaitStarted(Body, event="job.wait_started"):
    upcasters = (unchanged,)  # Version 2 adds `details`, `turn` and delays.

    kind: WaitKind
    key: str | None = None
    fingerprint: str | None = None
    """The fingerprint of the call. For a wait before a step, it holds the step's version."""
    until: int | None = None
    join: Join | None = None
    name: str | None = None
    prompt: str | None = None
    details: Any = None
    payload_schema: Any = None
    senders: list[str] | None = None
    subject: str | None = None
    """The id of what is awaited, if that is not a job."""
    turn: BudgetTurn | None = None


class Suspended(Body, event="job.suspended"):
    ran_us: int


class WaitResolved(Body, event="job.wait_resolved"):
    """A wait has ended. It only refers to its results, as ended jobs and signals never change."""

    upcasters = (unchanged,)  # Version 2 adds the waits for a budget, and delays.

    kind: WaitKind
    outcome: Outcome
    asked_version: int
    """The version of the event that began the wait. It is 1 for the spawn's dependencies."""
    key: str | None = None
    fingerprint: str | None = None
    decided_by: str | None = None
    """The job that won or failed the join. For a wait with a `subject`, that subject's answer."""
    signal_version: int | None = None
    """The version of the signal that answered."""


class Signalled(Body, event="job.signalled"):
    upcasters = (unchanged,)

    name: str
    wait_key: str | None = None
    """The key of the wait that the sender meant to answer, if the sender named one."""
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
    """The calls that went wrong and whose failure the handler then acted on.

    Each is a kind, a key and a version. This is set only if calls ran concurrently.
    """


class Cancelled(Body, event="job.cancelled"):
    pass


ENDS: dict[type[Body], Status] = {Succeeded: "succeeded", Failed: "failed", Cancelled: "cancelled"}
"""The events that end a job. No event follows one of these in its stream."""


LIVE: frozenset[Status] = frozenset({"blocked", "queued", "running", "suspended"})
_RUNNING: frozenset[Status] = frozenset({"running"})
_RUNNING_OR_RETRIED: frozenset[Status] = frozenset({"running", "blocked", "queued"})
"""For events that are also copied into a retry, before its first claim."""
_STARTED: frozenset[Status] = frozenset({"running", "suspended", "queued"})
"""For events that a budget also causes while the job waits for it."""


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
    # A large batch goes on if its parent loses the lease.
    ChildSpawned: (LIVE, None),
    BatchSpawned: (LIVE, None),
    TimeRecorded: (_RUNNING, None),
    CancelRequested: (_RUNNING, None),
    CommandSent: (_RUNNING, None),
    FileUsed: (_RUNNING, None),
    SendReserved: (_RUNNING, None),
    SendEnded: (_RUNNING, None),
    StepInputRecorded: (_RUNNING, None),
    BudgetReserved: (_STARTED, None),
    ReservationEnded: (_STARTED, None),
    PatchDecided: (_RUNNING_OR_RETRIED, None),
    CallBegun: (_RUNNING_OR_RETRIED, None),
    CallPlaced: (_RUNNING_OR_RETRIED, None),
    CallRefused: (_RUNNING_OR_RETRIED, None),
    CallAbandoned: (_RUNNING_OR_RETRIED, None),
    TimeoutFired: (_RUNNING_OR_RETRIED, None),
    Debounced: (frozenset({"blocked"}), None),
    Continued: (_RUNNING_OR_RETRIED, None),
    Moved: (LIVE, None),
    AttemptFailed: (_RUNNING, None),
    WaitStarted: (LIVE, None),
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
