"""Telling the entry node about overtaken calls, with ordinary nodes at the tip.

A note says in full which call it means, since the call itself may be too old to be in the context.
It has the readers of that call. Each function returns the node that the next one is to follow.
"""

from collections import defaultdict

import orjson

from tasktrail.commands.engine.unit import Unit
from tasktrail.commands.trees.call_waits import awaited_signal
from tasktrail.commands.trees.guards import known_node, record
from tasktrail.commands.trees.new_nodes import NodeRecorder, linked_after
from tasktrail.domain.log import restrictions
from tasktrail.domain.log.restrictions import Restriction
from tasktrail.domain.trees import agent, approvals
from tasktrail.domain.trees import events as e
from tasktrail.domain.trees.drafts import Draft, draft_of
from tasktrail.domain.trees.tree import Tree
from tasktrail.domain.wire.errors import shorten

_LISTED_CALLS = 20
_ARGUMENT_CHARS = 500
_OPEN = (
    "At this point, these calls are pending. Do not make them again, and do not say that they are "
    "done. You will be told each outcome when it comes."
)


def tell_of_open_calls(unit: Unit, tree: Tree, after: str | None) -> str | None:
    by_readers: dict[Restriction | None, list[str]] = defaultdict(list)
    for node_id, call in tree.calls.items():
        if tree.is_in_conversation(call) and (call.state != "ended" or call.no_entry):
            by_readers[call.restriction].append(node_id)
    for restriction, node_ids in by_readers.items():
        lines = [
            f"- {_spelled(unit, tree, node_id)} {_standing(unit, tree, node_id)}"
            for node_id in node_ids[:_LISTED_CALLS]
        ]
        if unlisted := len(node_ids) - len(lines):
            lines.append(f"- and {unlisted:,} more")
        after = _append(unit, tree, [_note("\n".join([_OPEN, *lines]))], restriction, after)
    return after


def tell_outcomes(unit: Unit, tree: Tree, calls: list[str], after: str | None) -> str | None:
    for node_id in calls:
        restriction = known_node(unit, tree.id, node_id).restriction
        ended = f"The call {_spelled(unit, tree, node_id)} is no longer pending."
        drafts = [_note(f"{ended} It has ended without a result.")]
        if answer_id := tree.late[node_id].answer:
            answer = known_node(unit, tree.id, answer_id)
            restriction = restrictions.narrowed(restriction, answer.restriction)
            # A copy, and not a placeholder in the note: a tool's output must not gain the weight of
            # a system message.
            data = unit.inputs.data(tree.id, answer_id)
            copy = draft_of("error" if answer.type == "error" else "toolresult", data)
            copy["label"] = [agent.LATE + node_id]
            drafts = [_note(f"{ended} Its outcome follows."), copy]
        after = _append(unit, tree, drafts, restriction, after)
    record(unit, tree, e.OutcomesTold(calls=calls))
    return after


def tell_to_go_on(
    unit: Unit, tree: Tree, restriction: Restriction | None, after: str | None
) -> str:
    """For an entry call that has no new outcome to read, and would follow an answer directly."""
    text = "The calls that an earlier request waited for have ended. Go on with that request."
    return _append(unit, tree, [_note(text)], restriction, after)


def _spelled(unit: Unit, tree: Tree, node_id: str) -> str:
    call = unit.inputs.data(tree.id, node_id)
    arguments = shorten(orjson.dumps(call.get("arguments") or {}).decode(), _ARGUMENT_CHARS)
    # As a code span, in which nothing counts as a placeholder. JSON can spell a backtick otherwise.
    return "`{}({})`".format(call["name"], arguments.replace("`", "\\u0060"))


def _standing(unit: Unit, tree: Tree, node_id: str) -> str:
    if tree.calls[node_id].state == "pending":
        return "will run after the calls before it"
    wait = awaited_signal(unit, tree, node_id)
    if wait is None:
        return "has not finished"
    who = " or ".join(wait.senders or ())
    if wait.key == approvals.KEY:
        return f"waits for approval by {who}"
    return f"waits for an answer from {who}" if who else "waits for an answer"


def _note(text: str) -> Draft:
    return draft_of("message", text) | {"label": [agent.NOTE]}


def _append(
    unit: Unit, tree: Tree, drafts: list[Draft], restriction: Restriction | None, after: str | None
) -> str:
    chain = linked_after(unit, tree, drafts, after)
    caller = unit.rights_of(tree.owner, restrictions.within(restriction, tree.owner))
    NodeRecorder(unit, tree, caller).add_chains([chain], tree.owner)
    return str(chain[-1].node["id"])
