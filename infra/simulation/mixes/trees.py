"""Random commands on trees and their tool calls."""

from infra.simulation.mixes.fields import Mix, may_wait_for_peers, random_owner
from infra.simulation.mixes.jobs import wait_for_signal
from infra.simulation.picker import Fields, Picker, lease_of
from tasktrail import drafts


def _chains(pick: Picker) -> Fields:
    call = drafts.tool_call
    nodes = [call("t"), call("t"), call("unknown"), drafts.message("m", "user")]
    chains = [
        pick.rng.choices(nodes, k=pick.rng.randint(1, 3)) for _ in range(pick.one_of(1, 1, 2))
    ]
    return {"chains": chains, "on_error": pick.one_of("continue", "stop")}


def _append(pick: Picker) -> Fields:
    if pick.one_of(True, False):
        return _chains(pick) | random_owner(pick) | {"entry_node": "t"}
    tree_id, node_id = pick.node()
    return _chains(pick) | {"tree_id": tree_id, "after": pick.one_of(None, node_id)}


def _on_tree(pick: Picker) -> Fields:
    return {"tree_id": pick.tree().id}


def _cancel_call(pick: Picker) -> Fields:
    tree = pick.tree(lambda tree: tree.calls)
    return {"tree_id": tree.id, "node_id": pick.one_of(None, *tree.calls)}


def _wait_for_tree(pick: Picker) -> Fields:
    job = pick.leased()
    tree = pick.tree(lambda tree: may_wait_for_peers(job) or tree.parent_job_id == job.id)
    turn = pick.one_of(None, tree.turns or None)
    wait = {"key": pick.one_of(*"tu"), "tree_id": tree.id, "turn": turn}
    return lease_of(job) | wait | pick.one_of({}, {"stay": True})


def _say(pick: Picker) -> Fields:
    on_busy = pick.one_of("queue", "interject", "fork", "cancel")
    return _on_tree(pick) | {"text": "hi", "on_busy": on_busy}


def _subtasks(pick: Picker) -> Fields:
    return pick.lease(tool=True) | _chains(pick) | {"take_interjections": pick.one_of(True, False)}


TREES: Mix = {
    "command.tree.append": (3, _append),
    "command.tree.say": (3, _say),
    "command.tree.cancel": (1, _cancel_call),
    "command.tree.pause": (0.7, _on_tree),
    "command.tree.resume": (1, _on_tree),
    "query.tree.wait": (0.5, _on_tree),
    "command.lease.begin_call": (1, lambda pick: pick.lease(tool=True)),
    "command.lease.end_call with subtasks": (5, _subtasks),
    "command.lease.call_tool": (1, lambda pick: pick.keyed() | {"name": "t"}),
    "command.lease.append": (2, lambda pick: pick.keyed() | _chains(pick) | {"entry_node": "t"}),
    "command.lease.wait_for_tree": (8, _wait_for_tree),
    "command.lease.wait_for_signal": (2, wait_for_signal),
}
