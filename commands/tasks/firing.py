"""Starting a run when its slot is due, by the server's timer or an outside scheduler."""

from collections.abc import Iterable
from typing import Annotated

from tasktrail.commands.access import quotas
from tasktrail.commands.engine import declare
from tasktrail.commands.engine.requests import Reply
from tasktrail.commands.engine.unit import Unit
from tasktrail.commands.tasks import instances, run_start
from tasktrail.commands.tasks.guards import (
    TaskCommand,
    author_has_left,
    defined,
    defining_event,
    find_task,
    record,
    require_change,
)
from tasktrail.commands.tasks.run_start import Firing
from tasktrail.domain import limits
from tasktrail.domain.access.who import OWNER
from tasktrail.domain.tasks import events as e
from tasktrail.domain.tasks import run
from tasktrail.domain.tasks.series import Series
from tasktrail.domain.tasks.task import Task, mode_of, slot_stream, stream
from tasktrail.domain.wire import times
from tasktrail.domain.wire.errors import TasktrailError
from tasktrail.domain.wire.messages import AnyCase, Name, Result, Time

REVOKED: e.SkipReason = "destination_membership_revoked"
_STALE = {
    "activation_missing": "there is no such task, or it is paused or has nothing armed",
    "activation_kind_changed": "the task no longer fires in this way",
    "execution_mode_changed": "the task has moved between the live and the offline lane",
    "activation_revision_mismatch": "the task has been changed",
    REVOKED: "its author has left the team; an update by a member takes it over",
    "scheduled_for_mismatch": "the task is due at another time",
}


class Due(TaskCommand):
    """Tell the server that a slot from `activation.list` is due. An outside scheduler sends this.

    A repeat gives the same result.
    """

    scheduled_for: Time
    activation_revision: Name
    visibility_policy: Annotated[Name, AnyCase] = run.SILENT


class Delivered(Result):
    """If `skipped` is set, a quota or the `missed` or `overlap` policy has prevented the run."""

    run_key: str | None
    instance_id: int | None
    skipped: e.SkipReason | None


def stale_error(reason: str) -> TasktrailError:
    return TasktrailError("stale", f"{reason}: {_STALE[reason]}", reason=reason)


def overlaps(unit: Unit, task: Task) -> bool:
    most = 1 if defined(unit, task).definition["overlap"] == "skip" else limits.ACTIVE_RUNS
    return len(task.active) >= most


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
    # A timer has no sender to refuse, so the slot is recorded as skipped and the series goes on.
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
    """Record that the armed slot has come, and either start its run or skip it."""
    armed, timing = task.armed, instances.series_of(unit, task)
    assert armed and armed.due and timing
    skipped = skipped or _reason_to_skip(unit, task, armed.due)
    key = None if skipped else run.run_key(task.id, armed.id, "schedule")

    # The cause is the definition. If it were the event that armed this slot, each run's chain of
    # causes would lead through every earlier run.
    fired = unit.emit(
        slot_stream(task.id, task.revision, armed.due),
        e.Fired(scheduled_for=armed.due, run_key=key, skipped=skipped),
        task.owner,
        task.tags,
        defining_event(unit, task),
    )
    with unit.because(fired):
        if skipped:
            _skip_slot(unit, task, timing, skipped)
        else:
            _run_slot(unit, task, timing, visibility)


def _late_before(unit: Unit) -> int:
    """A slot that was due before this time counts as missed."""
    return unit.now - times.span(limits.MISSED_AFTER_S)


def _reason_to_skip(unit: Unit, task: Task, due: int) -> e.SkipReason | None:
    if due < _late_before(unit) and defined(unit, task).definition["missed"] == "skip":
        return "missed"
    if overlaps(unit, task):
        return "overlap"
    if not quotas.has_room(unit, task.owner):
        return "quota"
    return None


def _skip_slot(unit: Unit, task: Task, timing: Series, reason: e.SkipReason) -> None:
    """Skip the armed slot, and with it all later ones that the same reason applies to."""
    armed = task.armed
    assert armed and armed.due
    first_to_keep = _late_before(unit) if reason == "missed" else unit.now
    through = max(armed.due, armed.slot or 0, first_to_keep - 1)
    record(unit, task, e.Skipped(reason=reason, first=armed.due, through=through))

    if following := timing.next_after(through, task.started):
        instances.rearm(unit, task, following)
    else:
        instances.disarm(unit, task, f"skipped: {reason}")


def _run_slot(unit: Unit, task: Task, timing: Series, visibility: str) -> None:
    """Start the run, arm the next slot, and record any slots between the two as missed."""
    armed, now, started = task.armed, unit.now, task.started + 1
    assert armed and armed.due

    # An instance that was moved has both a due time and its original slot.
    passed = max(armed.due, armed.slot or 0)
    following = timing.next_after(passed, started)
    next_in_series = timing.next_after(armed.slot, started) if armed.slot else following

    policy = defined(unit, task).definition["missed"]
    catches_up = policy == "all" and task.late_runs + 1 < limits.MISSED_RUNS
    if following and following <= now and not catches_up:
        following = timing.next_after(now, started)

    late = armed.due < _late_before(unit)
    firing = Firing("schedule", bool(following), following, late=late, visibility=visibility)
    run_start.start(unit, task, firing)
    if next_in_series != following:
        missed = e.Skipped(reason="missed", first=next_in_series, through=max(passed, now))
        record(unit, task, missed)
