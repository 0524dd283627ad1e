"""`tasktrail chat`, and `task ask` and `update`: talking with the agent in a terminal."""

import sys
from typing import Annotated, Any

import typer

from tasktrail.adapters.cli import output
from tasktrail.adapters.cli.input import loading, parsing
from tasktrail.adapters.cli.input import options as o
from tasktrail.adapters.cli.target import Target, with_target
from tasktrail.adapters.cli.trees.open_turns import OpenTurns
from tasktrail.adapters.cli.trees.screen import Screen
from tasktrail.adapters.client.tasks.conversation import has_succeeded
from tasktrail.adapters.client.trees.tools import require_model
from tasktrail.adapters.sdk.client import Client
from tasktrail.adapters.worker.app import App
from tasktrail.domain.trees import agent
from tasktrail.domain.trees.settings import changed
from tasktrail.domain.trees.views import Turn
from tasktrail.domain.wire.errors import TasktrailError

Tools = Annotated[
    str | None,
    typer.Option("--app", metavar="MODULE:app", help="Its tools, if run in this process."),
]
Request = Annotated[str, typer.Argument(metavar="TEXT", help="In plain words.")]


def _app(path: str | None) -> App:
    return loading.load_app(path) if path else App()


async def _conversation(
    client: Client, key: str | None, settings: dict[str, Any], destination: str | None
) -> tuple[str, int]:
    """Find or make the tree, with these settings. Returns its id, and the log's position."""
    await require_model(client._connection)
    known = await _tree_id_of(client, key) if key else None
    fields: dict[str, Any] = {"tree_id": known, "destination": destination}
    if not known:
        first = changed({agent.ENTRY_NODE: {"task_tools": True}}, {agent.ENTRY_NODE: settings})
        fields |= {"key": key, "entry_node": agent.ENTRY_NODE, "tool_settings": first}
    found = await client._connection.request("command", "tree.append", {"chains": [], **fields})
    tree_id = found["result"]["tree_id"]
    if known and settings:
        changes = {agent.ENTRY_NODE: settings}
        await client.command("tree.configure", tree_id=tree_id, tool_settings=changes)
    return tree_id, found["position"]


async def _tree_id_of(client: Client, key: str) -> str | None:
    try:
        return (await client.trees.info(key=key)).tree_id
    except TasktrailError as error:
        if error.code != "not_found":
            raise
        return None


@with_target
def chat(
    target: Target,
    app: Tools = None,
    key: Annotated[
        str | None, typer.Option(metavar="TEXT", help="Names it, to go on later.")
    ] = None,
    settings: Annotated[
        str | None, typer.Option(metavar="JSON", help="For the entry node. Null clears one.")
    ] = None,
    destination: o.Destination = None,
) -> None:
    """Talk with the agent. Without --nats, the engine runs in this process. Ctrl-D ends it."""
    own = {} if settings is None else parsing.read_json(settings)
    if not isinstance(own, dict):
        raise TasktrailError("invalid", "--settings must be a JSON object", "settings")

    async def converse(client: Client) -> bool:
        tree_id, position = await _conversation(client, key, own, destination)
        screen = Screen(client, tree_id, position, quiet=False)
        await screen.skip_earlier_text()
        output.print_notice(f"tree {tree_id}")
        turns = OpenTurns(client, tree_id, screen, screen.conclude)
        await turns.resume()
        while (text := await turns.next_line()) is not None:
            if text:
                said = await client.command("tree.say", tree_id=tree_id, text=text, on_busy="talk")
                await turns.follow(said["turn"])
        if not sys.stdin.isatty():
            await turns.finish()  # A script wants its answers, however late they come.
        elif turns.count:
            output.print_notice("\nWhat is waiting stays open, and its answer will be in the tree.")
        return turns.last_ended is None or has_succeeded(turns.last_ended)

    raise typer.Exit(0 if target.run_with_worker(_app(app), converse, "internal") else 1)


def _print_json(turn: Turn) -> None:
    output.print_json(turn.model_dump(mode="json"))


def _request(target: Target, verb: str, text: str, destination: str | None, as_json: bool) -> None:
    async def work(client: Client) -> Turn:
        tree_id = (await getattr(client.tasks, verb)(text, destination=destination)).tree_id
        screen = Screen(client, tree_id, 0, quiet=as_json)
        turns = OpenTurns(client, tree_id, screen, _print_json if as_json else screen.conclude)
        await turns.follow(1)
        await turns.finish()
        assert turns.last_ended
        return turns.last_ended

    turn = target.run_with_worker(App(), work, "external") if target.db else target.run(work)
    raise typer.Exit(0 if has_succeeded(turn) else 1)


@with_target
def ask(
    target: Target, text: Request, destination: o.Destination = None, as_json: o.AsJson = False
) -> None:
    """Ask the model about your tasks and their runs. It can change nothing."""
    _request(target, "ask", text, destination, as_json)


@with_target
def update(
    target: Target, text: Request, destination: o.Destination = None, as_json: o.AsJson = False
) -> None:
    """Have the model create, change or cancel tasks. It asks if something is unclear."""
    _request(target, "update", text, destination, as_json)
