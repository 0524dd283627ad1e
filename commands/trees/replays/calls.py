"""What keeps a replay from running tools. Every call of every tree passes here before its job.

The rule holds for the whole life of a replay's tree, and in the trees that its live tools make.
"""

from tasktrail.commands.engine.unit import Unit
from tasktrail.commands.trees import control, outcomes
from tasktrail.commands.trees.guards import find_node, known_node, known_tree
from tasktrail.commands.trees.replays import copies, turns
from tasktrail.commands.trees.replays.streams import (
    planned_turn,
    record_in_replay,
    replay_above,
    tree_of_job,
)
from tasktrail.domain.jobs.job import Job
from tasktrail.domain.trees import arguments, placeholders, tools
from tasktrail.domain.trees.drafts import Draft
from tasktrail.domain.trees.linking import Linker
from tasktrail.domain.trees.replays import events as e
from tasktrail.domain.trees.replays import matching
from tasktrail.domain.trees.replays.replay import MadeCall, Replay
from tasktrail.domain.trees.tree import Tree
from tasktrail.domain.wire.errors import TasktrailError

DIVERGED = "diverged"


def intercept(unit: Unit, tree: Tree, node_id: str) -> bool:
    """End the call if a replay does not let it run, and return whether it has ended."""
    call = tree.calls[node_id]
    # A stalled call has passed here already.
    if call.state == "stalled" or (replay := replay_above(unit, tree)) is None:
        return False
    may_run = call.tool in replay.live_tools or _is_standard(unit, call.tool)
    if tree.id != replay.tree_id or matching.is_agent(call.tool, tree.entry_node):
        if not may_run:
            _diverge(unit, tree, replay, node_id, [])
        elif tree.id == replay.tree_id and call.tool == tree.entry_node:
            turns.interject_if_due(unit, tree, replay)
        return not may_run

    made = _describe(unit, tree, node_id)
    made.recorded = replay.recorded_for(call.tool, made.fingerprint)
    if made.recorded:
        turn, index = made.recorded
        recorded = planned_turn(unit, replay, turn).calls[index]
        made.ends_turn = recorded.ends_turn and turn == replay.turn
        record_in_replay(unit, tree, made, call.restriction)
        _end_as_recorded(unit, tree, replay, node_id, recorded)
        if made.ends_turn:
            control.cancel_all(unit, tree, tree.created_by)
        return True
    if may_run:
        record_in_replay(unit, tree, made, call.restriction)
        return False
    direct = [MadeCall(made.position, node_id, made.tool, made.fingerprint)]
    _diverge(unit, tree, replay, node_id, direct if made.is_direct else [])
    return True


def require_live(unit: Unit, job: Job, tool: str) -> None:
    """Refuse a `call_tool` of a tool that is not live, by code that works for a replay."""
    replay = replay_above(unit, tree_of_job(unit, job))
    if replay and tool not in replay.live_tools:
        message = f"this is a replay, and tool {tool!r} is not among its live_tools"
        raise TasktrailError("forbidden", message, "name", "not_live")


def _is_standard(unit: Unit, tool: str) -> bool:
    """If no worker offers the name, stored code or a client's tool could run under it."""
    return tool in matching.STANDARD_TOOLS and unit.handler(tools.handler_of(tool)) is not None


def _describe(unit: Unit, tree: Tree, node_id: str) -> e.CallMade:
    call, node = tree.calls[node_id], known_node(unit, tree.id, node_id)
    author = unit.rights_of(call.author, call.restriction)
    own = unit.inputs.data(tree.id, node_id).get("arguments", {})
    used = (find_node(unit, tree.id, one) for one in arguments.used_nodes(own))
    sizes = {one.id: one.size for one in used if one and one.is_readable_by(author)}
    values = matching.with_values(own, sizes, lambda one: unit.inputs.data(tree.id, one))
    parent = known_node(unit, tree.id, node.parent_id) if node.parent_id else None
    return e.CallMade(
        node_id=node_id,
        position=node.position,
        tool=call.tool,
        fingerprint=matching.call_fingerprint(call.tool, values),
        is_direct=parent is None or matching.is_agent(parent.tool, tree.entry_node),
    )


def _end_as_recorded(
    unit: Unit, tree: Tree, replay: Replay, node_id: str, recorded: e.RecordedCall
) -> None:
    chains = copies.copy(unit, replay, tree.replay_of or "", recorded.nodes)
    if recorded.outcome == "subtasks":
        # The calls among them come back here, and find their own recorded outcomes.
        if tree.calls[node_id].no_entry:
            chains = [[one for one in chain if not _enters(tree, one)] for chain in chains]
        linker = Linker(unit.now // 1000)
        linked = [linker.chain((((), one) for one in c), node_id, None) for c in chains if c]
        outcomes.conclude(unit, tree, node_id, "subtasks", linked, stops=recorded.nodes.stops)
        return
    data = chains[0][0]["content"]["data"]
    if recorded.outcome == "result":
        outcomes.succeed(unit, tree, node_id, data)
        return
    # An imported error can be any value.
    error = data if isinstance(data, dict) else {}
    code, message = error.get("code", "error"), placeholders.as_text(error.get("message", data))
    outcomes.fail(unit, tree, node_id, code, message, recorded.outcome)


def _enters(tree: Tree, draft: Draft) -> bool:
    content = draft["content"]
    return bool(content["type"] == "functioncall" and content["data"]["name"] == tree.entry_node)


def _diverge(unit: Unit, tree: Tree, replay: Replay, node_id: str, direct: list[MadeCall]) -> None:
    """End the replay, and close every call, so that the model is not asked again."""
    top = known_tree(unit, replay.tree_id)
    if replay.live:
        at = e.Difference(replay=node_id, replay_tree_id=None if tree is top else tree.id)
        difference = turns.first_difference(unit, replay, direct, is_whole=False)
        turns.compare(unit, top, replay, difference or at, None)
        turns.end(unit, top, "diverged", at)

    message = (
        f"not executed, since this is a replay, and a call of {tree.calls[node_id].tool!r} "
        "has no recorded result and is not among the live_tools"
    )
    for one in (tree, top):
        waiting = [key for key, call in one.calls.items() if call.state in ("pending", "stalled")]
        for call_id in waiting:
            outcomes.fail(unit, one, call_id, DIVERGED, message, "skipped")
        control.cancel_all(unit, one, "the end of the replay")
