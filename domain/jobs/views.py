"""A job as readers see it.

The jobs projection and `audit.show`, which reads the log, both use the builders here, so they give
the same answer.
"""

from collections.abc import Callable, Sequence
from dataclasses import asdict
from datetime import datetime
from itertools import islice
from typing import Any, Literal

import orjson

from tasktrail.domain import limits
from tasktrail.domain.access.callers import Caller
from tasktrail.domain.jobs import events as e
from tasktrail.domain.jobs.job import SPAWN_JOIN, Job
from tasktrail.domain.jobs.rates import RateLimit
from tasktrail.domain.jobs.retry import Retry
from tasktrail.domain.log.events import Event
from tasktrail.domain.log.forgetting import Missing
from tasktrail.domain.wire.blobs import BlobRef
from tasktrail.domain.wire.messages import Result
from tasktrail.domain.wire.times import rfc3339

View = dict[str, Any]


class RaisedInfo(Result):
    """An exception. `classes` has its class and then that class's bases, each as `module:name`."""

    classes: list[str]
    arguments: list[Any] = []  # noqa: RUF012 - pydantic copies defaults
    attributes: dict[str, Any] = {}  # noqa: RUF012
    enums: dict[str, str] = {}  # noqa: RUF012
    parts: list[dict[str, Any]] = []  # noqa: RUF012


class ErrorInfo(Result):
    """Why a job or a step failed."""

    code: str
    message: str
    retryable: bool = False
    traceback: str | None = None
    raised: RaisedInfo | None = None


class WaitInfo(Result):
    """One thing that a job is waiting for. `position` is that of the event that began the wait."""

    kind: e.WaitKind | Literal["batch_slot"]
    key: str | None = None
    position: int | None = None
    since: datetime | None = None
    until: datetime | None = None
    name: str | None = None
    prompt: str | None = None
    details: Any = None
    payload_schema: Any = None
    senders: list[str] | None = None
    subject: str | None = None
    dependencies: dict[str, str] | None = None
    dependency_count: int | None = None
    condition: e.Condition | None = None
    failure_policy: e.FailurePolicy | None = None


class JobResult(Result):
    """How a job ended."""

    job_id: str
    status: e.Status
    output: Any = None
    output_blob: BlobRef | None = None
    error: ErrorInfo | None = None


class JobInfo(JobResult):
    """A job.

    `waits` lists the open waits, oldest first. They may not all fit, so `wait_count` says how many
    there are. `waiting_for` is the oldest wait for a signal, or else the oldest wait.

    A caller who may only send the job a signal gets `job_id`, `status` and the waits that name
    them.
    """

    key: str | None = None
    handler: str | None = None
    handler_version: str | None = None
    owner: str | None = None
    parent_id: str | None = None
    root_id: str | None = None
    retry_of: str | None = None
    origin: str | None = None
    scope: str | None = None
    title: str | None = None
    objective: str | None = None
    priority: int = 0
    concurrency_key: str | None = None
    concurrency_limit: int | None = None
    rate_key: str | None = None
    rate_limit: RateLimit | None = None
    debounce_key: str | None = None
    tags: dict[str, str] = {}  # noqa: RUF012 - pydantic copies defaults
    input: Any = None
    input_blob: BlobRef | None = None
    paused: bool = False
    attempt: int = 1
    round: int = 0
    waiting_for: WaitInfo | None = None
    waits: list[WaitInfo] = []  # noqa: RUF012
    wait_count: int = 0
    created_at: datetime | None = None
    started_at: datetime | None = None
    ended_at: datetime | None = None


class ClaimedJob(Result):
    job_id: str
    token: int
    handler: str
    attempt: int
    owner: str
    tags: dict[str, str]
    scope: str | None
    title: str | None
    objective: str | None
    output_schema: Any
    input: Any
    input_blob: BlobRef | None
    first_id: str | None
    """The base of its steps' idempotency keys, if that is not the job's own id."""
    traceparent: str | None
    joined: int | None
    """The journal entry that resolved the dependencies of its spawn."""
    journal_start: int
    """Entries up to and including this one belong to earlier rounds, and are ignored."""
    journal_end: int
    """The journal's last entry. A worker that does not have it yet must read the journal."""
    call: dict[str, Any] | None = None
    has_budgets: bool = False
    """If false, a model call that begins at once needs no `lease.reserve`."""


