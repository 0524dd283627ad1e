"""Starting and finishing every call of a tree that can move now.

This is a loop and not a recursion, so that a deep tree cannot overflow the stack.
"""

from tasktrail.commands.engine.unit import Unit
from tasktrail.commands.trees import call_jobs, outcomes, overtaking, turns
from tasktrail.commands.trees.guards import record
from tasktrail.domain.trees import events as e
from tasktrail.domain.trees.tree import Tree


def advance(unit: Unit, tree: Tree) -> None:
    outer = unit.cause
    while tree.busy:
        if tree.movable:
            for node_id in list(tree.movable):
                _move(unit, tree, node_id)
        elif not tree.calls and tree.queued_turns:
            turns.begin_queued(unit, tree, next(iter(tree.queued_turns)))
        elif not tree.calls:
            record(unit, tree, e.Finished())
        elif tree.rejoining and overtaking.is_tip_free(unit, tree):
            overtaking.rejoin(unit, tree, next(iter(tree.rejoining)))
        elif tree.talks and overtaking.may_talk(unit, tree):
            turns.begin_queued(unit, tree, next(iter(tree.talks)))
        else:
            break
    unit.cause = outer


def _move(unit: Unit, tree: Tree, node_id: str) -> None:
    call = tree.calls[node_id]
    unit.cause = call.since
    if call.state == "ended":
        finished = record(unit, tree, e.CallFinished(node_id=node_id, answer=call.answer))
        unit.cause = finished.position
        for turn in [turn for turn, last in tree.turn_calls.items() if last == node_id]:
            turns.end(unit, tree, turn, call.answer)
    elif call.must_skip:
        message = "not executed, since an earlier call in its chain failed"
        outcomes.fail(unit, tree, node_id, "skipped", message, "skipped")
    else:
        call_jobs.start(unit, tree, node_id)
