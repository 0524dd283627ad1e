"""Creating and updating tasks, one or many at once."""

from collections.abc import Sequence
from datetime import datetime
from typing import Annotated, Any, ClassVar, Literal, NamedTuple

from pydantic import Field

from tasktrail.commands.access import quotas
from tasktrail.commands.engine import declare
from tasktrail.commands.engine.requests import Reply
from tasktrail.commands.engine.unit import Unit
from tasktrail.commands.jobs.spawning import inherited_tags
from tasktrail.commands.tasks import revisions
from tasktrail.commands.tasks.guards import (
    TASK_OWNER,
    TaskCommand,
    find_task,
    known_task,
)
from tasktrail.domain import limits
from tasktrail.domain.access.who import ANYONE
from tasktrail.domain.jobs.job import unforgotten_id
from tasktrail.domain.tasks import events as e
from tasktrail.domain.tasks.definition import Definition, Description, Details
from tasktrail.domain.tasks.task import Task, keyed_id, stream
from tasktrail.domain.wire.canonical import fingerprint
from tasktrail.domain.wire.errors import TasktrailError
from tasktrail.domain.wire.messages import Command, Destination, Name, Nested, Result


class NewTask(Definition):
    key: Name | None = None
    destination: Destination | None = None


class Create(NewTask, Command):
    """Create a task. With a `key`, the same request gives the same task until it is deleted."""


class CreateMany(Command):
    """Create all of these tasks, or none."""

    tasks: list[Annotated[NewTask, Nested]] = Field(max_length=limits.TASKS_AT_ONCE)


class Apply(CreateMany):
    """Create or update these tasks to match the definitions, all or none.

    A task's `key` defaults to its `name`.
    """


class Update(Details, TaskCommand):
    """Change a task and its armed instance. Null clears a field, or brings back its default."""

    keeps_nulls: ClassVar[bool] = True

    name: Name | None = None
    description: Description | None = None


class TaskSaved(Result):
    """`handler_known` is false if no worker has ever offered the entrypoint or entry node."""

    task_id: str
    status: e.Status
    change: Literal["created", "updated", "unchanged"]
    next_due_at: datetime | None
    handler_known: bool | None


class TasksSaved(Result):
    tasks: list[TaskSaved]


@declare.command("task.create", who=ANYONE, returns=TaskSaved, open_to_jobs=True)
def create(unit: Unit, command: Create) -> Reply:
    return _save(unit, [command], [""], overwrite=False)[0]


@declare.command("task.create_many", who=ANYONE, returns=TasksSaved, open_to_jobs=True)
def create_many(unit: Unit, command: CreateMany) -> Reply:
    return _save_many(unit, command, overwrite=False)


@declare.command("task.apply", who=ANYONE, returns=TasksSaved, open_to_jobs=True)
def apply(unit: Unit, command: Apply) -> Reply:
    return _save_many(unit, command, overwrite=True)


def _save_many(unit: Unit, command: CreateMany, *, overwrite: bool) -> Reply:
    places = [f"tasks[{number}]." for number in range(len(command.tasks))]
    return {"tasks": _save(unit, command.tasks, places, overwrite=overwrite)}


class _Wanted(NamedTuple):
    new: NewTask
    owner: str
    key: str | None
    where: str
    """Its place in the request, for error messages."""


def _save(
    unit: Unit, given: Sequence[NewTask], places: list[str], *, overwrite: bool
) -> list[Reply]:
    wanted = _by_task_id(unit, given, places, overwrite=overwrite)
    keyed_ids = [task_id for task_id, one in wanted.items() if one.key]
    unit.load(map(stream, keyed_ids))
    found = {task_id: find_task(unit, task_id) for task_id in keyed_ids}
    unit.load_events((task.stream, task.definition_version) for task in found.values() if task)

    planned = []
    for task_id, (new, owner, key, where) in wanted.items():
        task = found.get(task_id)
        if task and task.deleted:
            task = None
        if overwrite or task is None:
            planned.append(revisions.plan(unit, task_id, owner, task, new, where))
        elif task.fingerprint != fingerprint(new.stored()):
            message = f"{where}key {key!r} names a task that was created with other fields"
            raise TasktrailError("conflict", message, f"{where}key")

    unit.require(check for revision in planned for check in revision.checks)
    arming = (one.owner for one in planned if _comes_alive(found.get(one.task_id), one))
    quotas.require_each(unit, "live_tasks", arming)

    changes = dict.fromkeys(wanted, "unchanged")
    for revision in planned:
        task_id, key = revision.task_id, wanted[revision.task_id].key
        if revision.changed is None:
            content = key and fingerprint(revision.definition)
            revisions.create(unit, revision, found.get(task_id), key, content)
        else:
            revisions.update(unit, known_task(unit, task_id), revision)
        changes[task_id] = revision.change
    return [revisions.summary(unit, known_task(unit, one), how) for one, how in changes.items()]


def _id_for_key(unit: Unit, owner: str, key: str) -> str:
    first_id = keyed_id(unit.log_id, owner, key)
    return unforgotten_id(first_id, lambda one: unit.listing_of(stream(one)))


def _by_task_id(
    unit: Unit, given: Sequence[NewTask], places: list[str], *, overwrite: bool
) -> dict[str, _Wanted]:
    wanted: dict[str, _Wanted] = {}
    for new, where in zip(given, places, strict=True):
        owner = unit.caller.owner_for(new.destination, f"{where}destination")
        key = new.key or (new.name if overwrite else None)
        task_id = _id_for_key(unit, owner, key) if key else unit.new_id()
        if task_id in wanted:
            message = f"{where}key {key!r} is also that of {wanted[task_id].where.rstrip('.')}"
            raise TasktrailError("conflict", message, f"{where}key")
        new.tags = inherited_tags(unit.acting, new.tags or {}, where) or None
        wanted[task_id] = _Wanted(new, owner, key, where)
    return wanted


def _comes_alive(task: Task | None, revision: revisions.Revision) -> bool:
    return revision.arms and not (task and task.live)


@declare.command("task.update", who=TASK_OWNER, returns=TaskSaved, open_to_jobs=True)
def update(unit: Unit, command: Update, task: Task) -> Reply:
    changes: dict[str, Any] = command.model_dump(
        exclude={"task_id", "command_id"}, exclude_unset=True
    )
    revision = revisions.plan(
        unit, task.id, task.owner, task, revisions.merged(unit, task, changes)
    )
    unit.require(revision.checks)
    if _comes_alive(task, revision):
        quotas.require_each(unit, "live_tasks", [task.owner])
    revisions.update(unit, task, revision)
    return revisions.summary(unit, task, revision.change)