NOT_ENDED: View = {"output": None, "output_blob": None, "error": None, "ended_at": None}
WAITING_FOR_SLOT: View = {"kind": "batch_slot"}
_WAITS_BYTES = limits.INLINE_VALUE_BYTES


def no_such_job(job_id: str, field: str = "job_id") -> Missing:
    """The same answer for a job that does not exist and one that the caller may not see."""
    return Missing(f"there is no job {job_id!r}", field, f"job/{job_id}")


class JobPiece(Result):
    """Text that a job has streamed. It replaces that `part`'s text from any other `attempt`."""

    part: str
    attempt: str
    text: str


class JobPieces(Result):
    """Streamed text. Send `cursor` with the next request to get what follows.

    While more text is waiting to be read, `status` is `running`.
    """

    items: list[JobPiece]
    cursor: int
    status: e.Status


def blob_ref(event: Event) -> View | None:
    blob = event.body.blob()
    return {"digest": blob.digest, "size": blob.size, "position": event.position} if blob else None


def spawn_fields(event: Event) -> View:
    body = event.body_as(e.Spawned)
    job_id = event.subject
    return {
        "job_id": job_id,
        "key": body.key,
        "handler": body.handler,
        "owner": event.owner,
        "parent_id": body.parent_id,
        "root_id": body.root_id or job_id,
        "retry_of": body.retry_of,
        "origin": body.origin,
        "scope": body.scope,
        "title": body.title,
        "objective": body.objective,
        "priority": body.priority or 0,
        "concurrency_key": body.concurrency_key,
        "concurrency_limit": body.concurrency_limit,
        "rate_key": body.rate_key,
        "rate_limit": body.rate_limit and asdict(body.rate_limit),
        "debounce_key": body.debounce_key,
        "tags": event.tags,
        "input": body.input,
        "input_blob": blob_ref(event),
        "round": 0,
        "created_at": rfc3339(event.at),
    }


def amendment_fields(event: Event) -> View:
    fields = event.body.model_dump()
    return fields | {name: blob_ref(event) for name in fields if name.endswith("_blob")}


def end_fields(event: Event) -> View:
    return {**outcome(event), "ended_at": rfc3339(event.at)}


def outcome(event: Event) -> View:
    body = event.body
    error = None
    if type(body) is e.Failed:
        error = body.error.model_dump()
    elif type(body) is e.Cancelled:
        message = f"cancelled by {event.principal}"
        error = {"code": "cancelled", "message": message, "retryable": False, "traceback": None}
    return {
        "output": body.output if isinstance(body, e.Succeeded) else None,
        "output_blob": blob_ref(event),
        "error": error,
    }


def wait_view(event: Event) -> View:
    """Describe the wait that began with this `job.wait_started`, or this `job.spawned`."""
    body = event.body
    assert isinstance(body, e.Spawned | e.WaitStarted)
    view: View = {"kind": "dependencies", "position": event.position, "since": rfc3339(event.at)}
    if isinstance(body, e.WaitStarted):
        view |= body.model_dump(exclude={"fingerprint", "join", "turn"}, exclude_none=True)
        view["until"] = rfc3339(body.until)
    if join := body.join:
        view["dependencies"] = dict(islice(join.dependencies.items(), limits.LISTED_DEPENDENCIES))
        view["dependency_count"] = len(join.dependencies)
        view["condition"] = join.condition
        view["failure_policy"] = join.failure_policy
    return view


