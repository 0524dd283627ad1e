"""Ending a call, by appending its outcome beneath it.

In a conversation, a result or an error is followed by a call of the entry node, so that the agent
can react. That call is left out if the error is unrecoverable or the same outcome keeps coming.
"""

from collections.abc import Sequence
from typing import Any

from tasktrail.commands.engine.unit import Unit
from tasktrail.commands.trees.guards import record
from tasktrail.commands.trees.new_nodes import NodeRecorder
from tasktrail.domain import limits
from tasktrail.domain.trees import events as e
from tasktrail.domain.trees import tools
from tasktrail.domain.trees.drafts import VALUE_TYPES, Draft, call_draft, draft_of
from tasktrail.domain.trees.linking import Linked, Linker
from tasktrail.domain.trees.settings import BAD_SETTINGS
from tasktrail.domain.trees.tree import Tree
from tasktrail.domain.wire.canonical import fingerprint


def conclude(
    unit: Unit,
    tree: Tree,
    node_id: str,
    outcome: e.Outcome,
    chains: Sequence[Sequence[Linked]],
    *,
    stops: bool = False,
    signature: str | None = None,
) -> None:
    ended = e.CallEnded(node_id=node_id, outcome=outcome, signature=signature)
    if chains:
        caller = unit.rights_of(tree.owner, tree.calls[node_id].restriction)
        recorder = NodeRecorder(unit, tree, caller)
        recorder.add_chains(chains, tree.owner, stops=stops, turn=tree.calls[node_id].turn)
        for _, node in chains[-1]:
            if node["content"]["type"] in VALUE_TYPES:
                ended.answer, ended.answer_from = node["id"], None
            elif node["content"]["type"] == "functioncall":
                ended.answer_from = node["id"]
    record(unit, tree, ended)


def succeed(unit: Unit, tree: Tree, node_id: str, value: Any) -> None:
    # An entry node that keeps returning one value would call itself for ever.
    is_entry = tree.calls[node_id].tool == tree.entry_node
    signature = fingerprint([value]) if is_entry else None
    _end_with(unit, tree, node_id, "result", draft_of("toolresult", value), signature, True)


def fail(
    unit: Unit, tree: Tree, node_id: str, code: str, message: str, outcome: e.Outcome = "error"
) -> None:
    tool = tree.calls[node_id].tool
    error = draft_of("error", {"tool": tool, "code": code, "message": message})
    signature = tools.error_signature(tool, message) if outcome == "error" else None
    recovers = outcome == "error" and code not in (tools.UNRECOVERABLE, BAD_SETTINGS)
    _end_with(unit, tree, node_id, outcome, error, signature, recovers)


def _end_with(
    unit: Unit,
    tree: Tree,
    node_id: str,
    outcome: e.Outcome,
    value: Draft,
    signature: str | None,
    goes_on: bool,
) -> None:
    drafts = [value]
    keeps_repeating = tree.repeats.get(signature or "", 0) + 1 >= limits.EQUAL_ERRORS
    if goes_on and tree.entry_node and not (keeps_repeating or tree.calls[node_id].no_entry):
        drafts.append(call_draft(tree.entry_node))
    chain = Linker(unit.now // 1000).chain((((), draft) for draft in drafts), node_id, None)
    conclude(unit, tree, node_id, outcome, [chain], signature=signature)
