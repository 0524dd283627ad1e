"""Going on with a conversation while its calls wait for a person.

A `talk` turn goes at the tip like any other, but its entry call does not wait for the open calls.
They are *overtaken*: they go on in their own place and order, which is no longer the tip.

An overtaken entry call would answer without knowing what was said since. So it does not run. Once
the tip is free, the outcomes that it would have read are repeated there, and a new entry call runs
in its place. The old call finishes with the new one, and so its turn ends with the new answer.

    U1  refund  entry₁  (note)  U2  entry₂{answer}  (note, refund's result)  entry₃{answer}
                  └──────────────────── finishes with ─────────────────────────┘
"""

from collections.abc import Iterable

from tasktrail.commands.engine.unit import Unit
from tasktrail.commands.trees import notes, questions
from tasktrail.commands.trees.call_waits import awaited_signal
from tasktrail.commands.trees.guards import record
from tasktrail.commands.trees.new_nodes import NodeRecorder, Overtaking, linked_after
from tasktrail.domain.trees import agent
from tasktrail.domain.trees import events as e
from tasktrail.domain.trees.drafts import call_draft
from tasktrail.domain.trees.tree import Tree


def may_talk(unit: Unit, tree: Tree) -> bool:
    """Whether the tree's work only waits for signals, and asks its user nothing."""
    return _only_wait(unit, tree, reversed(tree.calls)) and not any(
        map(questions.is_question, tree.calls.values())
    )


def is_tip_free(unit: Unit, tree: Tree) -> bool:
    """Whether the work at the tip, if there is any, only waits for signals."""
    newest_first = reversed(tree.calls.items())
    at_tip = (node_id for node_id, call in newest_first if not tree.is_overtaken(call))
    return _only_wait(unit, tree, at_tip)


def _only_wait(unit: Unit, tree: Tree, node_ids: Iterable[str]) -> bool:
    """Give the newest call first. It is the likeliest to be running, which ends the search."""
    return all(
        tree.calls[node_id].state in ("pending", "ended") or awaited_signal(unit, tree, node_id)
        for node_id in node_ids
    )


def rejoin(unit: Unit, tree: Tree, node_id: str) -> None:
    """End an overtaken entry call, and make it again at the tip."""
    call = tree.calls[node_id]
    unit.cause = call.since
    # Other outcomes are left for their own entry calls, so that each of those has news to answer.
    own = [one for one, outcome in tree.late.items() if outcome.lap == call.lap]
    tip = notes.tell_of_open_calls(unit, tree, tree.tip)
    if own:
        tip = notes.tell_outcomes(unit, tree, own, tip)
    else:
        tip = notes.tell_to_go_on(unit, tree, call.restriction, tip)

    arguments = unit.inputs.data(tree.id, node_id).get("arguments")
    draft = call_draft(call.tool, arguments) | {"label": [agent.RESUMES + node_id]}
    chain = linked_after(unit, tree, [draft], tip)
    recorder = NodeRecorder(unit, tree, unit.rights_of(call.author, call.restriction))
    recorder.add_chains([chain], call.author, turn=call.turn, overtaking=Overtaking(node_id))
    ended = e.CallEnded(node_id=node_id, outcome="subtasks", answer_from=chain[0].node["id"])
    record(unit, tree, ended)
