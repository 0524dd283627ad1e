"""`task.execute`: starting a run on request, or for an inbound message that a judge accepts."""

from collections.abc import Mapping

from tasktrail.commands.access import quotas
from tasktrail.commands.engine import declare
from tasktrail.commands.engine.requests import Reply
from tasktrail.commands.engine.unit import Unit
from tasktrail.commands.jobs.spawning import inherited_tags
from tasktrail.commands.tasks import instances, run_start
from tasktrail.commands.tasks.candidates import agreeing_tags, attempts_of
from tasktrail.commands.tasks.firing import REVOKED, overlaps, stale_error
from tasktrail.commands.tasks.guards import (
    TASK_OWNER,
    TaskCommand,
    author_has_left,
    is_sent_by_run_of,
)
from tasktrail.commands.tasks.run_start import Firing
from tasktrail.domain.log.events import Event
from tasktrail.domain.tasks import inbound, run
from tasktrail.domain.tasks.definition import NO_JUDGE
from tasktrail.domain.tasks.task import Task
from tasktrail.domain.wire import times
from tasktrail.domain.wire.errors import TasktrailError
from tasktrail.domain.wire.messages import Name, Result, Tags


class Execute(TaskCommand):
    """Start a run now.

    With a `trigger_attempt_token`, the run is for the inbound message that the token was issued
    for.
    """

    trigger_attempt_token: Name | None = None
    tags: Tags | None = None


class RunStarted(Result):
    run_key: str
    instance_id: int


@declare.command("task.execute", who=TASK_OWNER, returns=RunStarted, open_to_jobs=True)
def execute(unit: Unit, command: Execute, task: Task) -> Reply:
    token = command.trigger_attempt_token
    if is_sent_by_run_of(unit, task.id):
        raise TasktrailError("forbidden", "a run cannot execute its own task", reason="own_task")
    received = _message_for(unit, task, token) if token else None
    if task.armed is None:
        message = f"task {task.id} is {task.status}, and has no instance left to run"
        raise TasktrailError("conflict", message, "task_id", task.status)
    if task.paused:
        raise TasktrailError("conflict", f"task {task.id} is paused", "task_id", "paused")
    if author_has_left(unit, task):
        raise stale_error(REVOKED)
    if overlaps(unit, task):
        message = f"task {task.id} has {len(task.active):,} active, and allows no more runs at once"
        raise TasktrailError("conflict", message, "task_id", "overlap")
    # A judge's run is exempt, since the quota was checked when the judge was spawned.
    if not (received and unit.acting and unit.acting.origin == received.stream):
        quotas.require_jobs(unit, task.owner)
    tags = inherited_tags(unit.acting, command.tags or {})
    if received:
        key = start_for_message(unit, task, received, tags)
    else:
        key = _start_on_request(unit, task, tags)
    return {"run_key": key, "instance_id": run.instance_of(key)[1]}


def _start_on_request(unit: Unit, task: Task, tags: Mapping[str, str]) -> str:
    assert task.armed
    armed, timing = task.armed, instances.series_of(unit, task)
    goes_on = timing is None or bool(timing.patterns)
    return run_start.start(
        unit, task, Firing("explicit", goes_on, armed.due, armed.slot, tags=tags)
    )


def _message_for(unit: Unit, task: Task, token: str) -> Event:
    name, field = inbound.stream_of_token(token), "trigger_attempt_token"
    found = unit.find(name, inbound.Inbound)
    unknown = f"{field} is not one that task {task.id} was given"
    if found is None:
        raise TasktrailError("invalid", unknown, field, "token_unknown")
    received = unit.event(name, 1)
    body = received.body_as(inbound.Received)
    given = attempts_of(unit, name).get(task.id)
    if not given or given.trigger_attempt_token != token or received.position < task.position:
        raise TasktrailError("invalid", unknown, field, "token_unknown")
    if task.id in found.runs:
        message = f"{field} has been used, for run {found.runs[task.id]}"
        raise TasktrailError("conflict", message, field, "token_used")
    if unit.now > body.expires:
        message = f"{field} expired at {times.rfc3339(body.expires)}"
        raise TasktrailError("stale", message, field, "token_expired")
    if task.filter is None:
        raise stale_error("activation_kind_changed")
    if not task.filter.passes(body.medium, body.contact_id):
        raise stale_error("activation_revision_mismatch")
    return received


def start_for_message(unit: Unit, task: Task, received: Event, tags: Mapping[str, str]) -> str:
    assert task.armed
    judge = attempts_of(unit, received.stream)[task.id].judge
    used = inbound.TokenUsed(
        task_id=task.id,
        run_key=run.run_key(task.id, task.armed.id, "trigger"),
        judge=None if judge == NO_JUDGE else judge,
    )
    # If the judge sends this, the cause stays its claim, which leads back to the message too.
    cause = None if unit.acting and unit.acting.origin == received.stream else received
    # This event names the run, so it must not have a tag that contradicts the run's tags.
    of_both = agreeing_tags(received.tags, {**tags, **task.tags})
    firing = Firing(
        "trigger", has_successor=True, received=received, tags={**received.tags, **tags}
    )
    with unit.because(unit.emit(received.stream, used, received.owner, of_both, cause)):
        return run_start.start(unit, task, firing)
