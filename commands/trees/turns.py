"""A user's turn in a conversation: how it begins, and how it ends."""

from typing import Any

from tasktrail.commands.engine.unit import Unit
from tasktrail.commands.trees import notes
from tasktrail.commands.trees.guards import known_node, record
from tasktrail.commands.trees.new_nodes import NodeRecorder, Overtaking, linked_after
from tasktrail.domain.access.callers import Caller
from tasktrail.domain.log import restrictions
from tasktrail.domain.log.restrictions import Restriction
from tasktrail.domain.trees import events as e
from tasktrail.domain.trees.drafts import Draft, call_draft, draft_of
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
    overtaking: Overtaking | None = None,
) -> list[str]:
    if tree.late:
        after = notes.tell_outcomes(unit, tree, list(tree.late), after)
    if overtaking:
        after = notes.tell_of_open_calls(unit, tree, after)
    drafts = _drafts(content, files)
    return begin_with(unit, tree, turn, caller, author, drafts, after, overtaking)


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
    overtaking: Overtaking | None = None,
) -> list[str]:
    if tree.entry_node:
        drafts = [*drafts, call_draft(tree.entry_node)]
    chain = linked_after(unit, tree, drafts, after)
    NodeRecorder(unit, tree, caller).add_chains([chain], author, turn=turn, overtaking=overtaking)
    node_ids = [node["id"] for _, node in chain]
    record(unit, tree, e.TurnStarted(turn=turn, node_ids=node_ids))
    if not tree.entry_node:
        end(unit, tree, turn, None)
    return node_ids


def begin_queued(unit: Unit, tree: Tree, turn: int) -> None:
    """Begin a queued turn at the tip. It overtakes any calls that are open."""
    event = unit.event(tree.stream, tree.queued_turns[turn])
    queued = event.body_as(e.TurnQueued)
    unit.cause = event.position
    content = unit.inputs.value(queued.content, queued.content_blob)
    caller = unit.rights_of(queued.author, event.restriction)
    overtaking = Overtaking() if tree.calls else None
    begin(unit, tree, turn, caller, queued.author, content, queued.files, tree.tip, overtaking)


def end(unit: Unit, tree: Tree, turn: int, answer: str | None) -> None:
    status: e.TurnEnd = "answered"
    if answer and known_node(unit, tree.id, answer).type == "error":
        error = unit.inputs.data(tree.id, answer)
        was_cancelled = isinstance(error, dict) and error.get("code") == "cancelled"
        status = "cancelled" if was_cancelled else "failed"
    record(unit, tree, e.TurnEnded(turn=turn, status=status, answer=answer))
