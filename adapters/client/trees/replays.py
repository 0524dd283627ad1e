"""Starting a replay, and putting together the report that compares it with its original."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from tasktrail.adapters.client.connection import Connection, with_command_id
from tasktrail.adapters.client.deadlines import deadline_in, next_wait_s
from tasktrail.adapters.client.fetching import all_items
from tasktrail.adapters.client.trees.reading import TreeReader
from tasktrail.commands.trees.replays.starting import ReplayTree
from tasktrail.domain.trees import arguments
from tasktrail.domain.trees.replays import matching
from tasktrail.domain.trees.replays.replay import ReplayStatus
from tasktrail.domain.trees.replays.views import CallPlace, ReplayedTurn, ReplayInfo, TurnSide
from tasktrail.domain.trees.views import Node
from tasktrail.domain.wire.errors import TasktrailError
from tasktrail.domain.wire.messages import Result


class ReportedCall(Result):
    """A call. In its `arguments`, each reference is replaced by the value that it stands for."""

    tree_id: str
    node_id: str
    name: str
    arguments: dict[str, Any]


class CallDifference(Result):
    """The calls that the two trees have at the same place of a turn. One may have none."""

    turn: int
    original: ReportedCall | None
    replay: ReportedCall | None


class ReportedTurn(Result):
    """The two answers of a turn. One that was interrupted, or has diverged, has none."""

    turn: int
    same_calls: bool
    original_answer: Any
    replay_answer: Any


class ReportedTree(Result):
    """`answer` and `seconds` cover the turns that were replayed, and the usage the whole tree."""

    tree_id: str
    answer: Any
    input_tokens: int
    output_tokens: int
    cost: float | None
    """In US dollars, if the price is known."""
    seconds: float


class ReplayReport(Result):
    """A replay beside its original. `same_calls` is true only for one that has completed."""

    tree_id: str
    replay_of: str
    status: ReplayStatus
    same_calls: bool
    difference: CallDifference | None
    diverged_at: ReportedCall | None
    original: ReportedTree
    replay: ReportedTree
    turns: list[ReportedTurn]
    planned_turns: int
    open_turns: int
    hidden_nodes: int


async def start(
    connection: Connection,
    tree_id: str,
    settings: Mapping[str, Any] | None,
    live_tools: Sequence[str] | None,
    destination: str | None,
    command_id: str | None = None,
) -> ReplayInfo:
    # Anything else is passed on as it is, to be refused by name. A string is a sequence too.
    is_listing = isinstance(live_tools, tuple | set | frozenset)
    fields = {
        "tree_id": tree_id,
        "settings": dict(settings) if isinstance(settings, Mapping) else settings,
        "live_tools": list(live_tools or ()) if is_listing else live_tools,
        "destination": destination,
        "command_id": command_id,
    }
    command = with_command_id(ReplayTree, fields)
    return ReplayInfo(**await connection.call("command.tree.replay", command))


async def report(connection: Connection, tree_id: str, timeout: float | None) -> ReplayReport:
    info, reader = await _wait(connection, tree_id, timeout), TreeReader(connection)
    listed = await all_items(connection, "replay.turns", {"tree_id": tree_id})
    turns = [ReplayedTurn.model_validate(turn) for turn in listed]
    old, new = [turn.original for turn in turns], [turn.replay for turn in turns]
    old_answers = await _answers(reader, info.replay_of, old)
    new_answers = await _answers(reader, tree_id, new)

    difference = None
    if differing := next((turn for turn in turns if not turn.same_calls), None):
        difference = CallDifference(
            turn=differing.turn,
            original=await _call(reader, differing.original.differing_call),
            replay=await _call(reader, differing.replay.differing_call),
        )
    return ReplayReport(
        tree_id=tree_id,
        replay_of=info.replay_of,
        status=info.status,
        same_calls=info.status == "completed" and difference is None,
        difference=difference,
        diverged_at=await _call(reader, info.diverged_at),
        original=await _tree(connection, info.replay_of, old, old_answers),
        replay=await _tree(connection, tree_id, new, new_answers),
        turns=[
            ReportedTurn(
                turn=turn.turn, same_calls=turn.same_calls, original_answer=was, replay_answer=now
            )
            for turn, was, now in zip(turns, old_answers, new_answers, strict=True)
        ],
        planned_turns=info.turns,
        open_turns=info.open_turns,
        hidden_nodes=info.hidden_nodes,
    )


async def _wait(connection: Connection, tree_id: str, timeout: float | None) -> ReplayInfo:
    deadline = deadline_in(timeout)
    while True:
        wait_s = next_wait_s(deadline)
        fields = {"tree_id": tree_id, "timeout_s": wait_s}
        info = ReplayInfo(**await connection.query("replay.get", fields, wait_s))
        if info.status != "running" or not next_wait_s(deadline):
            return info


async def _data(reader: TreeReader, tree_id: str, node_ids: Iterable[str | None]) -> dict[str, Any]:
    """The data of the nodes that the caller may read. It may have lost access to the original."""
    nodes: list[Node] = []
    try:
        nodes = await reader.get(tree_id, filter(None, node_ids))
    except TasktrailError as error:
        if error.code != "not_found":
            raise
    return {node.id: node.content.data for node in nodes}


async def _answers(reader: TreeReader, tree_id: str, turns: list[TurnSide]) -> list[Any]:
    found = await _data(reader, tree_id, (turn.answer_id for turn in turns))
    return [found.get(turn.answer_id or "") for turn in turns]


async def _call(reader: TreeReader, place: CallPlace | None) -> ReportedCall | None:
    if place is None:
        return None
    call = (await _data(reader, place.tree_id, [place.node_id])).get(place.node_id)
    if call is None:
        return None
    own = call.get("arguments", {})
    used = await _data(reader, place.tree_id, arguments.used_nodes(own))
    values = matching.with_values(own, dict.fromkeys(used, 0), used.__getitem__)
    return ReportedCall(**dict(place), name=call["name"], arguments=values)


async def _tree(
    connection: Connection, tree_id: str, turns: list[TurnSide], answers: list[Any]
) -> ReportedTree:
    usage = await connection.query("usage.get", {"tree_id": tree_id})
    return ReportedTree(
        tree_id=tree_id,
        answer=answers[-1] if answers else None,
        input_tokens=usage["input_tokens"],
        output_tokens=usage["output_tokens"],
        cost=usage["cost"],
        seconds=round(sum(turn.seconds for turn in turns), 6),
    )
