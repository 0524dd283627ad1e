"""The one way in which a job begins, whether a command, a job, a tree or a task starts it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from tasktrail.commands.engine.unit import Unit
from tasktrail.commands.jobs.lifecycle import settle_join
from tasktrail.domain.access.callers import Caller
from tasktrail.domain.jobs import events as e
from tasktrail.domain.jobs.handlers import JobKind, client_of, kind_of
from tasktrail.domain.jobs.job import Job, stream
from tasktrail.domain.jobs.retry import Failure
from tasktrail.domain.log.events import Body, Event
from tasktrail.domain.log.restrictions import Restriction
from tasktrail.domain.tasks.run import Run


@dataclass(slots=True)
class NewJob:
    """A job that has been decided on, and is not yet recorded."""

    job_id: str
    spawned: e.Spawned
    owner: str
    tags: Mapping[str, str]
    restriction: Restriction | None = None
    """Ignored for a child or a retry, which inherits that of its parent or its earlier try."""
    kept: Iterable[Body] = ()
    """For a retry, the outcomes that it takes over."""
    exists: bool = False
    """True if a retry reuses this child from an earlier try, so that nothing is spawned."""
    is_cancelled: bool = False
    """True if the caller cancels it at once, so that it must not fail for a dependency first."""


def describe(
    unit: Unit,
    handler: str,
    *,
    spawned_by: str,
    parent: Job | None = None,
    input: Any = None,
    **details: Any,
) -> e.Spawned:
    """Build a job's first event. `details` are further fields of that event."""
    if parent:
        details.update(parent_id=parent.id, root_id=parent.root_id, scope=parent.scope)
    inline, blob = unit.inline_or_blob(input)
    return e.Spawned(
        handler=handler,
        spawned_by=spawned_by,
        handler_known=unit.handler(handler) is not None,
        input=inline,
        input_blob=blob,
        **details,
    )


def spawn(unit: Unit, new: NewJob, cause: Event | None = None) -> Job:
    """Record the job. This never refuses, so a command does its checks first."""
    spawned, restriction, run = new.spawned, new.restriction, None
    if source_id := spawned.parent_id or spawned.retry_of:
        restriction = unit.known_job(source_id).restriction
    # A supervisor starts the run's subprocess, so it cannot run in that subprocess's lane. It is
    # not paused with the run either.
    if kind_of(spawned.handler) is not JobKind.SUPERVISOR:
        spawned.traceparent = unit.traceparent or spawned.traceparent
        if run := unit.find_live(spawned.scope, Run):
            _inherit_from(run, spawned)

    event = unit.emit(stream(new.job_id), spawned, new.owner, new.tags, cause, restriction)
    job = unit.known_job(new.job_id)
    if run and run.paused:
        unit.record(job, e.Paused(), event)
    if spawned.start_at:
        unit.record(job, e.WaitStarted(kind="delay", until=spawned.start_at), event)
    for kept in new.kept:
        unit.record(job, kept, event)
    if spawned.join and not new.is_cancelled:
        with unit.because(event):
            settle_join(unit, job, job.waits[1])
    # The engine starts a job that has an origin. There is no sender to refuse, so if the caller is
    # not allowed, the job fails instead.
    if spawned.origin and (handler := unit.handler(spawned.handler)):
        fail_unless_among(unit, job, spawned.spawned_by, handler.current.callers, event)
    return job


def _inherit_from(run: Run, spawned: e.Spawned) -> None:
    spawned.priority = spawned.priority or run.priority or None
    if run.supervisor_id and not client_of(spawned.handler):
        spawned.lane = run.key


def may_call(actor: Caller, callers: list[str] | None) -> bool:
    return callers is None or actor.is_among(callers)


def fail_unless_among(
    unit: Unit, job: Job, caller: str, callers: list[str] | None, cause: Event | None = None
) -> None:
    """Fail the job if `caller` is not among the `callers` that its handler allows."""
    if not may_call(unit.rights_of(caller), callers):
        message = f"{caller} is not among the callers of handler {job.handler!r}"
        unit.record(job, e.Failed(error=Failure(code="forbidden", message=message)), cause)
