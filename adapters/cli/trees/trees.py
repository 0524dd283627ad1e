"""`tasktrail tree …`"""

from typing import Annotated, Any

import typer

from tasktrail.adapters.cli import output
from tasktrail.adapters.cli.input import documents, parsing
from tasktrail.adapters.cli.input import options as o
from tasktrail.adapters.cli.listing import Listing
from tasktrail.adapters.cli.private_files import write_private
from tasktrail.adapters.cli.target import Target, with_target
from tasktrail.adapters.cli.trees import display, replay
from tasktrail.adapters.sdk.client import Client
from tasktrail.domain.trees.views import no_such_node
from tasktrail.domain.wire.errors import TasktrailError

app = typer.Typer(help="List, show, move and act on trees.", no_args_is_help=True)

TreeId = Annotated[str, typer.Argument(metavar="TREE_ID", help="As `tree list` shows it.")]
_ID_CHARS = 43


def _word(metavar: str, help: str) -> Any:
    return typer.Option(metavar=metavar, help=help, callback=lambda text: text and text.lower())


async def whole_node_id(client: Client, tree_id: str, typed: str) -> str:
    """Complete a node's id from its beginning, which is all that `tree show` prints."""
    if len(typed) >= _ID_CHARS:
        return typed
    nodes = Listing(client, "tree.get", tree_id=tree_id)
    found = [node["id"] async for node in nodes if node["id"].startswith(typed)]
    if len(found) > 1:
        raise TasktrailError("invalid", f"{len(found)} nodes begin with {typed!r}; give more of it")
    if not found:
        raise no_such_node(typed)
    return str(found[0])


@app.command("list")
@with_target
def list_trees(
    target: Target,
    status: Annotated[str | None, _word("NAME", "busy or idle.")] = None,
    tag: o.TagList = None,
    limit: o.Limit = 50,
    cursor: o.Cursor = None,
    as_json: o.AsJson = False,
) -> None:
    """List trees, newest first."""
    fields = {
        "status": status,
        "tags": parsing.read_tags(tag),
        "newest_first": True,
        "cursor": cursor,
    }
    page = target.page("tree.list", limit, **fields)
    output.print_page(page, as_json, display.print_trees)


@app.command()
@with_target
def show(target: Target, tree_id: TreeId, as_json: o.AsJson = False) -> None:
    """Draw a tree, with the state of each call."""

    async def look(client: Client) -> None:
        info = await client.query("tree.info", tree_id=tree_id)
        if as_json:
            output.print_json(info | {"nodes": await client.trees._flat_view(tree_id)})
            return
        top = await client.trees.view(tree_id)
        display.print_info(info)
        print()
        display.draw(top)

    target.run(look)


@app.command()
@with_target
def context(
    target: Target,
    tree_id: TreeId,
    node: o.NodeId = None,
    strategy: Annotated[str, _word("NAME", "lineage or flattened.")] = "lineage",
    subtask_results: Annotated[
        str | None, _word("NAME", "terminal-visible, terminal-nested or none.")
    ] = None,
    limit: Annotated[int | None, typer.Option(min=1, metavar="N", help="Keep the last N.")] = None,
    until: o.NodeId = None,
    audience: Annotated[str | None, _word("NAME", "chat, llm or vector.")] = None,
    as_json: o.AsJson = False,
) -> None:
    """Print the context of --node, or of the conversation's tip. --until stops before a node."""
    selection: dict[str, Any] = {"strategy": strategy, "subtask_results": subtask_results}
    selection |= {"limit": limit, "audience": audience}

    async def look(client: Client) -> None:
        start = node or (await client.trees.info(tree_id)).tip
        selection["until"] = until and await whole_node_id(client, tree_id, until)
        nodes = []
        if start:
            start = await whole_node_id(client, tree_id, start)
            nodes = await client.trees.context(tree_id, start, **selection)
        if as_json:
            items = [one.model_dump(exclude_unset=True) for one in nodes]
            output.print_json({"items": items, "next": None})
        else:
            display.print_nodes(await client.trees.render(tree_id, nodes))

    target.run(look)


@app.command("import")
@with_target
def import_tree(
    target: Target,
    file: Annotated[str, typer.Argument(metavar="FILE", help=".yaml, .json, or - for JSON input.")],
    key: Annotated[
        str | None, typer.Option(metavar="TEXT", help="The same key and file give the same tree.")
    ] = None,
    tag: o.TagList = None,
    destination: o.Destination = None,
    as_json: o.AsJson = False,
) -> None:
    """Make a tree from an export or a list of drafts, and print its id. Nothing is executed."""
    document, tags = documents.read(file), parsing.read_tags(tag)
    imported = target.run(
        lambda client: client.trees.import_archive(
            document, key=key, tags=tags, destination=destination
        )
    )
    output.print_result(imported.model_dump(), as_json, imported.tree_id)


@app.command()
@with_target
def export(
    target: Target,
    tree_id: TreeId,
    file: Annotated[
        str, typer.Argument(metavar="FILE", help=".yaml, .json or .md. The default prints JSON.")
    ] = "-",
    as_json: o.AsJson = False,
) -> None:
    """Write a tree with its files, for `tree import` or Taskyon, or as Markdown to read."""
    if file.lower().endswith((".md", ".markdown")):
        text = target.run(lambda client: client.trees.export_markdown(tree_id))
        write_private(file, text.encode())
        return
    archive = target.run(lambda client: client.trees.export_archive(tree_id))
    if file == "-":
        output.print_json(archive)
    else:
        documents.write(file, archive)


@app.command()
@with_target
def cancel(
    target: Target, tree_id: TreeId, node: o.NodeId = None, as_json: o.AsJson = False
) -> None:
    """Close the open calls: all, or --node and those under it."""

    async def close(client: Client) -> int:
        return await client.trees.cancel(
            tree_id, node and await whole_node_id(client, tree_id, node)
        )

    count = target.run(close)
    output.print_result({"cancelled_count": count}, as_json, f"Calls cancelled: {count}")


@app.command()
@with_target
def configure(
    target: Target,
    tree_id: TreeId,
    settings: Annotated[
        str, typer.Argument(metavar="JSON", help="By tool and setting. Null clears. Also @file.")
    ],
    as_json: o.AsJson = False,
) -> None:
    """Change the tree's tool settings, for the calls that have not begun."""
    changes = parsing.read_json(settings)
    now = target.run(lambda client: client.trees.configure(tree_id, changes))
    output.print_result({"tool_settings": now}, as_json, f"Configured: {output.as_json(now)}")


@app.command()
@with_target
def pause(target: Target, tree_id: TreeId, as_json: o.AsJson = False) -> None:
    """Hold each of the tree's calls at its next step."""
    target.run(lambda client: client.trees.pause(tree_id))
    output.print_result({}, as_json, "Paused.")


@app.command()
@with_target
def resume(target: Target, tree_id: TreeId, as_json: o.AsJson = False) -> None:
    """Let a paused tree go on."""
    target.run(lambda client: client.trees.resume(tree_id))
    output.print_result({}, as_json, "Resumed.")


app.command()(replay.replay)
