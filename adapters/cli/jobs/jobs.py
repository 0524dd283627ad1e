"""`tasktrail job …`"""

import base64
from typing import Annotated, Any, get_args

import orjson
import typer

from tasktrail.adapters.cli import output
from tasktrail.adapters.cli.input import options as o
from tasktrail.adapters.cli.input import parsing
from tasktrail.adapters.cli.jobs import display
from tasktrail.adapters.cli.jobs.bulk import or_by_filters
from tasktrail.adapters.cli.jobs.delays import explain
from tasktrail.adapters.cli.target import Target, with_target
from tasktrail.adapters.sdk.client import Client
from tasktrail.domain.jobs.events import LIVE, Status
from tasktrail.domain.wire.errors import TasktrailError

app = typer.Typer(help="List, show and act on jobs.", no_args_is_help=True)

_STATUSES = f"One of {', '.join(get_args(Status))}."


@app.command()
@with_target
def spawn(
    target: Target,
    handler: o.Handler,
    input: o.Input = None,
    key: o.Key = None,
    tag: o.TagList = None,
    priority: Annotated[int, typer.Option(metavar="N", help="Higher goes first.")] = 0,
    delay: Annotated[
        float | None, typer.Option(metavar="SECONDS", help="Start no sooner than this from now.")
    ] = None,
    start_at: Annotated[
        str | None, typer.Option(metavar="TIME", help="Or from then on: 2027-03-31T09:00:00Z.")
    ] = None,
    debounce_key: Annotated[
        str | None, typer.Option(metavar="TEXT", help="Merge into a like job that is delayed.")
    ] = None,
    max_delay: Annotated[
        float | None, typer.Option(metavar="SECONDS", help="How long merges may put it off.")
    ] = None,
    as_json: o.AsJson = False,
) -> None:
    """Start a job and print its id. `tasktrail send job.spawn` takes every field."""
    value, tags = parsing.read_json(input), parsing.read_tags(tag)
    job = target.run(
        lambda client: client.jobs.spawn(
            handler,
            key=key,
            input=value,
            tags=tags,
            priority=priority,
            delay_s=delay,
            start_at=start_at,
            debounce_key=debounce_key,
            max_delay_s=max_delay,
        )
    )
    if as_json:
        output.print_json(job.model_dump())
        return
    output.print_line(job.job_id)
    if not job.handler_known:
        output.print_notice(f"No worker has ever offered {handler!r}, so the job stays queued.")


@app.command("list")
@with_target
def list_jobs(
    target: Target,
    status: Annotated[str | None, typer.Option(metavar="NAME", help=_STATUSES)] = None,
    handler: o.OfHandler = None,
    parent: o.OfParent = None,
    tag: o.TagList = None,
    waiting_for: o.WaitingFor = None,
    limit: o.Limit = 50,
    cursor: o.Cursor = None,
    as_json: o.AsJson = False,
) -> None:
    """List jobs, newest first."""
    filters = {
        "status": status and status.lower(),
        "handler": handler,
        "parent_id": parent,
        "tags": parsing.read_tags(tag),
        "waiting_for": waiting_for,
    }
    page = target.page("job.list", limit, newest_first=True, cursor=cursor, **filters)
    output.print_page(page, as_json, display.print_jobs)


@app.command()
@with_target
def show(target: Target, job_id: o.JobId, as_json: o.AsJson = False) -> None:
    """Show a job, and what it is waiting for."""

    async def look(client: Client) -> dict[str, Any]:
        if as_json:
            job = (await client.jobs.get(job_id)).model_dump(mode="json")
        else:
            # People get the size of a large value, so it is not fetched.
            job = await client.query("job.get", job_id=job_id)
        return job | await explain(client, job, server_runs=not target.db)

    (output.print_json if as_json else display.print_job)(target.run(look))


@app.command()
@with_target
def arguments(target: Target, job_id: o.JobId, as_json: o.AsJson = False) -> None:
    """Print all the arguments of a call that waits for approval, as JSON."""

    async def read(client: Client) -> Any:
        text, number, parts = bytearray(), 0, 1
        while number < parts:
            part = await client.query("approval.arguments", job_id=job_id, part=number)
            text += base64.b64decode(part["data"])
            number, parts = number + 1, part["parts"]
        return orjson.loads(text)

    output.print_json(target.run(read))


@app.command()
@with_target
def steps(
    target: Target,
    job_id: o.JobId,
    limit: o.Limit = 1000,
    cursor: o.Cursor = None,
    as_json: o.AsJson = False,
) -> None:
    """List a job's steps."""
    page = target.page("job.steps", limit, job_id=job_id, cursor=cursor)
    output.print_page(page, as_json, display.print_steps)


@app.command()
@with_target
def wait(
    target: Target,
    job_id: o.JobId,
    timeout: Annotated[
        float | None, typer.Option(min=0, metavar="SECONDS", help="The default is for ever.")
    ] = None,
    as_json: o.AsJson = False,
) -> None:
    """Wait for a job to end, and show it. Exits with 1 unless it succeeded."""

    async def follow(client: Client) -> dict[str, Any]:
        job = (await client.jobs.wait(job_id, timeout=timeout)).model_dump(mode="json")
        return job if as_json else job | await explain(client, job, server_runs=not target.db)

    job = target.run(follow)
    (output.print_json if as_json else display.print_job)(job)
    if job["status"] in LIVE:
        output.print_notice(f"The job has not ended within {timeout:g} s.")
    raise typer.Exit(job["status"] != "succeeded")


