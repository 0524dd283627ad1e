"""Steering a task: pause, resume, cancel, delete, and edit its armed instance."""

from typing import Annotated, ClassVar, Literal

from tasktrail.commands.engine import declare
from tasktrail.commands.engine.requests import Reply
from tasktrail.commands.engine.unit import Unit
from tasktrail.commands.tasks import instances, revisions, run_end
from tasktrail.commands.tasks.guards import (
    TASK_OWNER,
    TaskCommand,
    defined,
    readable_run,
    record,
)
from tasktrail.domain.tasks import events as e
from tasktrail.domain.tasks import moments, series
from tasktrail.domain.tasks.definition import Description, Priority
from tasktrail.domain.tasks.task import Instance, Task, revision_after
from tasktrail.domain.wire.errors import TasktrailError
from tasktrail.domain.wire.messages import AnyCase, Count, Done, Name, Result, Text, Value


class PauseTask(TaskCommand):
    """Stop new firings of every kind. Active runs go on."""


class ResumeTask(TaskCommand):
    """Let a paused task fire again. Its `missed` policy applies to the slots that have passed."""


class CancelTask(TaskCommand):
    """Disarm a task. Its active runs go on, unless `stop_active` is true."""

    stop_active: bool = False


class TaskCancellation(Result):
    status: e.Status
    stopped_count: int


class DeleteTask(TaskCommand):
    """Remove a task that has no active run. Its runs and its history stay."""


class UpdateInstance(TaskCommand):
    """Change only the armed instance, or skip it by setting `status` to `cancelled`.

    Null resets a field to the task's own value.
    """

    keeps_nulls: ClassVar[bool] = True

    instance_id: Count
    status: Literal["cancelled"] | None = None
    start_at: moments.Moment | None = None
    name: Name | None = None
    description: Description | None = None
    priority: Annotated[Priority, AnyCase] | None = None
    response_policy: Text | None = None
    input: Value = None


@declare.command("task.pause", who=TASK_OWNER, returns=Done, open_to_jobs=True)
def pause(unit: Unit, command: PauseTask, task: Task) -> Reply:
    if not task.paused:
        record(unit, task, e.Paused())
    return {}


@declare.command("task.resume", who=TASK_OWNER, returns=Done, open_to_jobs=True)
def resume(unit: Unit, command: ResumeTask, task: Task) -> Reply:
    if task.paused:
        record(unit, task, e.Resumed())
    return {}


@declare.command("task.cancel", who=TASK_OWNER, returns=TaskCancellation, open_to_jobs=True)
def cancel(unit: Unit, command: CancelTask, task: Task) -> Reply:
    stopped = list(task.active.values()) if command.stop_active else []
    if task.armed or (stopped and not task.cancelled):
        unit.cause = record(unit, task, e.Cancelled()).position
        instances.disarm(unit, task, f"cancelled by {unit.caller.name}")
    for run_key in stopped:
        run_end.stop(unit, readable_run(unit, run_key), None)
    return {"status": task.status, "stopped_count": len(stopped)}


@declare.command("task.delete", who=TASK_OWNER, returns=Done, open_to_jobs=True)
def delete(unit: Unit, command: DeleteTask, task: Task) -> Reply:
    if task.active:
        message = f"task {task.id} has an active run; wait for its end, or stop it first"
        raise TasktrailError("conflict", message, "task_id", "active")
    instances.disarm(unit, task, f"deleted by {unit.caller.name}")
    record(unit, task, e.Deleted())
    return {}


@declare.command("task.update_instance", who=TASK_OWNER, returns=Done, open_to_jobs=True)
def update_instance(unit: Unit, command: UpdateInstance, task: Task) -> Reply:
    armed = _armed(task, command.instance_id)
    changes = command.model_dump(
        exclude={"task_id", "instance_id", "command_id", "status"}, exclude_unset=True
    )
    if command.status:
        if changes:
            raise TasktrailError("invalid", "status cannot go with another change", "status")
        _skip_instance(unit, task, armed)
        return {}
    due, slot = armed.due, armed.slot
    if "start_at" in changes:
        due, slot = _moved(unit, task, armed, changes.pop("start_at"))
    before = instances.overrides_of(unit, task)
    overrides = {name: value for name, value in (before | changes).items() if value is not None}
    # The run will have the author's rights, so the changes are checked like a new definition.
    as_run = revisions.plan(
        unit, task.id, task.owner, task, revisions.merged(unit, task, overrides)
    )
    unit.require(as_run.checks)
    if (due, overrides) != (armed.due, before):
        instances.rearm(unit, task, due, slot, overrides, revision_after(task.revision))
    return {}


def _armed(task: Task, instance_id: int) -> Instance:
    if task.armed and task.armed.id == instance_id:
        return task.armed
    if instance_id >= task.instances:
        message = f"task {task.id} has no instance {instance_id}"
        raise TasktrailError("not_found", message, "instance_id")
    state = "active" if instance_id in task.active else "ended"
    message = f"instance {instance_id} is {state}, and only the armed one can be edited"
    raise TasktrailError("conflict", message, "instance_id", state)


def _moved(
    unit: Unit, task: Task, armed: Instance, start_at: str | None
) -> tuple[int | None, int | None]:
    """The instance's new due time, and its original slot (None if it moves back to that slot)."""
    if armed.due is None:
        raise TasktrailError("invalid", "start_at needs a task that has a schedule", "start_at")
    slot = armed.slot or armed.due
    if start_at is None:
        return slot, None
    return moments.instant(start_at, series.zone_of(defined(unit, task).definition)), slot


def _skip_instance(unit: Unit, task: Task, armed: Instance) -> None:
    instances.disarm(unit, task, f"cancelled by {unit.caller.name}")
    timing = instances.series_of(unit, task)
    due = timing.next_after(armed.slot or armed.due or 0, task.started) if timing else None
    if due or not timing:
        instances.arm(unit, task, due)
