"""Workers: registering handlers, claiming jobs, and leaving."""

from typing import Annotated, Any

from pydantic import Field

from tasktrail.commands.jobs import lifecycle
from tasktrail.commands.jobs.guards import require_worker
from tasktrail.commands.jobs.spawning import may_call
from tasktrail.commands.requests import Poll, Reply
from tasktrail.commands.unit import Unit, schema_check
from tasktrail.domain import limits, times
from tasktrail.domain.errors import TasktrailError
from tasktrail.domain.events import Event
from tasktrail.domain.jobs import events as e
from tasktrail.domain.jobs import handlers, views
from tasktrail.domain.jobs.job import Job
from tasktrail.domain.jobs.retry import Failure, RetryField
from tasktrail.domain.messages import (
    Command,
    Name,
    Parties,
    Result,
    Schema,
    Text,
    Timeout,
    WaitTimeout,
)
from tasktrail.domain.values import canonical

Offered = Annotated[dict[Name, Name], Field(max_length=limits.WORKER_HANDLERS)]


class Register(Command):
    """Register one version of a handler. The version registered last judges new spawns."""

    name: Name
    version: Name = "1"
    description: Text | None = None
    input_schema: Schema = None
    output_schema: Schema = None
    retry: RetryField | None = None
    timeout_s: Timeout | None = None
    callers: Parties | None = None


class Claim(Command):
    """Wait for jobs of these `handlers` (name → version), up to `concurrency` leases in all.

    It replaces the worker's earlier claim, which then returns empty.
    """

    worker_id: Name
    handlers: Offered
    concurrency: int = Field(default=1, ge=0, le=limits.WORKER_CONCURRENCY)
    timeout_s: WaitTimeout = limits.DEFAULT_WAIT_S


class ClaimedJob(Result):
    job_id: str
    token: int
    handler: str
    attempt: int
    owner: str
    tags: dict[str, str]
    title: str | None
    objective: str | None
    input: Any
    input_blob: views.BlobRef | None
    journal_end: int
    """Read the journal if this is past the last entry that the worker holds."""


class Claims(Result):
    jobs: list[ClaimedJob]


class Leave(Command):
    """Hand back every job that the worker still holds."""

    worker_id: Name


def register(unit: Unit, command: Register) -> Reply:
    require_worker(unit)
    unit.require(
        schema_check(command.input_schema, "input_schema")
        + schema_check(command.output_schema, "output_schema")
    )
    registered = handlers.HandlerRegistered(**command.model_dump(exclude={"command_id", "name"}))
    known = unit.handler(command.name)
    if not known or canonical(known.current.model_dump()) != canonical(registered.model_dump()):
        unit.emit(handlers.stream(command.name), registered)
    return {}


def claim(unit: Unit, command: Claim) -> Poll:
    require_worker(unit)
    for name, version in command.handlers.items():
        handler = unit.handler(name)
        if handler is None or version not in handler.versions:
            message = f"handler {name!r} has no version {version!r}; send handler.register first"
            raise TasktrailError("not_found", message, f"handlers.{name}")
    return Poll()


def claim_job(unit: Unit, job_id: str, poll: Claim) -> Job | None:
    job = unit.known_job(job_id)
    unit.cause = job.status_position
    handler = unit.handler(job.handler)
    assert handler
    registered = handler.versions[poll.handlers[job.handler]]
    # A job spawned before its handler was registered must not slip past the handler's callers.
    if (caller := job.unvetted_caller) and not may_call(
        unit.world.access.acting_for(caller), registered.callers
    ):
        message = f"{caller} is not among the callers of handler {job.handler!r}"
        unit.record(job, e.Failed(error=Failure(code="forbidden", message=message)))
        return None
    timeout_s = job.timeout_s or registered.timeout_s
    claimed = e.Claimed(
        worker_id=poll.worker_id,
        handler_version=registered.version,
        number=job.claims + 1,
        retry=job.retry or registered.retry,
        timeout_s=timeout_s,
        time_left_us=max(0, times.span(timeout_s) - job.ran_us) if timeout_s else None,
    )
    unit.record(job, claimed)
    return job


def describe_claim(job: Job, spawn: Event) -> Reply:
    spawned = spawn.body_as(e.Spawned)
    return {
        "job_id": job.id,
        "token": job.last_token,
        "handler": job.handler,
        "attempt": job.attempt,
        "owner": job.owner,
        "tags": job.tags,
        "title": spawned.title,
        "objective": spawned.objective,
        "input": spawned.input,
        "input_blob": views.blob_ref(spawn),
        "journal_end": job.journal_end,
    }


def leave(unit: Unit, command: Leave) -> Reply:
    require_worker(unit)
    for job_id in list(unit.index.leases.held_by((unit.principal, command.worker_id))):
        job = unit.known_job(job_id)
        unit.cause = job.last_token
        lifecycle.release(unit, job)
    return {}
