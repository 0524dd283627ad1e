"""What a job inherits from its parent, the run that it works for, and the command's trace."""

from tasktrail.commands.engine.unit import Unit
from tasktrail.domain.jobs import events as e
from tasktrail.domain.jobs.handlers import client_of
from tasktrail.domain.jobs.job import stream
from tasktrail.domain.log.events import Event
from tasktrail.domain.log.restrictions import Restriction
from tasktrail.domain.tasks.run import Run


def active_run(unit: Unit, scope: str | None) -> Run | None:
    found = unit.world.state.live.get(scope) if scope else None
    return found if isinstance(found, Run) else None


def record_spawn(
    unit: Unit,
    job_id: str,
    spawned: e.Spawned,
    owner: str,
    tags: dict[str, str],
    cause: Event | None = None,
    restriction: Restriction | None = None,
) -> Event:
    """A child or a retry has the restriction of the job that it comes from."""
    if source_id := spawned.parent_id or spawned.retry_of:
        restriction = unit.known_job(source_id).restriction
    if unit.traceparent:
        spawned.traceparent = unit.traceparent
    run = active_run(unit, spawned.scope)
    if run:
        spawned.priority = spawned.priority or run.priority or None
        if run.supervisor_id and not client_of(spawned.handler):
            spawned.lane = run.key
    event = unit.emit(stream(job_id), spawned, owner, tags, cause, restriction)
    if run and run.paused:
        unit.record(unit.known_job(job_id), e.Paused(), event)
    return event
