"""Writing the script of a replay from the history of its original.

A node goes into the script only if two readers may both read it: whoever asks for the replay, and
the agent as it worked on that turn. So neither the caller nor the model learns anything new.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from tasktrail.domain.access.access import Access
from tasktrail.domain.access.callers import Caller
from tasktrail.domain.trees import arguments, placeholders
from tasktrail.domain.trees import events as trees
from tasktrail.domain.trees.drafts import VALUE_TYPES
from tasktrail.domain.trees.replays import matching
from tasktrail.domain.trees.replays.events import Excerpt, RecordedCall, TurnPlanned
from tasktrail.domain.trees.replays.history import History, PastNode, PastTurn


@dataclass(slots=True)
class Script:
    entry_node: str | None
    tool_settings: dict[str, dict[str, Any]]
    turns: list[TurnPlanned] = field(default_factory=list)
    open_turns: int = 0
    hidden_nodes: int = 0
    file_ids: dict[str, None] = field(default_factory=dict)
    tools: set[str] = field(default_factory=set)
    """The tools that the script's nodes call or define."""
    is_restricted: bool = False
    """Whether the script has a node that not everyone of the original's owner may read."""


def turn_end(answer_type: str | None, data: Any) -> trees.TurnEnd:
    if answer_type != "error":
        return "answered"
    return "cancelled" if isinstance(data, dict) and data.get("code") == "cancelled" else "failed"