@app.command()
@with_target
@or_by_filters("cancel")
def cancel(target: Target, job_id: o.JobId, as_json: o.AsJson = False) -> None:
    """Cancel a job and all that it spawned. Exits with 1 if it had already ended otherwise."""
    result = target.run(lambda client: client.jobs.cancel(job_id))
    if as_json:
        output.print_json(result.model_dump())
    else:
        late = "" if result.status == "cancelled" else f"The job had already {result.status}. "
        output.print_line(f"{late}Jobs cancelled: {result.cancelled_count}")
    raise typer.Exit(result.status != "cancelled")


@app.command()
@with_target
@or_by_filters("retry")
def retry(
    target: Target,
    job_id: o.JobId,
    from_step: Annotated[
        str | None, typer.Option(metavar="KEY", help="Run this step and all later ones again.")
    ] = None,
    as_json: o.AsJson = False,
) -> None:
    """Start a new job from a failed or cancelled one, keeping what is done, and print its id."""
    job = target.run(lambda client: client.jobs.retry(job_id, from_step=from_step))
    output.print_result(job.model_dump(), as_json, job.job_id)


def _send_and_print(
    target: Target, as_json: bool, name: str, done: str, fields: dict[str, Any]
) -> None:
    result = target.run(lambda client: client.command(name, **fields))
    output.print_result(result, as_json, done)


@app.command()
@with_target
def signal(
    target: Target,
    job_id: o.JobId,
    name: Annotated[str, typer.Argument(metavar="NAME", help="The signal's name.")],
    payload: Annotated[
        str | None, typer.Argument(metavar="JSON", help="JSON, @file, or - for standard input.")
    ] = None,
    wait_key: Annotated[
        str | None,
        typer.Option("--wait", metavar="KEY", help="Answer this wait, or fail if it is not open."),
    ] = None,
    as_json: o.AsJson = False,
) -> None:
    """Send a job a signal, such as an approval."""
    fields = {
        "job_id": job_id,
        "name": name,
        "payload": parsing.read_json(payload),
        "wait_key": wait_key,
    }
    _send_and_print(target, as_json, "job.signal", "Sent.", fields)


@app.command()
@with_target
@or_by_filters("pause")
def pause(target: Target, job_id: o.JobId, as_json: o.AsJson = False) -> None:
    """Hold a job at its next step."""
    _send_and_print(target, as_json, "job.pause", "Paused.", {"job_id": job_id})


@app.command()
@with_target
@or_by_filters("resume")
def resume(target: Target, job_id: o.JobId, as_json: o.AsJson = False) -> None:
    """Let a paused job go on."""
    _send_and_print(target, as_json, "job.resume", "Resumed.", {"job_id": job_id})


@app.command()
@with_target
def handlers(target: Target, as_json: o.AsJson = False) -> None:
    """List the handlers that workers have registered, and the live jobs of each version."""
    page = target.page("handler.list")
    output.print_page(page, as_json, display.print_handlers)
    if not as_json and any(one["stranded_jobs"] for one in page["items"]):
        output.print_notice(
            "Stranded jobs stay with a version that no worker offers. Start such a worker, or use "
            "`tasktrail job move --handler NAME --from VERSION --to VERSION`."
        )


@app.command()
@with_target
def move(
    target: Target,
    to_version: Annotated[
        str, typer.Option("--to", metavar="VERSION", help="The version that takes them over.")
    ],
    job_ids: Annotated[
        list[str] | None, typer.Argument(metavar="[JOB_ID]...", help="The jobs to move.")
    ] = None,
    handler: Annotated[
        str | None, typer.Option(metavar="NAME", help="With --from, in place of ids.")
    ] = None,
    from_version: Annotated[
        str | None, typer.Option("--from", metavar="VERSION", help="All of its live jobs.")
    ] = None,
    as_json: o.AsJson = False,
) -> None:
    """Give live jobs to another version of their handler. A running job goes at its next claim."""
    given = (bool(job_ids), handler is not None, from_version is not None)
    if given not in ((True, False, False), (False, True, True)):
        raise TasktrailError("invalid", "name the jobs by their ids, or with --handler and --from")
    count = target.run(
        lambda client: client.jobs.move(
            job_ids or None, to_version=to_version, handler=handler, version=from_version
        )
    )
    output.print_result({"moved_count": count}, as_json, f"Jobs moved: {count}")


@app.command()
@with_target
def rollback(
    target: Target,
    handler: o.Handler,
    version: Annotated[str, typer.Argument(metavar="VERSION", help="One that is registered.")],
    as_json: o.AsJson = False,
) -> None:
    """Make an earlier version of a handler judge new spawns. No live job is moved."""
    done = f"Version {version} of {handler} judges new spawns."
    _send_and_print(
        target, as_json, "handler.rollback", done, {"name": handler, "version": version}
    )
