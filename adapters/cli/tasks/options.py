"""The options that several commands on tasks share."""

from typing import Annotated, Any

import typer


def option(metavar: str, help: str) -> Any:
    return typer.Option(metavar=metavar, help=help)


TaskId = Annotated[str, typer.Argument(metavar="TASK_ID", help="As `task list` shows it.")]
MaybeTaskId = Annotated[
    str | None, typer.Argument(metavar="[TASK_ID]", help="As `task list` shows it.")
]
StartAt = Annotated[str | None, option("TIME", "The first time, as 2026-03-31T09:00.")]
Timezone = Annotated[str | None, option("ZONE", "Such as Europe/Berlin. The default is UTC.")]
Frequency = Annotated[
    str | None, option("NAME", "minutely, hourly, daily, weekly, monthly or yearly.")
]
Interval = Annotated[int | None, option("N", "Every Nth period.")]
Weekdays = Annotated[str | None, option("DAYS", "For weekly, as MO,WE,FR.")]
TimeOfDay = Annotated[str | None, option("HH:MM", "For daily and longer.")]
Cron = Annotated[str | None, option("TEXT", "Five fields, in place of --frequency.")]
Count = Annotated[int | None, option("N", "End after so many scheduled runs.")]
Until = Annotated[str | None, option("TIME", "End after this time or day.")]
Entrypoint = Annotated[str | None, option("NAME", "A handler or a stored function.")]
EntryNode = Annotated[str | None, option("TOOL", "For an agentic task.")]
Medium = Annotated[str | None, option("NAME", "Fire on messages, such as email.")]
FromContacts = Annotated[list[str] | None, option("ID", "Only theirs. Repeatable.")]
OmitContacts = Annotated[list[str] | None, option("ID", "Not theirs. Repeatable.")]
Judge = Annotated[str | None, option("HANDLER", "Or none, to run at once.")]
Priority = Annotated[str | None, option("NAME", "low, normal, high or urgent.")]
Deadline = Annotated[str | None, option("TIME", "It is overdue after this.")]
Missed = Annotated[str | None, option("NAME", "once, skip or all.")]
Overlap = Annotated[str | None, option("NAME", "allow or skip.")]
ResponsePolicy = Annotated[str | None, option("TEXT", "How to treat contacts.")]


def given(**fields: Any) -> dict[str, Any] | None:
    return {name: value for name, value in fields.items() if value is not None} or None


def pattern(weekdays: str | None, **fields: Any) -> dict[str, Any] | None:
    return given(weekdays=weekdays and weekdays.replace(",", " ").split(), **fields)
