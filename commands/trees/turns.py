"""A user's turn in a conversation: how it begins, and how it ends."""

from typing import Any

from tasktrail.commands.engine.unit import Unit
from tasktrail.commands.trees.guards import find_node, known_node, record
from tasktrail.commands.trees.new_nodes import NodeRecorder
from tasktrail.domain.access.callers import Caller
from tasktrail.domain.log import restrictions
from tasktrail.domain.log.restrictions import Restriction
from tasktrail.domain.trees import events as e
from tasktrail.domain.trees.drafts import Draft, call_draft, draft_of
from tasktrail.domain.trees.linking import Linker
from tasktrail.domain.trees.tree import Tree


def begin(
    unit: Unit,
    tree: Tree,
    turn: int,
    caller: Caller,
    author: str,
    content: dict[str, Any],
    files: list[str] | None,
    after: str | None,
) -> list[str]:
    return begin_with(unit, tree, turn, caller, author, _drafts(content, files), after)


def _drafts(content: dict[str, Any], files: list[str] | None) -> list[Draft]:
    attached = [draft_of("files", files, "user")] if files else []
    return [*attached, {"role": "user", "content": content}]


def may_take_interjection(call: Restriction | None, tree: Tree, turn: Restriction | None) -> bool:
    """A call may take an interjection only if both have the same readers.

    Otherwise the interjection stays queued, and gets a turn of its own.
    """
    return restrictions.within(call, tree.owner) == restrictions.within(turn, tree.owner)


def interjected(unit: Unit, tree: Tree, restriction: Restriction | None) -> dict[int, list[Draft]]:
    """The drafts of each interjection that a call with this restriction may take, by turn."""
    found = {}
    for turn in tree.interjections:
        event = unit.event(tree.stream, tree.queued_turns[turn])
        if may_take_interjection(restriction, tree, event.restriction):
            queued = event.body_as(e.TurnQueued)
            content = unit.inputs.value(queued.content, queued.content_blob)
            found[turn] = _drafts(content, queued.files)
    return found


def begin_with(
    unit: Unit,
    tree: Tree,
    turn: int,
    caller: Caller,
    author: str,
    drafts: list[Draft],
    after: str | None,
) -> list[str]:
    if tree.entry_node:
        drafts = [*drafts, call_draft(tree.entry_node)]
    parent_id = known_node(unit, tree.id, after).parent_id if after else None
    linker = Linker(unit.now // 1000, lambda node_id: bool(find_node(unit, tree.id, node_id)))
    chain = linker.chain((((), draft) for draft in drafts), parent_id, after)
    NodeRecorder(unit, tree, caller).add_chains([chain], author, turn=turn)
    node_ids = [node["id"] for _, node in chain]
    record(unit, tree, e.TurnStarted(turn=turn, node_ids=node_ids))
    if not tree.entry_node:
        end(unit, tree, turn, None)
    return node_ids


def begin_queued(unit: Unit, tree: Tree) -> None:
    event = unit.event(tree.stream, next(iter(tree.queued_turns.values())))
    queued = event.body_as(e.TurnQueued)
    unit.cause = event.position
    content = unit.inputs.value(queued.content, queued.content_blob)
    caller = unit.rights_of(queued.author, event.restriction)
    begin(unit, tree, queued.turn, caller, queued.author, content, queued.files, tree.tip)


def end(unit: Unit, tree: Tree, turn: int, answer: str | None) -> None:
    status: e.TurnEnd = "answered"
    if answer and known_node(unit, tree.id, answer).type == "error":
        error = unit.inputs.data(tree.id, answer)
        was_cancelled = isinstance(error, dict) and error.get("code") == "cancelled"
        status = "cancelled" if was_cancelled else "failed"
    record(unit, tree, e.TurnEnded(turn=turn, status=status, answer=answer))
