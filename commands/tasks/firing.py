"""The three ways to a run: a slot comes, a message is judged to match, or someone asks."""

from collections.abc import Iterable, Mapping
from typing import Annotated

from tasktrail.commands.access import quotas
from tasktrail.commands.engine import declare
from tasktrail.commands.engine.requests import Reply
from tasktrail.commands.engine.unit import Unit
from tasktrail.commands.jobs.spawning import inherited_tags
from tasktrail.commands.tasks import instances, run_start
from tasktrail.commands.tasks.candidates import agreeing_tags, attempts_of
from tasktrail.commands.tasks.guards import (
    TASK_OWNER,
    TaskCommand,
    author_has_left,
    defined,
    defining_event,
    find_task,
    is_sent_by_run_of,
    record,
    require_change,
)
from tasktrail.commands.tasks.run_start import Firing
from tasktrail.domain import limits
from tasktrail.domain.access.who import OWNER
from tasktrail.domain.log.events import Event
from tasktrail.domain.tasks import events as e
from tasktrail.domain.tasks import inbound, run
from tasktrail.domain.tasks.definition import NO_JUDGE
from tasktrail.domain.tasks.task import Task, mode_of, slot_stream, stream
from tasktrail.domain.wire import times
from tasktrail.domain.wire.errors import TasktrailError
from tasktrail.domain.wire.messages import AnyCase, Name, Result, Tags, Time

REVOKED: e.SkipReason = "destination_membership_revoked"
_STALE = {
    "activation_missing": "there is no such task, or it is paused or has nothing armed",
    "activation_kind_changed": "the task no longer fires in this way",
    "execution_mode_changed": "the task has moved between the live and the offline lane",
    "activation_revision_mismatch": "the task has been changed",
    REVOKED: "its author has left the team; an update by a member takes it over",
    "scheduled_for_mismatch": "the task is due at another time",
}


class Execute(TaskCommand):
    """Start a run now. With a token, the run is that of the inbound message that earned it."""

    trigger_attempt_token: Name | None = None
    tags: Tags | None = None


class RunStarted(Result):
    run_key: str
    instance_id: int


class Due(TaskCommand):
    """From an outside scheduler: a slot of `activation.list` has come. A repeat gives the same."""

    scheduled_for: Time
    activation_revision: Name
    visibility_policy: Annotated[Name, AnyCase] = run.SILENT


class Delivered(Result):
    """There is no run if the task's `missed` or `overlap` policy, or a quota, `skipped` it."""

    run_key: str | None
    instance_id: int | None
    skipped: e.SkipReason | None


def stale_error(reason: str) -> TasktrailError:
    return TasktrailError("stale", f"{reason}: {_STALE[reason]}", reason=reason)


def overlaps(unit: Unit, task: Task) -> bool:
    most = 1 if defined(unit, task).definition["overlap"] == "skip" else limits.ACTIVE_RUNS
    return len(task.active) >= most


# On request, or with a token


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
    # A message got its room when its judge was spawned.
    if not (received and unit.acting and unit.acting.origin == received.stream):
        quotas.require_jobs(unit, task.owner)
    tags = inherited_tags(unit.acting, command.tags or {})
    key = start_for(unit, task, received, tags) if received else _start_on_request(unit, task, tags)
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


def start_for(unit: Unit, task: Task, received: Event, tags: Mapping[str, str]) -> str:
    assert task.armed
    judge = attempts_of(unit, received.stream)[task.id].judge
    used = inbound.TokenUsed(
        task_id=task.id,
        run_key=run.run_key(task.id, task.armed.id, "trigger"),
        judge=None if judge == NO_JUDGE else judge,
    )
    # Under a judge's lease the cause is its claim, which leads back to the message too.
    cause = None if unit.acting and unit.acting.origin == received.stream else received
    # It names the run, so it has only those of the message's tags that the run will have.
    of_both = agreeing_tags(received.tags, {**tags, **task.tags})
    with unit.because(unit.emit(received.stream, used, received.owner, of_both, cause)):
        return run_start.start(
            unit, task, Firing("trigger", True, received=received, tags={**received.tags, **tags})
        )


