"""`tasktrail task edit` and `tasktrail task delete`."""

from typing import Annotated, Any

from tasktrail.adapters.cli import output
from tasktrail.adapters.cli.input import options as o
from tasktrail.adapters.cli.input import parsing
from tasktrail.adapters.cli.target import Target, with_target
from tasktrail.adapters.cli.tasks import options as t
from tasktrail.adapters.client.tasks.options import TaskChanges
from tasktrail.domain.wire.errors import TasktrailError, shorten

_CLEARABLE = sorted(TaskChanges.__annotations__.keys() - {"name", "description"})


@with_target
def edit(
    target: Target,
    task_id: t.TaskId,
    name: Annotated[str | None, t.option("TEXT", "A short title.")] = None,
    description: Annotated[str | None, t.option("TEXT", "Or the instruction.")] = None,
    entrypoint: t.Entrypoint = None,
    input: o.Input = None,
    entry_node: t.EntryNode = None,
    start_at: t.StartAt = None,
    timezone: t.Timezone = None,
    frequency: t.Frequency = None,
    interval: t.Interval = None,
    weekdays: t.Weekdays = None,
    time_of_day: t.TimeOfDay = None,
    cron: t.Cron = None,
    count: t.Count = None,
    until: t.Until = None,
    medium: t.Medium = None,
    from_contact: t.FromContacts = None,
    omit_contact: t.OmitContacts = None,
    judge: t.Judge = None,
    priority: t.Priority = None,
    deadline: t.Deadline = None,
    missed: t.Missed = None,
    overlap: t.Overlap = None,
    response_policy: t.ResponsePolicy = None,
    tag: o.TagList = None,
    clear: Annotated[
        list[str] | None, t.option("FIELD", "Such as deadline, repeat or trigger. Repeatable.")
    ] = None,
    as_json: o.AsJson = False,
) -> None:
    """Change a task. What you leave out stays as it is.

    The pattern, the trigger and the tags are each replaced whole, so give all of their options.
    """
    recurrence = {"frequency": frequency, "interval": interval, "time_of_day": time_of_day}
    given = t.given(
        name=name,
        description=description,
        entrypoint=entrypoint,
        entry_node=entry_node,
        schedule=t.given(start_at=start_at),
        timezone=timezone,
        repeat=t.pattern(weekdays, **recurrence, cron=cron, count=count, until=until),
        trigger=t.given(
            medium=medium, from_contact_ids=from_contact, omit_contact_ids=omit_contact, judge=judge
        ),
        priority=priority,
        deadline=deadline,
        missed=missed,
        overlap=overlap,
        response_policy=response_policy,
        tags=parsing.read_tags(tag),
    )
    changes = given or {}
    if input is not None:
        changes["input"] = parsing.read_json(input)
    changes |= _cleared(clear or [], changes)

    saved = target.run(lambda client: client.command("task.update", task_id=task_id, **changes))
    output.print_result(saved, as_json, f"The task is {saved['change']}.")
    if saved["handler_known"] is False:
        output.print_notice("No worker has ever offered what the task runs.")


def _cleared(names: list[str], changes: dict[str, Any]) -> dict[str, None]:
    fields = [name.replace("-", "_") for name in names]
    for field in fields:
        if field not in _CLEARABLE:
            message = f"--clear {shorten(field)!r} must be one of {', '.join(_CLEARABLE)}"
            raise TasktrailError("invalid", message, "clear")
        if field in changes:
            raise TasktrailError("invalid", f"{field} is both set and cleared", "clear")
    return dict.fromkeys(fields)


@with_target
def delete(target: Target, task_id: t.TaskId, as_json: o.AsJson = False) -> None:
    """Remove a task that has no active run. Its runs and its history stay."""
    target.run(lambda client: client.tasks.delete(task_id))
    output.print_result({}, as_json, "Deleted.")
