"""Where a user's turn stands, as the entry node reads it from the tree.

Each model call carries the account so far in its argument `turn`. So the entry node looks back
only as far as the last one, however long the turn has become.
"""

from dataclasses import dataclass, field
from typing import Any

import orjson

from tasktrail.adapters.agent.tree_files import Shelf
from tasktrail.adapters.worker.tools.tool_context import ToolContext
from tasktrail.domain.trees import agent
from tasktrail.domain.trees.arguments import USE
from tasktrail.domain.trees.views import Node

_FIRST_LOOK = 16


@dataclass
class Progress:
    own: set[str]
    """The arguments that this entry call has itself."""
    inherited: dict[str, Any] = field(default_factory=dict)
    rounds: int = 0
    failures: int = 0
    """The rounds in a row that have ended in an error, with the last."""
    error: Any = None
    gave_up: bool = False
    follows_user: bool = False
    asked_at_ms: int = 0


def _called(node: Node) -> str | None:
    return node.content.data["name"] if node.content.type == "functioncall" else None


def _arguments(node: Node) -> dict[str, Any]:
    return dict(node.content.data.get("arguments") or {})


def _is_landmark(node: Node) -> bool:
    if _called(node) == agent.COMPLETION:
        return "turn" in _arguments(node)
    return node.role == "user" and node.content.type == "message" and not node.result_of


async def _since_landmark(ctx: ToolContext) -> list[Node]:
    limit = _FIRST_LOOK
    while True:
        nodes = await ctx.get_execution_task_chain(subtask_results="terminal-nested", limit=limit)
        for place in reversed(range(len(nodes))):
            if _is_landmark(nodes[place]):
                return nodes[place:]
        if len(nodes) < limit:
            return nodes
        limit *= 8


async def read(ctx: ToolContext, shelf: Shelf) -> Progress:
    *earlier, this = await _since_landmark(ctx)
    own = _arguments(this)
    progress = Progress({*own, *own.get(USE, ())}, asked_at_ms=this.created_at or 0)
    if earlier and _called(earlier[0]) and _is_landmark(earlier[0]):
        turn = _arguments(earlier[0])["turn"]
        progress.rounds, progress.failures = turn["rounds"], turn["failures"]
        progress.gave_up = "gave_up" in turn
        progress.asked_at_ms = turn["asked_at_ms"]
        if "settings" in turn:
            progress.inherited = orjson.loads(await shelf.get(turn["settings"]))
    for node in earlier:
        if _called(node) == agent.ENTRY_NODE:
            progress.inherited |= _arguments(node)
        elif node.content.type == "error":
            progress.error = node.content.data or "an error"
    progress.inherited.pop(USE, None)
    progress.failures = progress.failures + 1 if progress.error else 0
    progress.follows_user = own.get("shortlist", ()) is None or (
        bool(earlier) and _is_landmark(earlier[0]) and not any(map(_called, earlier))
    )
    return progress


async def account(progress: Progress, shelf: Shelf, **marks: bool) -> dict[str, Any]:
    """The `turn` of the next model call."""
    counts = {"rounds": progress.rounds + ("shortlist" not in marks), "failures": progress.failures}
    settings = {"settings": await shelf.put(progress.inherited)} if progress.inherited else {}
    if progress.inherited.get("shortlist") is not None:
        marks["narrowed"] = True
    return {**counts, "asked_at_ms": progress.asked_at_ms, **settings, **marks}
