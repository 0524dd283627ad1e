"""`tasktrail audit log | why | show | head`: reading history."""

import asyncio
import re
import sys
import textwrap
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Annotated, Any

import orjson
import typer

from tasktrail.adapters.cli import output
from tasktrail.adapters.cli.audit.branches import branches
from tasktrail.adapters.cli.input import options as o
from tasktrail.adapters.cli.input import parsing
from tasktrail.adapters.cli.jobs import display
from tasktrail.adapters.cli.listing import Listing
from tasktrail.adapters.cli.target import Target, with_target
from tasktrail.adapters.cli.tasks import display as task_display
from tasktrail.adapters.cli.trees import display as tree_display
from tasktrail.adapters.cli.trees.trees import whole_node_id
from tasktrail.adapters.sdk.client import Client
from tasktrail.domain.wire.errors import TasktrailError
from tasktrail.domain.wire.times import rfc3339

app = typer.Typer(help="Ask what happened and why, and prove it.", no_args_is_help=True)

Since = Annotated[
    str | None, typer.Option(metavar="TIME", help="From 2026-03-01 or 2026-03-01T09:00Z on; UTC.")
]
Until = Annotated[str | None, typer.Option(metavar="TIME", help="Before this time.")]

PublicKeys = Annotated[
    list[Path] | None, typer.Option(metavar="FILE", help="The server's. May be repeated.")
]

_FOLLOW_POLL_S = 0.5
_ONE_LINE_WIDTH = 140
# Times are printed to the second, so a time given in whole seconds includes all of that second.
_WHOLE_SECOND = re.compile(r"[Tt ]\d\d:\d\d:\d\d(?![.,])")
_TIMES = ("until", "due", "slot", "scheduled_for", "first", "through", "expires")
_LEFT_OUT = {
    "fingerprint",
    "spawned_by",
    "handler_known",
    "root_id",
    "ran_us",
    "time_left_us",
    "asked_version",
    "marks",
}


def _is_position(text: str) -> bool:
    # A job's id has 32 characters, and may happen to be all digits.
    return text.isascii() and text.isdigit() and len(text) < 19


def _details(event: dict[str, Any]) -> str:
    body = event["body"]
    if body is None:
        return f"({event['body_bytes']:,} bytes)"
    if isinstance(body.get("error"), dict):
        body = body | {"error": body["error"]["message"]}
    if event["type"] == "node.appended" and (content := body.get("content")):
        said = f"{content['type']}={output.brief(content.get('data'), 120)}"
        return f"{body['node'].get('role')} {said}" if content["type"] == "message" else said
    body = body | {name: rfc3339(body[name]) for name in _TIMES if name in body}
    shown = ((name, value) for name, value in body.items() if name not in _LEFT_OUT)
    return " ".join(
        f"{name}={output.brief(value, 240 if name == 'error' else 48)}" for name, value in shown
    )


def _print_event(event: dict[str, Any]) -> None:
    """Print an event on one line, or on several if the terminal is narrow."""
    what = f"{event['position']:>7}  {output.timestamp(event['at'])}  {event['type']:<20}"
    subject, by = event["stream"].removeprefix("job/"), f"by {event['by']}"
    if (width := output.width()) >= _ONE_LINE_WIDTH:
        output.print_line(f"{what}  {subject}  {by}  {_details(event)}".rstrip())
        return
    output.print_line(f"{what}  {by}")
    for line in textwrap.wrap(output.escape(f"{subject}  {_details(event)}"), max(width - 9, 32)):
        output.print_line(f"{'':9}{line}")


def _print_forgotten_causes(event: dict[str, Any]) -> None:
    for cause in event.get("forgotten_causes", ()):
        what = (
            f"its cause, {cause['position']}," if cause["position"] else "work that it waited for"
        )
        when = f"at {output.timestamp(cause['at'])}, by erasure {cause['erasure_id']}"
        output.print_line(f"{'':9}{what} was forgotten {when}")