class ScriptWriter:
    def __init__(
        self,
        script: Script,
        history: History,
        caller: Caller,
        data_of: Callable[[trees.NodeAppended], Any],
    ) -> None:
        self._script = script
        self._history = history
        self._caller = caller
        self._data_of = data_of
        self._agent = caller

    def write(self) -> None:
        script, turns = self._script, self._history.turns
        # What was appended without a call, such as a system message, waits for the next turn.
        waiting: list[Excerpt] = []
        previous: PastTurn | None = None
        for number, turn in enumerate(turns):
            if self._is_open(turn):
                script.open_turns = sum(map(self._asks, turns[number:]))
                return
            opener = _last_call(turn) or turn.said[-1]
            self._agent = self._rights_of(opener)
            if not self._may_read(opener):
                script.hidden_nodes += len(turn.said) + len(turn.followed_by)
                continue
            said = self._excerpt(turn.said)
            if not self._asks(turn):
                waiting.append(said)
            elif said.chains:
                planned = self._planned(turn, [*waiting, said])
                if previous and turn.interjects and not waiting and self._is_message(said):
                    planned.interjects = True
                    _interrupt(script.turns[-1], _elapsed(previous.said[0], turn.said[0]))
                script.turns.append(planned)
                waiting, previous = [], turn

    def _is_open(self, turn: PastTurn) -> bool:
        calls = (one for one in (*turn.said, turn.taken_by) if one and one.is_call)
        return any(not (one.is_imported or one.id in self._history.finished) for one in calls)

    def _asks(self, turn: PastTurn) -> bool:
        """Whether the turn sets work going. An interjection or an archive may lack its call."""
        if any(node.is_call for node in turn.said):
            return True
        is_imported = any(node.is_imported and node.role == "user" for node in turn.said)
        return bool(self._script.entry_node and (turn.interjects or is_imported))

    def _rights_of(self, node: PastNode) -> Caller:
        """The rights of the tree's owner, and for a call also those that its `acl` gives it."""
        restriction = node.event.restriction if node.is_call else None
        return Access().acting_for(node.event.owner or "", restriction)

    def _may_read(self, node: PastNode) -> bool:
        return self._caller.may_see(node.event) and self._agent.may_see(node.event)

    def _take(self, node: PastNode) -> bool:
        """Note what the script needs for this node, and return whether it may have the node."""
        script = self._script
        if not self._may_read(node):
            script.hidden_nodes += 1
            return False
        script.is_restricted |= node.event.restriction is not None
        if node.body.tool:
            script.tools.add(node.body.tool)
        if node.body.type == "files":
            script.file_ids |= dict.fromkeys(self._data_of(node.body))
        return True

    def _is_message(self, said: Excerpt) -> bool:
        """Whether the turn has the shape that can be queued: files if any, and then a message."""
        types = [self._history.nodes[one].body.type for one in said.chains[0]]
        return types in (["message"], ["files", "message"])

    def _planned(self, turn: PastTurn, said: list[Excerpt]) -> TurnPlanned:
        planned = TurnPlanned(turn=len(self._script.turns) + 1, said=said, calls=[])
        planned.calls_entry = not any(node.is_call for node in turn.said)
        last_call, finished_at = _last_call(turn), None
        if last_call and (finished := self._history.finished.get(last_call.id)):
            answer = self._history.nodes.get(finished.body_as(trees.CallFinished).answer or "")
            planned.elapsed, finished_at = finished.at - turn.said[0].event.at, finished.at
        else:
            values = [node for node in turn.followed_by if node.body.type in VALUE_TYPES]
            answer = values[-1] if values else None
            planned.elapsed = _elapsed(turn.said[0], answer) if answer else 0
        if answer and self._take(answer):
            planned.answer = answer.id
            planned.status = turn_end(answer.body.type, self._data_of(answer.body))

        calls = (node for node in (*turn.said, *turn.followed_by) if node.is_call)
        planned.calls = list(filter(None, map(self._recorded, calls)))
        for call in planned.calls:
            if call.outcome == planned.status == "cancelled":
                ended = self._history.ended.get(call.node_id)
                call.ends_turn = ended is None or ended.at == finished_at
        return planned

    def _recorded(self, call: PastNode) -> RecordedCall | None:
        history, nodes, tool = self._history, call.outcome, call.body.tool or ""
        if history.is_agent(call) or (outcome := self._outcome_of(call)) in (None, "skipped"):
            return None
        if not self._take(call):
            return None
        excerpt = self._excerpt(nodes if outcome == "subtasks" else nodes[:1])
        if nodes and not excerpt.chains:
            return None
        own = self._data_of(call.body).get("arguments", {})
        sizes = {one.id: _size(one) for one in self._readable(arguments.used_nodes(own))}
        values = matching.with_values(own, sizes, lambda n: self._data_of(history.nodes[n].body))
        return RecordedCall(
            node_id=call.id,
            tool=tool,
            fingerprint=matching.call_fingerprint(tool, values),
            is_direct=call.parent is None or history.is_agent(call.parent),
            outcome=outcome,
            nodes=excerpt,
        )

    def _outcome_of(self, call: PastNode) -> trees.Outcome | None:
        if ended := self._history.ended.get(call.id):
            return ended.body_as(trees.CallEnded).outcome
        if not (call.is_imported and call.outcome):
            return None
        first, *rest = call.outcome
        if all(node.body.entry for node in rest):
            if first.body.type == "toolresult":
                return "result"
            if first.body.type == "error":
                was_cancelled = turn_end("error", self._data_of(first.body)) == "cancelled"
                return "cancelled" if was_cancelled else "error"
        return "subtasks"

    def _excerpt(self, nodes: Sequence[PastNode]) -> Excerpt:
        chains: list[list[str]] = []
        chain_of: dict[PastNode | None, list[str]] = {}
        named: list[str] = []
        for node in nodes:
            if (chain := chain_of.pop(node.prior, None)) is None:
                chains.append(chain := [])
            chain_of[node] = chain
            if self._take(node):
                chain.append(node.id)
                named += self._named_by(node)
        return Excerpt(
            chains=[chain for chain in chains if chain],
            stops=any(node.id in self._history.stopping for node in nodes),
            uses=[node.id for node in self._readable(named)],
        )

    def _named_by(self, node: PastNode) -> list[str]:
        if node.is_call:
            return arguments.used_nodes(self._data_of(node.body).get("arguments", {}))
        return placeholders.named(self._data_of(node.body)) if node.body.type == "message" else []

    def _readable(self, node_ids: Iterable[str]) -> list[PastNode]:
        found = map(self._history.nodes.get, dict.fromkeys(node_ids))
        return [node for node in found if node and self._take(node)]


def _last_call(turn: PastTurn) -> PastNode | None:
    return turn.taken_by or next((node for node in reversed(turn.said) if node.is_call), None)


def _interrupt(turn: TurnPlanned, elapsed: int) -> None:
    """The answer that ends an interrupted turn belongs to the interjection."""
    turn.status, turn.answer, turn.elapsed = "answered", None, elapsed


def _elapsed(first: PastNode, last: PastNode) -> int:
    if not first.is_imported:
        return last.event.at - first.event.at
    began, ended = (node.body.node.get("created_at") for node in (first, last))
    return max(0, 1000 * (ended - began)) if began and ended else 0


def _size(node: PastNode) -> int:
    return node.body.content_blob.size if node.body.content_blob else len(node.event.state)
