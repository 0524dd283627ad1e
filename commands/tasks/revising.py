"""The one way to a new definition: vet it, and only then record it and what follows from it."""

from dataclasses import dataclass
from typing import Any

from tasktrail.commands.jobs.spawning import may_call
from tasktrail.commands.requests import Reply
from tasktrail.commands.tasks import arming
from tasktrail.commands.tasks.guards import (
    defined,
    definition_of,
    is_revoked,
    known_task,
    record,
)
from tasktrail.commands.unit import Check, Unit, value_check
from tasktrail.domain import limits, times
from tasktrail.domain.errors import TasktrailError
from tasktrail.domain.messages import parse
from tasktrail.domain.tasks import events as e
from tasktrail.domain.tasks import functions, series
from tasktrail.domain.tasks.definition import PROGRAM, TIMING, Definition
from tasktrail.domain.tasks.task import Task, mode_of, revision_after, stream
from tasktrail.domain.values import canonical


@dataclass(slots=True)
class Revision:
    task_id: str
    owner: str
    author: str
    definition: dict[str, Any]
    anchor: str | None
    checks: list[Check]
    """The caller requires them, together with those of other revisions, before it records any."""
    changed: list[str] | None
    """None for a new task."""


def author_for(unit: Unit, owner: str, task: Task | None) -> str:
    """An admin lends no rights to someone else's task."""
    return task.author if task and owner not in unit.caller.parties else unit.caller.name


def merged(unit: Unit, task: Task, changes: dict[str, Any]) -> Definition:
    return parse(Definition, definition_of(unit, task) | changes)


def vet(
    unit: Unit, task_id: str, owner: str, task: Task | None, given: Definition, where: str = ""
) -> Revision:
    definition, changed, anchor = given.stored(), None, None
    if task:
        before, anchor = definition_of(unit, task), defined(unit, task).anchor
        changed = [
            name
            for name in Definition.model_fields
            if canonical(before.get(name)) != canonical(definition.get(name))
        ]
    if task is None or _rhythm(before) != _rhythm(definition):
        anchor = series.anchor_for(definition, unit.now)
        if given.repeat and anchor is None:
            message = f"{where}repeat has no occurrence left, so the task would never run"
            raise TasktrailError("invalid", message, f"{where}repeat")
    author = author_for(unit, owner, task)
    checks = [] if changed == [] else _entrypoint_checks(unit, owner, author, definition, where)
    return Revision(task_id, owner, author, definition, anchor, checks, changed)


def _rhythm(definition: dict[str, Any]) -> Any:
    """What sets the anchor. A series whose end alone has changed keeps its beat."""
    patterns = [{**one, "count": None, "until": None} for one in definition.get("repeat", ())]
    return definition.get("schedule"), definition.get("timezone"), patterns


def _entrypoint_checks(
    unit: Unit, owner: str, author: str, definition: dict[str, Any], where: str = ""
) -> list[Check]:
    name, field, access = definition.get("entrypoint"), f"{where}entrypoint", unit.world.access
    schema = None
    if name and functions.is_function(name):
        state = unit.world.state
        stored = state.find(functions.stream(name)) and state.recall(functions.stream(name), 1)
        if not (stored and access.acting_for(owner).may_see(stored)):
            raise functions.no_such_function(name, owner, field)
        schema = stored.body_as(functions.Stored).input_schema
    elif name and (handler := unit.handler(name)):
        if not may_call(access.acting_for(author), handler.current.callers):
            message = f"{author} is not among the callers of handler {name!r}"
            raise TasktrailError("forbidden", message, field)
        schema = handler.current.input_schema
    return value_check(schema, definition.get("input"), f"{where}input")


def _fields(unit: Unit, revision: Revision) -> dict[str, Any]:
    definition = dict(revision.definition)
    _, blob = unit.keep(definition.get("input"))
    if blob:
        del definition["input"]
    known = {"anchor": revision.anchor, "author": revision.author}
    return {"definition": definition, "input_blob": blob, **known}


def create(
    unit: Unit, new: Revision, deleted: Task | None, key: str | None, fingerprint: str | None
) -> Task:
    revision = revision_after((deleted or Task()).revision, "live")
    created = e.Created(**_fields(unit, new), revision=revision, key=key, fingerprint=fingerprint)
    with unit.because(
        unit.emit(stream(new.task_id), created, new.owner, new.definition.get("tags"))
    ):
        task = known_task(unit, new.task_id)
        timing = arming.series_of(unit, task)
        arming.arm(unit, task, timing.start if timing else None)
    return task


def update(unit: Unit, task: Task, new: Revision, *, in_review: bool = False) -> None:
    changed = new.changed or []
    # With nothing to change, a member still takes the place of an author who has left.
    if not changed and not (is_revoked(unit, task) and new.author != task.author):
        return
    revision = revision_after(task.revision) if changed else task.revision
    updated = e.Updated(**_fields(unit, new), revision=revision, changed=changed)
    with unit.because(unit.emit(task.stream, updated, task.owner, new.definition.get("tags"))):
        if program := sorted(PROGRAM.intersection(changed)):
            if mode_of(task.revision) == "offline":
                why = f"{' and '.join(program)} changed"
                live = revision_after(task.revision, "live")
                record(unit, task, e.ModeChanged(revision=live, reason=why))
            if task.submissions_left and not in_review:
                record(unit, task, e.ReviewEnded(status="closed"))
        _follow(unit, task, changed)


def _follow(unit: Unit, task: Task, changed: list[str]) -> None:
    """Bring the armed instance in step with the definition."""
    before, armed = arming.overrides_of(unit, task), task.armed
    overrides = {name: value for name, value in before.items() if name not in changed}
    if not TIMING.intersection(changed):
        if armed and overrides != before:
            arming.rearm(unit, task, armed.due, armed.slot, overrides)
        return
    timing = arming.series_of(unit, task)
    due = _next_due(unit, task, timing, changed) if timing else None
    if timing and due is None:
        arming.disarm(unit, task, "the series has no occurrence left")
    elif armed:
        arming.rearm(unit, task, due, None, overrides)
    else:
        arming.arm(unit, task, due)


def _next_due(unit: Unit, task: Task, timing: series.Series, changed: list[str]) -> int | None:
    """A new pattern makes up for no slot of the past, and repeats none that has run."""
    if timing.patterns:
        grace = times.span(limits.MISSED_AFTER_S) if "schedule" in changed else 0
        return timing.next_after(max(unit.now - grace, task.last_slot), task.started)
    if "schedule" in changed or (task.armed and not task.started):
        return timing.start
    return task.armed.due if task.armed else None


def summary(unit: Unit, task: Task, change: str) -> Reply:
    name = defined(unit, task).definition.get("entrypoint", "")
    is_handler = name and not functions.is_function(name)
    return {
        "task_id": task.id,
        "status": task.status,
        "change": change,
        "next_due_at": times.rfc3339(task.armed.due if task.armed else None),
        "handler_known": unit.handler(name) is not None if is_handler else None,
    }
