"""`replay.get` and `replay.turns`."""

from tasktrail.commands.engine import declare
from tasktrail.commands.engine.requests import Hold, Reply
from tasktrail.commands.engine.unit import Unit
from tasktrail.commands.trees.guards import TREE_READER
from tasktrail.commands.trees.replays.streams import known_replay
from tasktrail.domain import limits
from tasktrail.domain.trees.replays import events as e
from tasktrail.domain.trees.replays.replay import Replay, stream
from tasktrail.domain.trees.replays.views import ReplayedTurn, ReplayInfo
from tasktrail.domain.trees.tree import Tree
from tasktrail.domain.wire import times
from tasktrail.domain.wire.errors import TasktrailError
from tasktrail.domain.wire.messages import ListQuery, Name, Page, Query, WaitTimeout
from tasktrail.domain.wire.paging import numeric_cursor, page


class GetReplay(Query):
    """The replay in this tree, as soon as it has ended or `timeout_s` has passed."""

    tree_id: Name
    timeout_s: WaitTimeout = limits.DEFAULT_WAIT_S


class ListReplayedTurns(ListQuery):
    """The turns that the replay in this tree has ended, each beside that of the original."""

    tree_id: Name


def _replay_in(unit: Unit, tree: Tree) -> Replay:
    if tree.replay_of is None:
        raise TasktrailError("not_found", f"tree {tree.id} is not a replay", "tree_id")
    return known_replay(unit, tree)


@declare.query("replay.get", who=TREE_READER, returns=ReplayInfo, may_hold=True)
def get_replay(unit: Unit, query: GetReplay, tree: Tree) -> Reply | Hold:
    replay = _replay_in(unit, tree)
    if replay.live and not unit.time_is_up:
        return Hold(stream(tree.id))
    return describe(tree, replay)


def describe(tree: Tree, replay: Replay) -> Reply:
    return {
        "tree_id": tree.id,
        "replay_of": tree.replay_of,
        "status": replay.status,
        "live_tools": replay.live_tools,
        "turns": replay.turns,
        "open_turns": replay.open_turns,
        "hidden_nodes": replay.hidden_nodes,
        "diverged_at": _call_in_replay(tree, replay.diverged_at),
    }


@declare.query("replay.turns", who=TREE_READER, returns=Page[ReplayedTurn])
def list_turns(unit: Unit, query: ListReplayedTurns, tree: Tree) -> Reply:
    after = numeric_cursor(query.cursor) or 0
    versions = _replay_in(unit, tree).comparisons[after : after + query.limit + 1]
    refs = [(stream(tree.id), version) for version in versions]
    unit.load_events(refs)
    compared = (unit.event(*ref).body_as(e.TurnCompared) for ref in refs)
    return page(((one.turn, _turn_view(tree, one)) for one in compared), query.limit)


def _turn_view(tree: Tree, compared: e.TurnCompared) -> Reply:
    difference = compared.difference
    return {
        "turn": compared.turn,
        "same_calls": difference is None,
        "original": {
            "answer_id": compared.original_answer,
            "differing_call": _place(tree.replay_of, difference.original if difference else None),
            "seconds": compared.original_elapsed / times.SECOND,
        },
        "replay": {
            "answer_id": compared.answer,
            "differing_call": _call_in_replay(tree, difference),
            "seconds": compared.elapsed / times.SECOND,
        },
    }


def _call_in_replay(tree: Tree, difference: e.Difference | None) -> Reply | None:
    return _place(difference.replay_tree_id or tree.id, difference.replay) if difference else None


def _place(tree_id: str | None, node_id: str | None) -> Reply | None:
    return {"tree_id": tree_id, "node_id": node_id} if node_id else None