def waiting_fields(waits: Sequence[View], held: bool = False) -> View:
    """Return the fields of `JobInfo` about waits. `held` means that its batch has no room."""
    if not (waits or held):
        return {"waiting_for": None, "waits": [], "wait_count": 0}
    waits = waits or [WAITING_FOR_SLOT]
    listed, room = [], _WAITS_BYTES
    for wait in waits[: limits.LISTED_WAITS]:
        if room < 0:
            break
        listed.append(wait)
        room -= len(orjson.dumps(wait))
    first = next((wait for wait in waits if wait["kind"] == "signal"), waits[0])
    return {"waiting_for": first, "waits": listed, "wait_count": len(waits)}


def open_waits(job: Job, recall: Callable[[int], Event]) -> list[View]:
    """Describe the job's open waits. `recall` reads one of the job's events by version."""
    return [wait_view(recall(wait.asked_version)) for wait in job.open_waits]


def _amended(job: Job, recall: Callable[[int], Event]) -> View:
    fields: View = {}
    for kind in e.AMENDMENTS:
        if job.amendments and (version := job.amendments.get(kind.event_name)):
            fields |= amendment_fields(recall(version))
    return fields


def describe(job: Job, recall: Callable[[int], Event]) -> View:
    return {
        **spawn_fields(recall(1)),
        **_amended(job, recall),
        "status": job.status,
        "handler_version": job.handler_version,
        "paused": job.paused,
        "attempt": job.attempt,
        **waiting_fields(open_waits(job, recall), job.held),
        "started_at": rfc3339(job.started_at),
        **(NOT_ENDED if job.live else end_fields(recall(job.version))),
    }


def for_sender(job_id: str, status: str, waits: Sequence[View], sender: Caller) -> View:
    """Return the little that a caller sees who is asked for a signal and has no other access."""
    asking = [wait for wait in waits if sender.is_among(wait.get("senders", ()))]
    return {"job_id": job_id, "status": status, **waiting_fields(asking)}


def claim_view(job: Job, recall: Callable[[int], Event]) -> View:
    """Return what a worker needs in order to run the job's handler."""
    spawn = recall(1)
    spawned = spawn.body_as(e.Spawned)
    given = recall(job.current_input_version) if job.amendments else spawn
    assert isinstance(given.body, e.Spawned | e.Debounced | e.Continued)
    joined = job.call_records.get(SPAWN_JOIN)
    return {
        "job_id": job.id,
        "token": job.last_token,
        "handler": job.handler,
        "attempt": job.attempt,
        "owner": job.owner,
        "tags": job.tags,
        "scope": job.scope,
        "title": spawned.title,
        "objective": spawned.objective,
        "output_schema": spawned.output_schema,
        "input": given.body.input,
        "input_blob": blob_ref(given),
        "first_id": job.key_space if job.first_id or job.round else None,
        "traceparent": job.traceparent,
        "joined": joined.version if joined else None,
        "journal_start": job.input_version if job.round else 0,
        "journal_end": job.journal_end,
    }


class StepInfo(Result):
    """A step, as of its latest attempt.

    `kept` means that the step ran in an earlier job, of which this job is a retry. `input` is set
    if the step was called with `record_input`.
    """

    key: str
    version: str
    status: Literal["completed", "retrying", "failed", "abandoned"]
    attempt: int
    at: datetime
    output: Any = None
    output_blob: BlobRef | None = None
    error: ErrorInfo | None = None
    kept: bool = False
    input: Any = None
    input_blob: BlobRef | None = None


class HandlerInfo(Result):
    """One version of a handler. New spawns are checked against the `current` one.

    `live_jobs` counts the jobs that are tied to this version and that the caller may read. If no
    worker offers the version, they also count as `stranded_jobs`. `stranded_jobs` and `workers` are
    null if no server is running.
    """

    name: str
    version: str
    current: bool
    registered_at: datetime
    description: str | None = None
    input_schema: Any = None
    output_schema: Any = None
    retry: Retry | None = None
    timeout_s: float | None = None
    callers: list[str] | None = None
    concurrency: int | None = None
    rate_limit: RateLimit | None = None
    live_jobs: int = 0
    workers: int | None = None
    stranded_jobs: int | None = None
