"""`tasktrail audit log | why | show | head`: reading history."""

import asyncio
from typing import Annotated, Any

import typer

from tasktrail.adapters.cli import job_display, output
from tasktrail.adapters.cli import options as o
from tasktrail.adapters.cli.target import Listing, Target, with_target
from tasktrail.adapters.sdk.client import Client
from tasktrail.domain.times import rfc3339

app = typer.Typer(help="Ask what happened and why, and prove it.", no_args_is_help=True)

When = Annotated[str | None, typer.Option(metavar="TIME", help="A date or an RFC 3339 time.")]

_FOLLOW_PAUSE_S = 0.5
_LEFT_OUT = {"fingerprint", "spawned_by", "handler_known", "root_id", "ran_us", "asked", "marks"}


def _is_position(text: str) -> bool:
    # A job's id has 32 characters, and may happen to be all digits.
    return text.isascii() and text.isdigit() and len(text) < 19


def _line(event: dict[str, Any]) -> str:
    body = event["body"]
    if body is None:
        details = f"({event['body_bytes']:,} bytes)"
    else:
        if "error" in body and isinstance(body["error"], dict):
            body = body | {"error": body["error"]["message"]}
        if "until" in body:
            body = body | {"until": rfc3339(body["until"])}
        shown = ((name, value) for name, value in body.items() if name not in _LEFT_OUT)
        details = " ".join(f"{name}={output.brief(value, 48)}" for name, value in shown)
    when, subject = output.moment(event["at"]), event["stream"].removeprefix("job/")
    columns = (
        f"{event['position']:>7}",
        when,
        f"{event['type']:<20}",
        subject,
        f"by {event['by']}",
    )
    return "  ".join([*columns, details]).rstrip()


async def _print_events(listing: Listing, as_json: bool) -> None:
    """As they come, since a log may be larger than memory."""
    if not as_json:
        async for event in listing:
            output.say(_line(event))
        return
    separator = "\n"
    print('{"items": [', end="")
    async for event in listing:
        print(separator + output.as_json(event), end="")
        separator = ",\n"
    print(f'\n], "next": {output.as_json(listing.next)}}}')


@app.command()
@with_target
def log(
    target: Target,
    job: Annotated[str | None, typer.Option(metavar="JOB_ID", help="With what it spawned.")] = None,
    tag: o.TagList = None,
    by: Annotated[str | None, typer.Option(metavar="PRINCIPAL")] = None,
    type: Annotated[str | None, typer.Option(help="An event's name, such as job.failed.")] = None,
    since: When = None,
    until: When = None,
    after: Annotated[int, typer.Option(min=0, metavar="POSITION")] = 0,
    bookkeeping: Annotated[
        bool, typer.Option("--bookkeeping", help="Seals and receipts too.")
    ] = False,
    follow: Annotated[bool, typer.Option("--follow", help="Keep printing new events.")] = False,
    limit: o.Limit = None,
    as_json: o.AsJson = False,
) -> None:
    """List events in order. With --follow, --json prints one event a line."""
    filters = {"job_id": job, "tags": o.read_tags(tag), "by": by, "type": type}
    filters |= {"since": since, "until": until}

    async def read(client: Client) -> None:
        start = after
        while True:
            listing = Listing(
                client, "audit.log", limit, after=start, bookkeeping=bookkeeping, **filters
            )
            if not follow:
                return await _print_events(listing, as_json)
            async for event in listing:
                output.say(output.as_json(event) if as_json else _line(event))
                start = event["position"]
            if listing.next is None:
                start = max(start, listing.position)
                await asyncio.sleep(_FOLLOW_PAUSE_S)

    target.read(read)


@app.command()
@with_target
def why(
    target: Target,
    subject: Annotated[
        str, typer.Argument(metavar="ID", help="A job's id or an event's position.")
    ],
    as_json: o.AsJson = False,
) -> None:
    """Show the chain of causes, from an event back to the command that began it."""
    start = {"position": int(subject)} if _is_position(subject) else {"job_id": subject}
    target.read(lambda client: _print_events(Listing(client, "audit.why", None, **start), as_json))


@app.command()
@with_target
def show(
    target: Target,
    job_id: o.JobId,
    at: Annotated[str | None, typer.Option(metavar="POSITION|TIME")] = None,
    as_json: o.AsJson = False,
) -> None:
    """Show a job as it was, folded from the log."""
    when = int(at) if at and _is_position(at) else at
    job = target.read(lambda client: client.audit.show(job_id, at=when))
    (output.print_json if as_json else job_display.print_job)(job.model_dump(mode="json"))


@app.command()
@with_target
def head(target: Target, as_json: o.AsJson = False) -> None:
    """Print the newest seal. Keep it elsewhere, and give it to `verify --head` later."""
    newest = target.read(lambda client: client.query("audit.head"))
    if as_json:
        output.print_json(newest)
    else:
        output.say(newest["head"])
