"""Creating and changing a task's definition.

Every change has two steps. `plan` checks the definition and works out what changes, without
recording anything. Then `create` or `update` records it, and arms or moves the task's instance.
"""

from dataclasses import dataclass
from typing import Any

from tasktrail.commands.engine.checks import Check, value_check
from tasktrail.commands.engine.requests import Reply
from tasktrail.commands.engine.unit import Unit
from tasktrail.commands.jobs.new_jobs import may_call
from tasktrail.commands.tasks import instances
from tasktrail.commands.tasks.guards import (
    author_has_left,
    defined,
    definition_of,
    known_task,
    record,
)
from tasktrail.domain import limits
from tasktrail.domain.tasks import events as e
from tasktrail.domain.tasks import functions, series
from tasktrail.domain.tasks.definition import TIMING, Definition, program_of
from tasktrail.domain.tasks.task import Task, mode_of, revision_after, stream
from tasktrail.domain.trees import agent
from tasktrail.domain.trees.tools import handler_of
from tasktrail.domain.wire import times
from tasktrail.domain.wire.canonical import canonical
from tasktrail.domain.wire.errors import TasktrailError
from tasktrail.domain.wire.messages import parse


@dataclass(slots=True)
class Revision:
    task_id: str
    owner: str
    author: str
    definition: dict[str, Any]
    anchor: series.Anchor | None
    checks: list[Check]
    """Schema checks that the caller must run before it records this or any other revision."""
    changed: list[str] | None
    """The names of the fields that change, or None for a new task."""
    keeps_anchor: bool
    """Whether the series keeps its starting point, so that its slots stay where they are."""
    takes_over: bool
    """Whether the caller replaces an author who has left the team, even if no field changes."""
    arms: bool
    """Whether it arms an instance where there was none."""

    @property
    def change(self) -> str:
        if self.changed is None:
            return "created"
        return "updated" if self.changed or self.takes_over else "unchanged"


def author_for(unit: Unit, owner: str, task: Task | None) -> str:
    """When an admin edits someone else's task, the task must not gain the admin's rights."""
    return task.author if task and owner not in unit.caller.parties else unit.caller.name


def merged(unit: Unit, task: Task, changes: dict[str, Any]) -> Definition:
    return parse(Definition, definition_of(unit, task) | changes)


def plan(
    unit: Unit, task_id: str, owner: str, task: Task | None, given: Definition, where: str = ""
) -> Revision:
    definition = given.stored()
    before, anchor, changed = {}, None, None
    if task:
        before, anchor = definition_of(unit, task), instances.anchor_of(unit, task)
        changed = [
            name
            for name in Definition.model_fields
            if canonical(before.get(name)) != canonical(definition.get(name))
        ]
    keeps_anchor = bool(task) and _anchor_fields(before) == _anchor_fields(definition)
    if not keeps_anchor:
        anchor = series.anchor_after_edit(before, anchor, definition, unit.now)
        if given.repeat and anchor is None:
            message = f"{where}repeat has no occurrence left, so the task would never run"
            raise TasktrailError("invalid", message, f"{where}repeat")
    author = author_for(unit, owner, task)
    takes_over = bool(task and author_has_left(unit, task) and author != task.author)
    arms = task is None or _arms_again(unit, task, definition, anchor, changed or [])
    if task and changed and task.active and not (task.armed or arms):
        message = (
            f"task {task.id} has only an active instance, which cannot be edited; wait for its "
            "end, or give a schedule or trigger that arms another"
        )
        raise TasktrailError("conflict", message, where.rstrip(".") or "task_id", "active")
    revision = Revision(
        task_id, owner, author, definition, anchor, [], changed, keeps_anchor, takes_over, arms
    )
    if revision.change != "unchanged":
        revision.checks = _entrypoint_checks(unit, owner, author, definition, where)
    return revision


def _arms_again(
    unit: Unit,
    task: Task,
    definition: dict[str, Any],
    anchor: series.Anchor | None,
    changed: list[str],
) -> bool:
    if task.armed or TIMING.intersection(changed) <= {"timezone"}:
        return False
    if anchor is None:
        return True
    return (
        _next_due(unit, task, series.Series.from_definition(definition, anchor), changed)
        is not None
    )


def _anchor_fields(definition: dict[str, Any]) -> Any:
    """The fields that decide a series' anchor. Changing only where it ends does not move it."""
    patterns = [{**one, "count": None, "until": None} for one in definition.get("repeat", ())]
    return definition.get("schedule"), definition.get("timezone"), patterns


def _handler_of(definition: dict[str, Any]) -> str | None:
    name = definition.get("entrypoint") or handler_of(
        definition.get("entry_node", agent.ENTRY_NODE)
    )
    return None if functions.is_function(name) else name


