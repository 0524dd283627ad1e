"""Arming, moving and ending a task's instances. Callers do all checks first.

An instance is one firing of a task. The armed instance is the one that fires next.
"""

from typing import Any, Literal

from tasktrail.commands.engine.unit import Unit
from tasktrail.commands.tasks.guards import defined, record
from tasktrail.domain.tasks import events as e
from tasktrail.domain.tasks.definition import program_of
from tasktrail.domain.tasks.series import Anchor, Series, stored_anchor
from tasktrail.domain.tasks.task import Task, mode_of, revision_after


def anchor_of(unit: Unit, task: Task) -> Anchor | None:
    body = defined(unit, task)
    return stored_anchor(body.anchor, body.anchor_day, body.anchor_month)


def series_of(unit: Unit, task: Task) -> Series | None:
    anchor = anchor_of(unit, task)
    return Series.from_definition(defined(unit, task).definition, anchor) if anchor else None


def overrides_of(unit: Unit, task: Task) -> dict[str, Any]:
    if not (task.armed and task.armed.overrides):
        return {}
    body = unit.event(task.stream, task.armed.overrides).body_as(e.Rearmed)
    return dict(unit.inputs.value(body.overrides, body.overrides_blob))


def has_own_program(unit: Unit, task: Task, overrides: dict[str, Any]) -> bool:
    """Whether these overrides change what the instance executes.

    The task's certificate or waiver does not cover such an instance, so it never runs offline.
    """
    return bool(overrides and program_of(defined(unit, task).definition) & overrides.keys())


def _is_offline(unit: Unit, task: Task, overrides: dict[str, Any]) -> bool:
    return mode_of(task.revision) == "offline" and not has_own_program(unit, task, overrides)


def _waiting(task: Task) -> e.Waiting:
    return "triggerable" if task.filter else "scheduled"


def arm(unit: Unit, task: Task, due: int | None, slot: int | None = None) -> None:
    armed = e.Armed(
        instance_id=task.instances,
        status=_waiting(task),
        due=due,
        slot=slot,
        offline=_is_offline(unit, task, {}) or None,
    )
    record(unit, task, armed)


def rearm(
    unit: Unit,
    task: Task,
    due: int | None,
    slot: int | None = None,
    overrides: dict[str, Any] | None = None,
    revision: str | None = None,
) -> None:
    assert task.armed
    inline, blob = unit.inline_or_blob(overrides or None)
    rearmed = e.Rearmed(
        instance_id=task.armed.id,
        status=_waiting(task),
        due=due,
        slot=slot,
        offline=_is_offline(unit, task, overrides or {}) or None,
        overrides=inline,
        overrides_blob=blob,
        revision=revision,
    )
    record(unit, task, rearmed)


def move_offline(
    unit: Unit, task: Task, basis: Literal["certificate", "waiver"], reason: str
) -> None:
    offline = revision_after(task.revision, "offline")
    moved = record(unit, task, e.ModeChanged(revision=offline, basis=basis, reason=reason))
    overrides = overrides_of(unit, task)
    if task.armed and has_own_program(unit, task, overrides):
        with unit.because(moved):
            rearm(unit, task, task.armed.due, task.armed.slot, overrides)


def end_instance(
    unit: Unit, task: Task, instance_id: int, status: e.Ending, info: str | None
) -> None:
    after = task.status_after(instance_id, status)
    ended = e.InstanceEnded(instance_id=instance_id, status=status, info=info, task_status=after)
    record(unit, task, ended)


def disarm(unit: Unit, task: Task, why: str) -> None:
    if task.armed:
        end_instance(unit, task, task.armed.id, "cancelled", why)
