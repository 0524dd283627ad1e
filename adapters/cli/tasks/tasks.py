"""`tasktrail task …`"""

from collections.abc import Iterable
from typing import Annotated, Any

import typer

from tasktrail.adapters.cli import output
from tasktrail.adapters.cli.input import options as o
from tasktrail.adapters.cli.input import parsing
from tasktrail.adapters.cli.listing import Listing
from tasktrail.adapters.cli.target import Target, with_target
from tasktrail.adapters.cli.tasks import display
from tasktrail.adapters.cli.tasks import options as t
from tasktrail.adapters.sdk.client import Client
from tasktrail.domain.trees import agent
from tasktrail.domain.wire.errors import TasktrailError

app = typer.Typer(help="Schedule, run and follow tasks.", no_args_is_help=True)

_RUNS_SHOWN = 10


def _warn_of_unknown_handlers(
    tasks: Iterable[dict[str, Any]], saved: Iterable[dict[str, Any]]
) -> None:
    for task, one in zip(tasks, saved, strict=True):
        if one["handler_known"] is False:
            wanted = task.get("entrypoint") or task.get("entry_node") or agent.ENTRY_NODE
            output.print_notice(
                f"No worker has ever offered {wanted!r}, which {task['name']!r} runs."
            )


@app.command()
@with_target
def create(
    target: Target,
    name: Annotated[str, typer.Argument(metavar="NAME", help="A short title.")],
    description: Annotated[
        str, typer.Argument(metavar="DESCRIPTION", help="Without --entrypoint, the instruction.")
    ],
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
    key: Annotated[str | None, t.option("TEXT", "The same request gives the same task.")] = None,
    tag: o.TagList = None,
    destination: o.Destination = None,
    as_json: o.AsJson = False,
) -> None:
    """Create a task, and print its id. With neither a time nor a medium, it runs on request."""
    fields: dict[str, Any] = {"name": name, "description": description, "key": key}
    fields |= {
        "entrypoint": entrypoint,
        "input": parsing.read_json(input),
        "entry_node": entry_node,
    }
    fields |= {"priority": priority, "deadline": deadline, "missed": missed, "overlap": overlap}
    fields |= {"response_policy": response_policy, "tags": parsing.read_tags(tag)}
    fields |= {"schedule": t.given(start_at=start_at), "timezone": timezone}
    recurrence = {"frequency": frequency, "interval": interval, "time_of_day": time_of_day}
    fields["repeat"] = t.pattern(weekdays, **recurrence, cron=cron, count=count, until=until)
    fields["trigger"] = t.given(
        medium=medium, from_contact_ids=from_contact, omit_contact_ids=omit_contact, judge=judge
    )
    saved = target.run(
        lambda client: client.command("task.create", **fields, destination=destination)
    )
    output.print_result(saved, as_json, saved["task_id"])
    _warn_of_unknown_handlers([fields], [saved])


@app.command()
@with_target
def apply(
    target: Target,
    file: Annotated[str, typer.Argument(metavar="FILE", help=".yaml, .json, or - for JSON input.")],
    as_json: o.AsJson = False,
) -> None:
    """Create or update the tasks in a file, all or none. Tasks that it leaves out stay."""
    # The YAML parser is slow to import, and no other command on tasks needs it.
    from tasktrail.adapters.cli.input import documents

    tasks = documents.read(file)
    if isinstance(tasks, dict):
        if "tasks" in tasks and (others := tasks.keys() - {"tasks"}):
            raise TasktrailError("invalid", f"{file}: unknown field {min(map(str, others))!r}")
        tasks = tasks.get("tasks", [tasks])
    if not isinstance(tasks, list):
        raise TasktrailError("invalid", f"{file} must hold a task, or a list of tasks", "tasks")
    saved = target.run(lambda client: client.command("task.apply", tasks=tasks))
    names = [task["name"] for task in tasks]
    if as_json:
        output.print_json(saved)
    else:
        display.print_saved(names, saved["tasks"])
    _warn_of_unknown_handlers(tasks, saved["tasks"])


@app.command("list")
@with_target
def list_tasks(
    target: Target,
    status: Annotated[str | None, t.option("NAME", "Such as scheduled or triggerable.")] = None,
    text: Annotated[str | None, t.option("TEXT", "Part of the name or description.")] = None,
    overdue: Annotated[bool, typer.Option("--overdue", help="Past their deadline.")] = False,
    tag: o.TagList = None,
    limit: o.Limit = 50,
    cursor: o.Cursor = None,
    as_json: o.AsJson = False,
) -> None:
    """List tasks, newest first."""
    fields: dict[str, Any] = {"status": status, "text": text, "overdue": overdue or None}
    fields |= {"tags": parsing.read_tags(tag), "newest_first": True, "cursor": cursor}
    page = target.page("task.list", limit, **fields)
    output.print_page(page, as_json, display.print_tasks)


