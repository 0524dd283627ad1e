"""How far a user's turn has got, as the entry node reads it from the tree.

Each model call carries the counts so far in its argument `turn`. So the entry node reads back only
as far as the last model call, however long the turn has become.
"""

from dataclasses import dataclass, field
from typing import Any

import orjson

from tasktrail.adapters.agent.tree_files import TreeFiles
from tasktrail.adapters.worker.tools.tool_context import ToolContext
from tasktrail.domain.trees import agent, tools
from tasktrail.domain.trees.arguments import USE
from tasktrail.domain.trees.views import Node

_FIRST_LIMIT = 16


@dataclass
class Progress:
    own: set[str]
    """The names of the arguments that were given to this entry call itself."""
    inherited: dict[str, Any] = field(default_factory=dict)
    rounds: int = 0
    failures: int = 0
    """How many of the latest rounds in a row have ended in an error."""
    error: Any = None
    gave_up: bool = False
    follows_user: bool = False
    asked_at_ms: int = 0


def _called(node: Node) -> str | None:
    return node.content.data["name"] if node.content.type == "functioncall" else None


def _arguments(node: Node) -> dict[str, Any]:
    return dict(node.content.data.get("arguments") or {})


def _is_starting_point(node: Node) -> bool:
    """Whether nothing before this node needs reading: it is a model call or a user's message."""
    if _called(node) == agent.COMPLETION:
        return "turn" in _arguments(node)
    return node.role == "user" and node.content.type == "message" and not node.result_of


def _is_denial(node: Node) -> bool:
    """Whether a call was not allowed to run. The model must not be asked to work around that."""
    data = node.content.data if node.content.type == "error" else None
    return isinstance(data, dict) and data.get("code") in (tools.REFUSED, tools.ALREADY_MADE)


def _resumed(node: Node) -> str | None:
    """The id of the overtaken entry call in whose place this one runs."""
    for label in (_called(node) and node.label) or ():
        if label.startswith(agent.RESUMES):
            return label.removeprefix(agent.RESUMES)
    return None


async def _since_starting_point(ctx: ToolContext, node_id: str) -> list[Node]:
    limit = _FIRST_LIMIT
    while True:
        nodes = await ctx.trees.context(
            ctx.tree_id or "",
            node_id,
            position=ctx.position,
            subtask_results="terminal-nested",
            limit=limit,
        )
        for place in reversed(range(len(nodes))):
            if _is_starting_point(nodes[place]):
                return nodes[place:]
            if overtaken := _resumed(nodes[place]):
                # What came between belongs to other turns, which have their own counts and
                # settings.
                return (await _since_starting_point(ctx, overtaken))[:-1] + nodes[place:]
        if len(nodes) < limit:
            return nodes
        limit *= 8


async def read(ctx: ToolContext, tree_files: TreeFiles) -> Progress:
    *earlier, this = await _since_starting_point(ctx, ctx.node_id) if ctx.node_id else []
    own = _arguments(this)
    progress = Progress({*own, *own.get(USE, ())}, asked_at_ms=this.created_at or 0)
    if earlier and _called(earlier[0]) and _is_starting_point(earlier[0]):
        turn = _arguments(earlier[0])["turn"]
        progress.rounds, progress.failures = turn["rounds"], turn["failures"]
        progress.gave_up = "gave_up" in turn
        progress.asked_at_ms = turn["asked_at_ms"]
        if "settings" in turn:
            progress.inherited = orjson.loads(await tree_files.get(turn["settings"]))
    was_denied = False
    for node in earlier:
        if _called(node) == agent.ENTRY_NODE:
            progress.inherited |= _arguments(node)
        elif _is_denial(node):
            was_denied = True
        elif node.content.type == "error":
            progress.error = node.content.data or "an error"
    progress.inherited.pop(USE, None)
    progress.failures = progress.failures + 1 if progress.error or was_denied else 0
    progress.follows_user = own.get("shortlist", ()) is None or (
        bool(earlier) and _is_starting_point(earlier[0]) and not any(map(_called, earlier))
    )
    return progress


async def turn_argument(progress: Progress, tree_files: TreeFiles, **marks: bool) -> dict[str, Any]:
    """Build the argument `turn` for the next model call."""
    counts = {"rounds": progress.rounds + ("shortlist" not in marks), "failures": progress.failures}
    settings = {"settings": await tree_files.put(progress.inherited)} if progress.inherited else {}
    if progress.inherited.get("shortlist") is not None:
        marks["narrowed"] = True
    return {**counts, "asked_at_ms": progress.asked_at_ms, **settings, **marks}