# By the clock


def _slot_of(command: Due) -> str:
    slot = times.from_datetime(command.scheduled_for)
    return slot_stream(command.task_id, command.activation_revision, slot)


def prefetch_for_due(log_id: str, principal: str, command: Due) -> Iterable[str]:
    return [stream(command.task_id), _slot_of(command)]


@declare.command("task.due", who=OWNER, returns=Delivered, prefetch=prefetch_for_due)
def due(unit: Unit, command: Due) -> Reply:
    task = find_task(unit, command.task_id)
    if task is None or not unit.caller.may_read(task.owner):
        has_left = task and not task.deleted and task.author == unit.principal
        raise stale_error(REVOKED if has_left else "activation_missing")
    require_change(unit, task.owner, f"task {task.id}")
    if not unit.exists(_slot_of(command)):
        slot = times.from_datetime(command.scheduled_for)
        if reason := _staleness(unit, task, command.activation_revision, slot):
            raise stale_error(reason)
        _fire(unit, task, command.visibility_policy, None)
    fired = unit.event(_slot_of(command), 1).body_as(e.Fired)
    instance_id = run.instance_of(fired.run_key)[1] if fired.run_key else None
    return {"run_key": fired.run_key, "instance_id": instance_id, "skipped": fired.skipped}


def on_timer(unit: Unit, task: Task) -> None:
    reason = _staleness(unit, task, task.revision, task.due)
    assert reason in (None, REVOKED), "the index follows the task"
    # Nobody would hear a refusal, so it is recorded, and the series goes on.
    _fire(unit, task, run.SILENT, REVOKED if reason else None)


def _staleness(unit: Unit, task: Task, revision: str, slot: int | None) -> str | None:
    if task.due is None:
        return "activation_kind_changed" if task.listens_for else "activation_missing"
    if revision.endswith((".live", ".offline")) and mode_of(revision) != mode_of(task.revision):
        return "execution_mode_changed"
    if revision != task.revision:
        return "activation_revision_mismatch"
    if author_has_left(unit, task):
        return REVOKED
    return "scheduled_for_mismatch" if slot != task.due else None


def _fire(unit: Unit, task: Task, visibility: str, skipped: e.SkipReason | None) -> None:
    armed, timing, now = task.armed, instances.series_of(unit, task), unit.now
    assert armed and armed.due and timing
    policy = defined(unit, task).definition["missed"]
    on_time = now - times.span(limits.MISSED_AFTER_S)
    late = armed.due < on_time
    if not skipped and late and policy == "skip":
        skipped = "missed"
    if not skipped and overlaps(unit, task):
        skipped = "overlap"
    if not skipped and not quotas.has_room(unit, task.owner):
        skipped = "quota"
    key = None if skipped else run.run_key(task.id, armed.id, "schedule")
    fired = e.Fired(scheduled_for=armed.due, run_key=key, skipped=skipped)
    name = slot_stream(task.id, task.revision, armed.due)
    # Not the event that armed it: that would chain each run to every one before it.
    with unit.because(unit.emit(name, fired, task.owner, task.tags, defining_event(unit, task))):
        passed = max(armed.due, armed.slot or 0)
        if skipped:
            through = max(passed, (on_time if skipped == "missed" else now) - 1)
            record(unit, task, e.Skipped(reason=skipped, first=armed.due, through=through))
            if following := timing.next_after(through, task.started):
                instances.rearm(unit, task, following)
            else:
                instances.disarm(unit, task, f"skipped: {skipped}")
            return
        following = timing.next_after(passed, task.started + 1)
        missed = timing.next_after(armed.slot, task.started + 1) if armed.slot else following
        catches_up = policy == "all" and task.late_runs + 1 < limits.MISSED_RUNS
        if following and following <= now and not catches_up:
            following = timing.next_after(now, task.started + 1)
        firing = Firing("schedule", bool(following), following, late=late, visibility=visibility)
        run_start.start(unit, task, firing)
        if missed != following:
            record(unit, task, e.Skipped(reason="missed", first=missed, through=max(passed, now)))
