"""The tools with which a model reads, changes and runs tasks, through `ctx.tasks`."""

from collections.abc import Awaitable, Callable
from typing import Any, get_args

from pydantic import BaseModel

from tasktrail.adapters.agent import schemas as s
from tasktrail.adapters.agent.built_in import Arguments, BuiltIn
from tasktrail.adapters.worker.tools.tool_context import ToolContext
from tasktrail.domain.tasks import definition, events, patterns, run
from tasktrail.domain.trees import agent
from tasktrail.domain.wire.messages import Page

_LISTED = 20
_TIME = s.of("string", "As 2027-03-31T09:00, in the task's timezone")
_PATTERN = s.fields(
    frequency=s.one_of(*get_args(patterns.Frequency)),
    interval=s.of("integer"),
    weekdays=s.list_of(s.one_of(*patterns.WEEKDAYS), "Only with weekly"),
    time_of_day=s.of("string", "As 09:00"),
    cron=s.of("string", "Five fields, in place of the four above"),
    count=s.of("integer"),
    until=_TIME,
)
_TASK = {
    "name": s.TEXT,
    "description": s.of(
        "string", "The whole instruction. A run knows nothing of this conversation."
    ),
    "schedule": s.fields("start_at", start_at=_TIME),
    "timezone": s.of("string", "Such as Europe/Berlin. The default is UTC."),
    "repeat": s.list_of(_PATTERN),
    "trigger": s.fields(
        "medium",
        medium=s.of("string", "Such as email, sms_message or phone_call"),
        from_contact_ids=s.list_of(s.TEXT),
        omit_contact_ids=s.list_of(s.TEXT),
    ),
    "priority": s.one_of(*get_args(definition.Priority)),
    "deadline": _TIME,
    "response_policy": s.of("string", "How the run is to treat people"),
    "missed": s.one_of(*get_args(definition.Missed)),
    "overlap": s.one_of(*get_args(definition.Overlap)),
}
_CONDITION = s.fields(
    "field", field=s.TEXT, op=s.one_of("eq", "ne", "lt", "le", "gt", "ge", "in"), value={}
)
_FILTERS = {
    "task_id": s.TEXT,
    "where": s.list_of(_CONDITION, "Such as next_due_at lt a time. An error lists the fields."),
    "any_of": s.list_of(s.list_of(_CONDITION), "Alternatives. All of one of them must hold."),
}
_PAGED = {**_FILTERS, "cursor": s.of("string", "The `next` of the last result")}
_NEW_TASK = s.fields(
    "name", "description", **_TASK, destination=s.of("string", "team:<id>, to share it")
)
_INSTANCE = {
    "start_at": _TIME,
    **{name: _TASK[name] for name in ("name", "description", "priority", "response_policy")},
}
_ONE_TASK = s.fields("task_id", task_id=s.TEXT)


def _plain(item: BaseModel) -> Any:
    return item.model_dump(mode="json", exclude_none=True)


def _listed(page: Page[Any]) -> Arguments:
    return {"items": list(map(_plain, page.items)), "next": page.next}


async def _filter(ctx: ToolContext, arguments: Arguments) -> Any:
    return _listed(await ctx.tasks.list(**arguments, newest_first=True, limit=_LISTED))


async def _runs(ctx: ToolContext, arguments: Arguments) -> Any:
    return _listed(await ctx.tasks.runs(**arguments, newest_first=True, limit=_LISTED))


async def _search(ctx: ToolContext, arguments: Arguments) -> Any:
    return _listed(await ctx.tasks.search(arguments["text"]))


async def _aggregate(ctx: ToolContext, arguments: Arguments) -> Any:
    return list(map(_plain, await ctx.tasks.aggregate(**arguments)))


async def _contacts(ctx: ToolContext, arguments: Arguments) -> Any:
    return _listed(await ctx.tasks.contacts(arguments["text"], limit=_LISTED))


def _with_judge(arguments: Arguments) -> Arguments:
    trigger = arguments.get("trigger")
    return arguments | {"trigger": trigger | {"judge": agent.JUDGE}} if trigger else arguments


async def _create(ctx: ToolContext, arguments: Arguments) -> Any:
    return await ctx.tasks.command("create", "task.create", **_with_judge(arguments))


async def _create_many(ctx: ToolContext, arguments: Arguments) -> Any:
    tasks = list(map(_with_judge, arguments["tasks"]))
    return await ctx.tasks.command("create", "task.create_many", tasks=tasks)