@app.command()
@with_target
def show(target: Target, task_id: t.TaskId, as_json: o.AsJson = False) -> None:
    """Show a task, and its latest runs."""

    async def look(client: Client) -> None:
        task = await client._connection.fill_in(await client.query("task.get", task_id=task_id))
        if as_json:
            output.print_json(task)
            return
        display.print_task(task)
        latest = Listing(client, "run.list", _RUNS_SHOWN, task_id=task_id, newest_first=True)
        if runs := (await latest.page())["items"]:
            print()
            display.print_runs(runs)

    target.run(look)


@app.command()
@with_target
def preview(
    target: Target,
    task_id: t.MaybeTaskId = None,
    start_at: t.StartAt = None,
    timezone: t.Timezone = None,
    frequency: t.Frequency = None,
    interval: t.Interval = None,
    weekdays: t.Weekdays = None,
    time_of_day: t.TimeOfDay = None,
    cron: t.Cron = None,
    count: t.Count = None,
    until: t.Until = None,
    after: Annotated[str | None, t.option("TIME", "The default is now.")] = None,
    limit: o.Limit = 10,
    as_json: o.AsJson = False,
) -> None:
    """Print the next times of a task, or of a pattern."""
    recurrence = {"frequency": frequency, "interval": interval, "time_of_day": time_of_day}
    fields: dict[str, Any] = {"task_id": task_id, "start_at": start_at, "timezone": timezone}
    fields["repeat"] = t.pattern(weekdays, **recurrence, cron=cron, count=count, until=until)
    page = target.run(
        lambda client: client.query("task.preview", **fields, after=after, limit=limit)
    )
    output.print_page(page, as_json, lambda times: print("\n".join(times) or "No time is left."))


@app.command()
@with_target
def execute(
    target: Target,
    task_id: t.TaskId,
    wait: Annotated[bool, typer.Option("--wait", help="Wait, and print its result.")] = False,
    as_json: o.AsJson = False,
) -> None:
    """Start a run now, and print its key. A repeating task keeps its next slot."""
    if wait and target.db:
        raise TasktrailError("invalid", "--wait needs a running server; use --nats instead of --db")

    async def start(client: Client) -> bool:
        started = await client.command("task.execute", task_id=task_id)
        if not wait:
            output.print_result(started, as_json, started["run_key"])
            return True
        handle = client.tasks.run(started["run_key"])
        output.print_notice(f"run {handle.run_key}")
        ended = await handle.wait()
        if as_json or not ended.error:
            output.print_json(ended.model_dump(mode="json") if as_json else await handle.result())
        else:
            output.print_notice(f"The run has ended as {ended.state}: {ended.error.message}")
        return not ended.error

    raise typer.Exit(0 if target.run(start) else 1)


@app.command()
@with_target
def runs(
    target: Target,
    task_id: t.MaybeTaskId = None,
    state: Annotated[
        str | None, t.option("NAME", "running, completed, failed or cancelled.")
    ] = None,
    tag: o.TagList = None,
    limit: o.Limit = 50,
    cursor: o.Cursor = None,
    as_json: o.AsJson = False,
) -> None:
    """List the runs of one task or of all, newest first."""
    fields: dict[str, Any] = {"task_id": task_id, "state": state, "tags": parsing.read_tags(tag)}
    fields |= {"newest_first": True, "cursor": cursor}
    page = target.page("run.list", limit, **fields)
    output.print_page(page, as_json, display.print_runs)


@app.command()
@with_target
def pause(target: Target, task_id: t.TaskId, as_json: o.AsJson = False) -> None:
    """Stop new firings. Active runs go on."""
    target.run(lambda client: client.tasks.pause(task_id))
    output.print_result({}, as_json, "Paused.")


@app.command()
@with_target
def resume(target: Target, task_id: t.TaskId, as_json: o.AsJson = False) -> None:
    """Let a paused task fire again."""
    target.run(lambda client: client.tasks.resume(task_id))
    output.print_result({}, as_json, "Resumed.")


@app.command()
@with_target
def cancel(
    target: Target,
    task_id: t.TaskId,
    stop_active: Annotated[bool, typer.Option("--stop-active", help="Stop its runs too.")] = False,
    as_json: o.AsJson = False,
) -> None:
    """Disarm a task. Its active runs go on, unless --stop-active is given."""
    done = target.run(lambda client: client.tasks.cancel(task_id, stop_active=stop_active))
    text = f"The task is {done.status}. Runs stopped: {done.stopped_count}"
    output.print_result(done.model_dump(), as_json, text)
