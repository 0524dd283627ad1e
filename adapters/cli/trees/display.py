"""Printing trees for people to read."""

from collections.abc import Iterable
from typing import Any

from tasktrail.adapters.cli import output
from tasktrail.adapters.client.trees.nesting import NodeView, in_reading_order
from tasktrail.domain.trees import placeholders
from tasktrail.domain.trees.views import Node
from tasktrail.domain.wire.errors import shorten

SHORT_ID = 8
_DRAWN_LEVELS = 12
"""For a deeper node only the innermost levels are drawn, after a count of the others."""
_CHARS = 100

Item = dict[str, Any]


def print_trees(trees: list[Item]) -> None:
    rows = [
        (
            tree["tree_id"],
            output.status(tree["status"], tree["paused"]),
            tree["size"],
            tree["key"],
            tree["entry_node"],
            tree["owner"],
            output.timestamp(tree["created_at"]),
        )
        for tree in trees
    ]
    headings = ("tree", "status", "nodes", "key", "entry node", "owner", "created")
    output.print_table(headings, rows, spare=["owner", "created"], cut=True)


def print_info(tree: Item) -> None:
    rows = [
        ("tree", tree["tree_id"]),
        ("status", output.status(tree["status"], tree["paused"])),
        ("key", tree["key"]),
        ("owner", tree["owner"]),
        ("started by job", tree["parent_job_id"]),
        ("replay of", tree.get("replay_of")),
        ("entry node", tree["entry_node"]),
        ("tags", output.tags(tree["tags"])),
        ("created", output.timestamp(tree["created_at"])),
        ("nodes", str(tree["size"])),
    ]
    output.print_fields((label, shown) for label, shown in rows if shown)


def draw(top: list[list[NodeView]]) -> None:
    """One line for each node. A chain runs downwards, and the chains of a call hang under it."""
    places = list(in_reading_order(top))
    values = {place.view.node.id: place.view.node.content.data for place in places}
    rails: list[str] = []
    for view, depth, opens, is_last in places:
        rails[depth:] = ["   " if is_last else "│  "]
        joint = ("└" if is_last else "├") + ("┄ " if opens == "fork" else "─ ")
        drawn = [
            *rails[max(0, depth - _DRAWN_LEVELS + 1) : depth],
            joint if opens else rails[depth],
        ]
        hidden = f"+{depth + 1 - _DRAWN_LEVELS} " if depth >= _DRAWN_LEVELS else ""
        fork = "fork: " if opens == "fork" else ""
        line = f"{hidden}{''.join(drawn)}{fork}{_summary(view.node, values, _CHARS)}{_state(view)}"
        output.print_line(f"{view.node.id[:SHORT_ID]}  {line}")


def print_nodes(nodes: Iterable[Node]) -> None:
    for node in nodes:
        output.print_line(f"{node.id[:SHORT_ID]}  {_summary(node, {}, 4 * _CHARS)}")


def _state(view: NodeView) -> str:
    if view.state is None:
        return ""
    failure = f": {view.outcome}" if view.outcome in ("error", "cancelled", "skipped") else ""
    job = f", job {view.job_id}" if view.state in ("queued", "running", "suspended") else ""
    return f"  [{view.state}{failure}{job}]"


def _summary(node: Node, values: dict[str, Any], chars: int) -> str:
    data = node.content.data
    match node.content.type:
        case "message":
            return f"{node.role}: {output.brief(placeholders.fill(data, values), chars)}"
        case "functioncall":
            arguments = output.brief(data["arguments"], chars) if data.get("arguments") else ""
            return f"{data['name']}({arguments})"
        case "tooldefinition":
            return f"define {data['name']}"
        case "files":
            return f"files {shorten(' '.join(data), chars)}"
        case "return" if not data:
            return "return"
    return f"{node.content.type} {output.brief(data, chars)}"