async def _print_events(listing: Listing, as_json: bool) -> None:
    """Print the events as they arrive, since a log may be larger than memory."""
    if not as_json:
        async for event in listing:
            _print_event(event)
        return
    # Nothing is printed before the first reply, so that after a refusal the output is still valid
    # JSON.
    opening = '{"items": [\n'
    lead = opening
    async for event in listing:
        print(lead + output.as_json(event), end="")
        lead = ",\n"
    print(opening if lead == opening else "\n", end="")
    print(f'], "next": {output.as_json(listing.next)}}}')


async def _follow(client: Client, after: int, **filters: Any) -> AsyncIterator[dict[str, Any]]:
    """Yield events for ever. After the first reply, it retries through any outage."""
    answered = warned = False
    while True:
        listing = Listing(client, "audit.log", after=after, **filters)
        try:
            async for event in listing:
                after = event["position"]
                yield event
        except TasktrailError as error:
            if not (answered and error.retryable):
                raise
            if not warned:
                output.print_notice(f"{error}; still trying")
            warned = True
        else:
            after, answered, warned = max(after, listing.position), True, False
        await asyncio.sleep(_FOLLOW_POLL_S)


@app.command()
@with_target
def log(
    target: Target,
    job: Annotated[
        str | None, typer.Option(metavar="JOB_ID", help="This job and what it spawned.")
    ] = None,
    tree: Annotated[
        str | None, typer.Option(metavar="TREE_ID", help="This tree and the jobs of its calls.")
    ] = None,
    task: Annotated[
        str | None, typer.Option(metavar="TASK_ID", help="This task and its runs.")
    ] = None,
    run: Annotated[
        str | None, typer.Option(metavar="RUN_KEY", help="This run and its work.")
    ] = None,
    tag: o.TagList = None,
    by: Annotated[str | None, typer.Option(metavar="PRINCIPAL", help="Who did it.")] = None,
    type: Annotated[str | None, typer.Option(metavar="NAME", help="Such as job.failed.")] = None,
    since: Since = None,
    until: Until = None,
    after: Annotated[int, typer.Option(min=0, metavar="POSITION", help="Only later events.")] = 0,
    bookkeeping: Annotated[
        bool, typer.Option("--bookkeeping", help="Seals, receipts and tree.grew too.")
    ] = False,
    follow: Annotated[bool, typer.Option("--follow", help="Keep printing new events.")] = False,
    limit: o.Limit = None,
    as_json: o.AsJson = False,
) -> None:
    """List events in order. With --follow, --json prints one event a line."""
    filters: dict[str, Any] = {"job_id": job, "tree_id": tree, "tags": parsing.read_tags(tag)}
    filters |= {"task_id": task, "run_key": run, "by": by, "type": type}
    filters |= {"since": since, "until": until, "after": after, "bookkeeping": bookkeeping}

    async def print_so_far(client: Client) -> None:
        listing = Listing(client, "audit.log", limit, **filters)
        await _print_events(listing, as_json)
        if listing.next and not as_json:
            output.print_notice(
                f"There are more: raise --limit, or go on with --after {listing.next}"
            )

    async def keep_printing(client: Client) -> None:
        printed = 0
        async for event in _follow(client, **filters):
            if as_json:
                output.print_line(output.as_json(event))
            else:
                _print_event(event)
            printed += 1
            if printed == limit:
                return

    target.run(keep_printing if follow else print_so_far)


@app.command()
@with_target
def why(
    target: Target,
    subject: Annotated[
        str, typer.Argument(metavar="ID", help="Of a job, tree, task or run, or a position.")
    ],
    node: o.NodeId = None,
    as_json: o.AsJson = False,
) -> None:
    """Show the causes of an event, back to the commands that began it.

    With --json, `items` is the chain of direct causes, and `branches` has the other chains.
    """
    start: dict[str, Any] = {"position": int(subject)} if _is_position(subject) else {"id": subject}

    async def explain(client: Client) -> list[dict[str, Any]]:
        start["node_id"] = node and await whole_node_id(client, subject, node)
        return [one async for one in Listing(client, "audit.why", None, every_cause=True, **start)]

    direct, *others = branches(target.run(explain))
    if as_json:
        rest = [{"cause_of": one.effect["position"], "items": one.events} for one in others]
        output.print_json({"items": direct.events, "next": None, "branches": rest})
        return
    for branch in (direct, *others):
        if branch is not direct:
            output.print_line("")
            output.print_line(
                f"{branch.effect['position']} ({branch.effect['type']}) also follows from:"
            )
        for event in branch.events:
            _print_event(event)
            _print_forgotten_causes(event)
        if branch.joins:
            output.print_line(f"{'':9}and from {branch.joins}, above")


