"""Saying a replay's turns one after the other, and comparing each with the original's."""

from collections.abc import Sequence

from tasktrail.commands.engine.unit import Unit
from tasktrail.commands.trees.guards import known_node, known_tree, record
from tasktrail.commands.trees.new_nodes import NodeRecorder
from tasktrail.commands.trees.replays import copies
from tasktrail.commands.trees.replays.streams import known_replay, planned_turn, record_in_replay
from tasktrail.domain.log.events import Event
from tasktrail.domain.trees import events as trees
from tasktrail.domain.trees.drafts import Draft, call_draft
from tasktrail.domain.trees.linking import Linker
from tasktrail.domain.trees.replays import events as e
from tasktrail.domain.trees.replays import matching
from tasktrail.domain.trees.replays.replay import MadeCall, Replay
from tasktrail.domain.trees.replays.script import turn_end
from tasktrail.domain.trees.tree import Tree


def continue_replay(unit: Unit, finished: Event) -> None:
    """The reaction to `tree.finished`: compare the turn that has ended, and say the next."""
    tree = known_tree(unit, finished.subject)
    if tree.replay_of is None or tree.busy or not (replay := known_replay(unit, tree)).live:
        return
    # Whatever follows someone else's turn is no longer the same conversation.
    if tree.turns != replay.tree_turn:
        end(unit, tree, "cancelled")
        return

    status: trees.TurnEnd = "answered"
    if tree.answer and known_node(unit, tree.id, tree.answer).type == "error":
        status = turn_end("error", unit.inputs.data(tree.id, tree.answer))
    is_whole = status == "answered"
    compare(unit, tree, replay, first_difference(unit, replay, is_whole=is_whole), tree.answer)
    if status == "cancelled" and not replay.is_cut_short:
        end(unit, tree, "cancelled")
    elif status == "failed" and planned_turn(unit, replay, replay.turn).status != "failed":
        end(unit, tree, "failed")
    elif replay.turn == replay.turns:
        end(unit, tree, "completed")
    else:
        say_next(unit, tree, replay)


def first_difference(
    unit: Unit, replay: Replay, more: Sequence[MadeCall] = (), *, is_whole: bool
) -> e.Difference | None:
    recorded = [call for call in planned_turn(unit, replay, replay.turn).calls if call.is_direct]
    # Parallel calls may start in any order, so go by the order of their nodes.
    made = sorted([*replay.made, *more], key=lambda call: call.position)
    return matching.first_difference(recorded, made, is_whole=is_whole)


def compare(
    unit: Unit, tree: Tree, replay: Replay, difference: e.Difference | None, answer: str | None
) -> None:
    planned = planned_turn(unit, replay, replay.turn)
    compared = e.TurnCompared(
        turn=replay.turn,
        difference=difference,
        answer=answer,
        elapsed=unit.now - replay.turn_begun_at,
        original_answer=planned.answer,
        original_elapsed=planned.elapsed,
    )
    record_in_replay(unit, tree, compared)


def end(unit: Unit, tree: Tree, status: e.ReplayEnd, at: e.Difference | None = None) -> None:
    record_in_replay(unit, tree, e.Ended(status=status, diverged_at=at))


def say_next(unit: Unit, tree: Tree, replay: Replay) -> None:
    planned, turn = _begin_next(unit, tree, replay)
    node_ids: list[str] = []
    for excerpt in planned.said:
        chains = copies.copy(unit, replay, tree.replay_of or "", excerpt)
        if excerpt is planned.said[-1] and planned.calls_entry and tree.entry_node:
            chains[-1].append(call_draft(tree.entry_node))
        if chains:
            node_ids += _append(unit, tree, chains, excerpt.stops, turn)
    # A turn ends when the last of its nodes finishes, which must be a call.
    while node_ids[-1] not in tree.calls:
        node_ids.pop()
    record(unit, tree, trees.TurnStarted(turn=turn, node_ids=node_ids))


def _begin_next(unit: Unit, tree: Tree, replay: Replay) -> tuple[e.TurnPlanned, int]:
    record_in_replay(unit, tree, e.TurnBegun(turn=replay.turn + 1, tree_turn=tree.turns + 1))
    return planned_turn(unit, replay, replay.turn), replay.tree_turn


def _append(unit: Unit, tree: Tree, chains: list[list[Draft]], stops: bool, turn: int) -> list[str]:
    """Append where `tree.append` would, and return the ids of the new nodes."""
    after = tree.tip_path[-1 if tree.entry_node else 0] if tree.tip_path else None
    parent_id = known_node(unit, tree.id, after).parent_id if after else None
    linker = Linker(unit.now // 1000)
    linked = [linker.chain((((), one) for one in chain), parent_id, after) for chain in chains]
    recorder = NodeRecorder(unit, tree, unit.rights_of(tree.created_by))
    recorder.add_chains(linked, tree.created_by, stops=stops, turn=turn)
    return [node["id"] for chain in linked for _, node in chain]


def interject_if_due(unit: Unit, tree: Tree, replay: Replay) -> None:
    """Before an entry call starts, queue what the user interjected after as many calls."""
    while replay.live and replay.turn < replay.turns and tree.turns == replay.tree_turn:
        if not planned_turn(unit, replay, replay.turn + 1).interjects:
            return
        recorded = planned_turn(unit, replay, replay.turn).calls
        if len(replay.made) < sum(call.is_direct for call in recorded):
            return
        compare(unit, tree, replay, first_difference(unit, replay, is_whole=True), None)
        planned, turn = _begin_next(unit, tree, replay)
        [[*attached, message]] = copies.copy(unit, replay, tree.replay_of or "", planned.said[0])
        inline, blob = unit.inline_or_blob(message["content"])
        queued = trees.TurnQueued(
            turn=turn,
            author=tree.created_by,
            content=inline,
            content_blob=blob,
            files=attached[0]["content"]["data"] if attached else None,
            interjects=True,
        )
        record(unit, tree, queued)