def _entrypoint_checks(
    unit: Unit, owner: str, author: str, definition: dict[str, Any], where: str = ""
) -> list[Check]:
    name, field, access = definition.get("entrypoint"), f"{where}entrypoint", unit.access
    schema = None
    if name and functions.is_function(name):
        stored = unit.exists(functions.stream(name)) and unit.event(functions.stream(name), 1)
        if not (stored and access.acting_for(owner).may_see(stored)):
            raise functions.no_such_function(name, owner, field)
        schema = stored.body_as(functions.Stored).input_schema
    elif handler := unit.handler(_handler_of(definition) or ""):
        if not may_call(access.acting_for(author), handler.current.callers):
            message = f"{author} is not among the callers of handler {handler.name!r}"
            raise TasktrailError("forbidden", message, field if name else f"{where}entry_node")
        schema = handler.current.input_schema if name else None
    return value_check(schema, definition.get("input"), f"{where}input")


def _fields(unit: Unit, revision: Revision) -> dict[str, Any]:
    definition = dict(revision.definition)
    _, blob = unit.inline_or_blob(definition.get("input"))
    if blob:
        del definition["input"]
    first, day, month = revision.anchor or (None, None, None)
    known = {"anchor": first, "anchor_day": day, "anchor_month": month, "author": revision.author}
    return {"definition": definition, "input_blob": blob, **known}


def create(
    unit: Unit, new: Revision, deleted: Task | None, key: str | None, fingerprint: str | None
) -> Task:
    revision = revision_after((deleted or Task()).revision, "live")
    created = e.Created(**_fields(unit, new), revision=revision, key=key, fingerprint=fingerprint)
    event = unit.emit(stream(new.task_id), created, new.owner, new.definition.get("tags"))
    with unit.because(event):
        task = known_task(unit, new.task_id)
        timing = instances.series_of(unit, task)
        instances.arm(unit, task, timing.start if timing else None)
    return task


def update(unit: Unit, task: Task, new: Revision, *, in_review: bool = False) -> None:
    changed = new.changed or []
    if new.change == "unchanged":
        return
    revision = revision_after(task.revision) if changed else task.revision
    updated = e.Updated(**_fields(unit, new), revision=revision, changed=changed)
    with unit.because(unit.emit(task.stream, updated, task.owner, new.definition.get("tags"))):
        if program := sorted(program_of(new.definition).intersection(changed)):
            if mode_of(task.revision) == "offline":
                why = f"{' and '.join(program)} changed"
                live = revision_after(task.revision, "live")
                record(unit, task, e.ModeChanged(revision=live, reason=why))
            if task.submissions_left and not in_review:
                record(unit, task, e.ReviewEnded(status="closed"))
        _update_armed_instance(unit, task, new)


def _update_armed_instance(unit: Unit, task: Task, new: Revision) -> None:
    """Bring the armed instance in step with the definition."""
    changed, armed = new.changed or [], task.armed
    before = instances.overrides_of(unit, task)
    overrides = {name: value for name, value in before.items() if name not in changed}
    if not TIMING.intersection(changed):
        if armed and overrides != before:
            instances.rearm(unit, task, armed.due, armed.slot, overrides)
        return
    if not (armed or new.arms):
        return
    timing = instances.series_of(unit, task)
    slot = (armed.slot or armed.due) if armed else None
    if timing and armed and slot and new.keeps_anchor:
        if (due := timing.next_after(slot - 1, task.started)) == slot:
            instances.rearm(unit, task, armed.due, armed.slot, overrides)
            return
    else:
        due = _next_due(unit, task, timing, changed) if timing else None
    if armed and armed.due and armed.due < unit.now and armed.due != due:
        record(unit, task, e.Skipped(reason="missed", first=armed.due, through=unit.now))
    if timing and due is None:
        instances.disarm(unit, task, "the series has no occurrence left")
    elif armed:
        instances.rearm(unit, task, due, None, overrides)
    else:
        instances.arm(unit, task, due)


def _next_due(unit: Unit, task: Task, timing: series.Series, changed: list[str]) -> int | None:
    """When the task is due after an edit. It neither catches up on past slots nor repeats one."""
    if timing.patterns:
        grace = times.span(limits.MISSED_AFTER_S) if "schedule" in changed else 0
        return timing.next_after(max(unit.now - grace, task.last_slot), task.started)
    if ("schedule" in changed and timing.start != task.last_slot) or (
        task.armed and not task.started
    ):
        return timing.start
    return task.armed.due if task.armed else None


def summary(unit: Unit, task: Task, change: str) -> Reply:
    name = _handler_of(defined(unit, task).definition)
    return {
        "task_id": task.id,
        "status": task.status,
        "change": change,
        "next_due_at": times.rfc3339(task.armed.due if task.armed else None),
        "handler_known": unit.handler(name) is not None if name else None,
    }