@app.command()
@with_target
def show(
    target: Target,
    subject: Annotated[str, typer.Argument(metavar="ID", help="Of a job, a tree or a task.")],
    at: Annotated[
        str | None, typer.Option(metavar="POSITION|TIME", help="The default is now.")
    ] = None,
    as_json: o.AsJson = False,
) -> None:
    """Show a job, a tree or a task as it was, folded from the log."""
    when = at and (int(at) if _is_position(at) else _WHOLE_SECOND.sub(r"\g<0>.999999", at, 1))
    shown = target.run(lambda client: client.audit.show(subject, at=when)).model_dump(mode="json")
    if as_json:
        output.print_json({name: part for name, part in shown.items() if part is not None})
    elif shown["job"]:
        display.print_job(shown["job"])
    elif shown["task"]:
        task_display.print_task(shown["task"])
    else:
        tree_display.print_info(shown["tree"])
        output.print_fields((f"call {call}", state) for call, state in shown["open_calls"].items())


@app.command()
@with_target
def request(
    target: Target,
    node: Annotated[
        str, typer.Argument(metavar="ID", help="The node of a model call or its reply, or a job.")
    ],
    tree: Annotated[
        str | None,
        typer.Option(metavar="TREE_ID", help="With it, a node's id may be just the beginning."),
    ] = None,
    number: Annotated[
        int | None,
        typer.Option(min=1, help="Which request, if the call sent several. By default the last."),
    ] = None,
    raw: Annotated[bool, typer.Option("--raw", help="The very bytes that were sent.")] = False,
    extract: Annotated[
        str | None, typer.Option(metavar="FILE", help="Read this extract, and no log.")
    ] = None,
    public_key: PublicKeys = None,
    as_json: o.AsJson = False,
) -> None:
    """Rebuild what a model was sent, and check it against the digest that the call recorded."""
    from tasktrail.adapters.sdk.model_requests import is_job_id, sent_by, sent_for

    async def rebuild(client: Client) -> bytes:
        if is_job_id(node) and not tree:
            return await sent_by(client, node, number)
        tree_id = tree or (await client.query("tree.locate", node_id=node))["tree_id"]
        return await sent_for(client, tree_id, await whole_node_id(client, tree_id, node), number)

    if extract is not None:
        body = _request_in_extract(extract, public_key, node, tree, number)
    elif public_key:
        raise TasktrailError("invalid", "--public-key checks an extract; add --extract FILE")
    else:
        body = target.run(rebuild)
    if raw:
        print(body.decode(), end="", flush=True)
        return
    try:
        output.print_json(orjson.loads(body))
    except orjson.JSONDecodeError:  # A job may record any text as its request.
        output.print_json(body.decode())


def _request_in_extract(
    file: str, keys: list[Path] | None, subject: str, tree_id: str | None, number: int | None
) -> bytes:
    from tasktrail.adapters.store.exports.extract_checks import check_extract
    from tasktrail.adapters.store.exports.extract_lookup import RequestFinder
    from tasktrail.adapters.store.exports.heads import load_public_key

    trusted = [load_public_key(key) for key in keys] if keys else None
    finder = RequestFinder(subject, tree_id)
    with open(sys.stdin.fileno() if file == "-" else file, "rb") as source:
        check_extract(source, trusted, requests=finder.requests, on_event=finder.add)
    body = finder.find(number)
    if trusted is None:
        output.print_notice(
            "The extract's signatures were not checked; give --public-key for that."
        )
    return body


@app.command()
@with_target
def head(target: Target, as_json: o.AsJson = False) -> None:
    """Print the newest seal. Keep it elsewhere, and give it to `verify --head` later."""
    newest = target.run(lambda client: client.query("audit.head"))
    output.print_result(newest, as_json, newest["head"])