async def _update(ctx: ToolContext, arguments: Arguments) -> Any:
    cleared, paused = arguments.pop("clear", ()), arguments.pop("paused", None)
    if "trigger" in arguments:
        # A task that has a trigger keeps its judge.
        before = (await ctx.tasks.get(arguments["task_id"])).trigger
        judge = await ctx.step("judge", lambda step: before.get("judge") if before else agent.JUDGE)
        arguments["trigger"]["judge"] = judge
    saved = await ctx.tasks.command("update", "task.update", **dict.fromkeys(cleared) | arguments)
    if paused is not None:
        name = "task.pause" if paused else "task.resume"
        await ctx.tasks.command("pause", name, task_id=arguments["task_id"])
    return saved


async def _update_instance(ctx: ToolContext, arguments: Arguments) -> Any:
    changes = dict.fromkeys(arguments.pop("clear", ())) | arguments
    return await ctx.tasks.command("update", "task.update_instance", **changes)


async def _steer(ctx: ToolContext, arguments: Arguments) -> Any:
    return await ctx.tasks.command("steer", f"run.{arguments.pop('action')}", **arguments)


def _command(name: str) -> Callable[[ToolContext, Arguments], Awaitable[Any]]:
    return lambda ctx, arguments: ctx.tasks.command(name, name, **arguments)


READING = {
    "filterTasks": BuiltIn(
        "List tasks, newest first. `text` is part of a name or description.",
        s.fields(**_PAGED, text=s.TEXT, status=s.one_of(*get_args(events.Status)), overdue=s.FLAG),
        _filter,
    ),
    "searchTasks": BuiltIn(
        "Find tasks by meaning. If search is off, use filterTasks.",
        s.fields("text", text=s.TEXT),
        _search,
    ),
    "filterRuns": BuiltIn(
        "List the runs of tasks, newest first, with their results.",
        s.fields(**_PAGED, state=s.one_of(*get_args(run.State))),
        _runs,
    ),
    "aggregateTasks": BuiltIn(
        "Count tasks or runs, or take the sum, mean, min or max of a field, in groups if asked.",
        s.fields(
            "of",
            of=s.one_of("task", "run"),
            metric=s.one_of("count", "sum", "mean", "min", "max"),
            field=s.TEXT,
            group_by=s.list_of(s.TEXT),
            **_FILTERS,
        ),
        _aggregate,
    ),
    "findContacts": BuiltIn(
        "Look people up by part of a name or address.", s.fields("text", text=s.TEXT), _contacts
    ),
}
CHANGING = {
    "createTask": BuiltIn(
        "Create a task that runs at a time, repeatedly, on a message (a trigger), or on request.",
        _NEW_TASK,
        _create,
    ),
    "createTasks": BuiltIn(
        "Create several tasks, all or none.",
        s.fields("tasks", tasks=s.list_of(_NEW_TASK)),
        _create_many,
    ),
    "updateTask": BuiltIn(
        "Change a task. Fields that are left out stay, and those listed in `clear` are removed.",
        s.fields(
            "task_id", task_id=s.TEXT, **_TASK, paused=s.FLAG, clear=s.list_of(s.one_of(*_TASK))
        ),
        _update,
    ),
    "updateInstance": BuiltIn(
        "Move or change only the next run of a task, or skip it with the status cancelled. "
        "filterTasks gives its instance_id. `clear` undoes such changes.",
        s.fields(
            *("task_id", "instance_id"),
            task_id=s.TEXT,
            instance_id=s.of("integer"),
            status=s.one_of("cancelled"),
            **_INSTANCE,
            clear=s.list_of(s.one_of(*_INSTANCE)),
        ),
        _update_instance,
    ),
    "cancelTask": BuiltIn(
        "Make a task fire no more. With stop_active, its running runs are stopped too.",
        s.fields("task_id", task_id=s.TEXT, stop_active=s.FLAG),
        _command("task.cancel"),
    ),
    "deleteTask": BuiltIn("Remove a task that is not running.", _ONE_TASK, _command("task.delete")),
}
RUNNING = {
    "executeTask": BuiltIn(
        "Start a run of a task now. It goes on by itself, and filterRuns shows how it has ended.",
        _ONE_TASK,
        _command("task.execute"),
    ),
    "steerRun": BuiltIn(
        "Pause, resume or stop a run, or give it a `message` with interject.",
        s.fields(
            *("run_key", "action"),
            run_key=s.TEXT,
            action=s.one_of("pause", "resume", "interject", "stop"),
            message=s.of("string", "Only with interject"),
        ),
        _steer,
    ),
}
TOOLS = READING | CHANGING | RUNNING
