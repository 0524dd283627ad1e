"""Workers: registering handlers, claiming jobs, and leaving."""

from typing import Annotated

from pydantic import Field

from tasktrail.commands.engine import declare
from tasktrail.commands.engine.checks import schema_check
from tasktrail.commands.engine.index.jobs import WorkerKey
from tasktrail.commands.engine.requests import Poll, Reply
from tasktrail.commands.engine.unit import Unit
from tasktrail.commands.jobs import dooming, lifecycle, new_jobs, rates
from tasktrail.commands.jobs.guards import require_worker
from tasktrail.domain import limits
from tasktrail.domain.access.who import WORKER, WORKER_OR_CLIENT
from tasktrail.domain.jobs import events as e
from tasktrail.domain.jobs import handlers, views
from tasktrail.domain.jobs.job import Job
from tasktrail.domain.jobs.rates import RateLimitField
from tasktrail.domain.jobs.retry import RetryField
from tasktrail.domain.wire import times
from tasktrail.domain.wire.canonical import canonical
from tasktrail.domain.wire.errors import TasktrailError
from tasktrail.domain.wire.messages import (
    Command,
    Concurrency,
    Delay,
    Done,
    Name,
    Parties,
    Result,
    Schema,
    Text,
    Timeout,
    WaitTimeout,
)

Offered = Annotated[dict[Name, Name], Field(max_length=limits.WORKER_HANDLERS)]


class HandlerSettings(Command):
    version: Name = "1"
    description: Text | None = None
    retry: RetryField | None = None
    timeout_s: Timeout | None = None
    callers: Parties | None = None
    concurrency: Concurrency | None = None
    rate_limit: RateLimitField | None = None


class Register(HandlerSettings):
    """Register one version of a handler. A new version becomes the current one for new spawns."""

    name: handlers.HandlerName
    input_schema: Schema = None
    output_schema: Schema = None


class Claim(Command):
    """Wait for jobs of these `handlers` (name → version), up to `concurrency` leases in all.

    It replaces the worker's earlier claim, which then returns empty. If `lane` is the key of an
    offline run, it gets only the jobs of that run.

    With `begins_calls`, a tool's job may come with the result of `lease.begin_call` as its `call`.
    """

    worker_id: Name
    handlers: Offered
    concurrency: int = Field(default=1, ge=0, le=limits.WORKER_CONCURRENCY)
    timeout_s: WaitTimeout = limits.DEFAULT_WAIT_S
    lane: Name | None = None
    begins_calls: bool = False

    def wanted(self) -> dict[str, str]:
        if self.lane is None:
            return self.handlers
        return {handlers.in_lane(name, self.lane): pin for name, pin in self.handlers.items()}


class Claims(Result):
    jobs: list[views.ClaimedJob]


class Leave(Command):
    """Hand back every job that the worker still holds.

    The last `held_up_s` seconds, in which the jobs could not run, do not count towards timeouts.
    """

    worker_id: Name
    held_up_s: Delay = 0


@declare.command("handler.register", who=WORKER, returns=Done)
def register(unit: Unit, command: Register) -> Reply:
    unit.require(
        schema_check(command.input_schema, "input_schema")
        + schema_check(command.output_schema, "output_schema")
    )
    registered = handlers.HandlerRegistered(**command.model_dump(exclude={"command_id", "name"}))
    record_registration(unit, command.name, registered)
    return {}


def record_registration(unit: Unit, name: str, registered: handlers.HandlerRegistered) -> None:
    known = unit.find(handlers.stream(name), handlers.Handler)
    if not (known and _changes_nothing(unit, known, registered)):
        unit.emit(handlers.stream(name), registered, handlers.client_of(name))


def _changes_nothing(
    unit: Unit, known: handlers.Handler, registered: handlers.HandlerRegistered
) -> bool:
    takes_over = handlers.takes_over(known.name, registered.version in known.versions)
    before = known.current if takes_over else unit.registration(known, registered.version)
    is_same = canonical(before.model_dump()) == canonical(registered.model_dump())
    return is_same and registered.worker_id in (None, *known.connections)


@declare.command("worker.claim", who=WORKER_OR_CLIENT, returns=Claims, may_hold=True)
def claim(unit: Unit, command: Claim) -> Poll:
    if set(map(handlers.client_of, command.handlers)) != {unit.principal}:
        require_worker(unit)
    for name, version in command.handlers.items():
        handler, client = unit.handler(name), handlers.client_of(name)
        is_offered = handler and (
            not client or (client == unit.principal and command.worker_id in handler.connections)
        )
        if not (handler and is_offered and version in handler.versions):
            message = f"handler {name!r} has no version {version!r}; send handler.register first"
            raise TasktrailError("not_found", message, f"handlers.{name}")
    return Poll()


def claim_job(unit: Unit, job_id: str, poll: Claim) -> Job | None:
    job = unit.known_job(job_id)
    if dooming.cancel_if_doomed(unit, job):
        return None
    unit.cause = job.status_position
    handler = unit.handler(job.handler)
    assert handler
    registered = unit.registration(handler, poll.handlers[job.handler])
    # If the handler was not yet registered at the spawn, its `callers` are checked now.
    if job.unchecked_caller:
        new_jobs.fail_unless_among(unit, job, job.unchecked_caller, registered.callers)
        if not job.live:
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
    event = unit.record(job, claimed)
    if claimed.number == 1:
        rates.count_start(unit, job, handler, event)
    return job


@declare.command("worker.leave", who=WORKER, returns=Done)
def leave(unit: Unit, command: Leave) -> Reply:
    hand_back(unit, (unit.principal, command.worker_id), times.span(command.held_up_s))
    return {}


def hand_back(unit: Unit, worker: WorkerKey, held_up_us: int = 0) -> None:
    for job_id in list(unit.index.leases.held_by(worker)):
        job = unit.known_job(job_id)
        unit.cause = job.last_token
        lifecycle.release(unit, job, held_up_us)
