"""A job as readers see it. The projection and the fold of the log build it from the same parts."""

from collections.abc import Callable
from datetime import datetime
from itertools import islice
from typing import Any, Literal

from tasktrail.domain import limits
from tasktrail.domain.errors import TasktrailError
from tasktrail.domain.events import Event
from tasktrail.domain.jobs import events as e
from tasktrail.domain.jobs.job import Job
from tasktrail.domain.messages import Result
from tasktrail.domain.times import rfc3339

View = dict[str, Any]


class BlobRef(Result):
    """Stands in for a large value. Pass `digest` and `position` to `blob.get`."""

    digest: str
    size: int
    position: int


class ErrorInfo(Result):
    """Why a job or a step failed."""

    code: str
    message: str
    retryable: bool = False
    traceback: str | None = None


class WaitInfo(Result):
    """What a blocked or suspended job is waiting for."""

    kind: e.WaitKind | Literal["batch_slot"]
    key: str | None = None
    since: datetime | None = None
    until: datetime | None = None
    name: str | None = None
    prompt: str | None = None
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
    """A job. Someone who may only answer its wait gets `job_id`, `status` and `waiting_for`."""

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
    tags: dict[str, str] = {}  # noqa: RUF012 - pydantic copies defaults
    input: Any = None
    input_blob: BlobRef | None = None
    paused: bool = False
    attempt: int = 1
    waiting_for: WaitInfo | None = None
    created_at: datetime | None = None
    started_at: datetime | None = None
    ended_at: datetime | None = None


NOT_ENDED: View = {"output": None, "output_blob": None, "error": None, "ended_at": None}
WAITING_FOR_SLOT: View = {"kind": "batch_slot"}


def no_such_job(job_id: str, field: str = "job_id") -> TasktrailError:
    """The same answer for a job that does not exist and one that the caller may not see."""
    return TasktrailError("not_found", f"there is no job {job_id!r}", field)


def blob_ref(event: Event) -> View | None:
    blob = event.body.blob()
    return {"digest": blob.digest, "size": blob.size, "position": event.position} if blob else None


def of_spawn(event: Event) -> View:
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
        "tags": event.tags,
        "input": body.input,
        "input_blob": blob_ref(event),
        "created_at": rfc3339(event.at),
    }


def of_end(event: Event) -> View:
    return {**outcome(event), "ended_at": rfc3339(event.at)}


def outcome(event: Event) -> View:
    body = event.body
    error = None
    if isinstance(body, e.Failed):
        error = body.error.model_dump()
    elif isinstance(body, e.Cancelled):
        message = f"cancelled by {event.principal}"
        error = {"code": "cancelled", "message": message, "retryable": False, "traceback": None}
    return {
        "output": body.output if isinstance(body, e.Succeeded) else None,
        "output_blob": blob_ref(event),
        "error": error,
    }


def of_wait(event: Event) -> View:
    """From the event that began the wait: a `job.wait_started`, or a spawn with dependencies."""
    body = event.body
    assert isinstance(body, e.Spawned | e.WaitStarted)
    view: View = {"kind": "dependencies", "since": rfc3339(event.at)}
    if isinstance(body, e.WaitStarted):
        view |= body.model_dump(exclude={"fingerprint", "join"}, exclude_none=True)
        view["until"] = rfc3339(body.until)
    if join := body.join:
        view["dependencies"] = dict(islice(join.dependencies.items(), limits.LISTED_DEPENDENCIES))
        view["dependency_count"] = len(join.dependencies)
        view["condition"] = join.condition
        view["failure_policy"] = join.failure_policy
    return view


def describe(job: Job, recall: Callable[[int], Event]) -> View:
    """`recall` gives the job's event of a version."""
    waiting_for = WAITING_FOR_SLOT if job.held else None
    if job.wait:
        waiting_for = of_wait(recall(job.wait.asked))
    return {
        **of_spawn(recall(1)),
        "status": job.status,
        "handler_version": job.handler_version,
        "paused": job.paused,
        "attempt": job.attempt,
        "waiting_for": waiting_for,
        "started_at": rfc3339(job.started_at),
        **(NOT_ENDED if job.live else of_end(recall(job.version))),
    }


def for_sender(view: View) -> View:
    """All that someone sees who is asked for a signal and has no other access."""
    return {name: view[name] for name in ("job_id", "status", "waiting_for")}
