"""Finding the task or run that a command is about, checking rights, and reading definitions."""

from collections.abc import Iterable
from typing import Any

from tasktrail.commands.engine.declare import Guard
from tasktrail.commands.engine.unit import Unit
from tasktrail.domain.log.events import Body, Event
from tasktrail.domain.tasks import events as e
from tasktrail.domain.tasks import run, task, views
from tasktrail.domain.tasks.run import Run
from tasktrail.domain.tasks.task import Task
from tasktrail.domain.wire.errors import TasktrailError
from tasktrail.domain.wire.messages import Command, Name


class TaskCommand(Command):
    task_id: Name


def prefetch_task(log_id: str, principal: str, message: Any) -> Iterable[str]:
    return [task.stream(message.task_id)]


def find_task(unit: Unit, task_id: str) -> Task | None:
    """Finds a deleted task too."""
    return unit.find(task.stream(task_id), Task)


def known_task(unit: Unit, task_id: str) -> Task:
    found = find_task(unit, task_id)
    if found is None:
        raise unit.absent(task.stream(task_id))
    return found


def changeable_task(unit: Unit, task_id: str) -> Task:
    found = find_task(unit, task_id)
    if found is None or found.deleted or not unit.caller.may_read(found.owner):
        raise views.no_such_task(task_id)
    require_change(unit, found.owner, f"task {task_id}")
    return found


def readable_run(unit: Unit, run_key: str) -> Run:
    found = unit.find(run.stream(run_key), Run)
    if not (found and unit.caller.may_read(found.owner)):
        raise views.no_such_run(run_key)
    return found


def require_change(unit: Unit, owner: str, what: str) -> None:
    if not unit.caller.may_change(owner):
        raise TasktrailError("forbidden", f"only {owner} or an admin may change {what}")


def author_has_left(unit: Unit, one: Task) -> bool:
    """Whether the task's author has left the team that owns the task."""
    return one.owner not in unit.rights_of(one.author).parties


def is_sent_by_run_of(unit: Unit, task_id: str) -> bool:
    """Whether the command comes from inside a run of this task."""
    inside = unit.acting and unit.find_live(unit.acting.scope, Run)
    return bool(inside and run.instance_of(inside.key)[0] == task_id)


def defining_event(unit: Unit, one: Task) -> Event:
    return unit.event(one.stream, one.definition_version)


def defined(unit: Unit, one: Task) -> e.Updated:
    return defining_event(unit, one).body_as(e.Updated)


def definition_of(unit: Unit, one: Task) -> dict[str, Any]:
    """A copy of the definition, with its input filled in if that is stored as a blob."""
    body = defined(unit, one)
    large = {"input": unit.inputs.value(None, body.input_blob)} if body.input_blob else {}
    return body.definition | large


def record(unit: Unit, subject: Task | Run, body: Body, cause: Event | None = None) -> Event:
    return unit.emit(subject.stream, body, subject.owner, subject.tags, cause)


def prefetch_run(log_id: str, principal: str, message: Any) -> Iterable[str]:
    return [run.stream(message.run_key)]


def changeable_run(unit: Unit, run_key: str) -> Run:
    found = readable_run(unit, run_key)
    require_change(unit, found.owner, f"run {run_key}")
    return found


TASK_OWNER = Guard(
    description="The task's owner, or an admin",
    find=lambda unit, message: changeable_task(unit, message.task_id),
    prefetch=prefetch_task,
)
RUN_OWNER = Guard(
    description="The run's owner, or an admin",
    find=lambda unit, message: changeable_run(unit, message.run_key),
    prefetch=prefetch_run,
)
RUN_READER = Guard(
    description="Whoever may read the run",
    find=lambda unit, message: readable_run(unit, message.run_key),
    prefetch=prefetch_run,
)
