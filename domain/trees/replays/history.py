"""Telling a tree's nodes apart: what its user has said, and what each call has returned.

A node that a user has said begins or extends a turn. Any other node belongs to the turn of the node
that it follows.
"""

from bisect import bisect
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import groupby

from tasktrail.domain.log.events import Event
from tasktrail.domain.trees import events as e
from tasktrail.domain.trees.node import identity
from tasktrail.domain.trees.replays.matching import is_agent

_APPENDS = ("tree.append", "lease.append")
_OUTCOMES = ("toolresult", "error")


@dataclass(eq=False, slots=True)
class PastNode:
    id: str
    event: Event
    body: e.NodeAppended
    prior: "PastNode | None"
    parent: "PastNode | None"
    turn: "PastTurn | None" = None
    is_said: bool = False
    outcome: list["PastNode"] = field(default_factory=list)
    """For a call, the nodes of its outcome."""

    @property
    def before(self) -> "PastNode | None":
        return self.prior or self.parent

    @property
    def role(self) -> str:
        return str(self.body.node["role"])

    @property
    def is_call(self) -> bool:
        return self.body.type == "functioncall"

    @property
    def is_imported(self) -> bool:
        return self.event.command == "tree.import"


@dataclass(eq=False, slots=True)
class PastTurn:
    said: list[PastNode] = field(default_factory=list)
    followed_by: list[PastNode] = field(default_factory=list)
    taken_by: PastNode | None = None
    """For an interjection, the call that has gone on with it."""
    interjects: bool = False


class History:
    def __init__(
        self, nodes: Iterable[Event], changes: Iterable[Event], entry_node: str | None
    ) -> None:
        """`nodes` are the events of all the tree's nodes, and `changes` those of its stream."""
        self._entry_node = entry_node
        self.nodes: dict[str, PastNode] = {}
        self.ended: dict[str, Event] = {}
        self.finished: dict[str, Event] = {}
        self.stopping: set[str] = set()
        """The calls that were appended with `on_error: stop`."""
        self._turns: list[PastTurn] = []
        self._started: dict[str, e.TurnStarted] = {}
        self._turn_of_call: dict[str, int | None] = {}
        self._numbered: dict[int | None, PastTurn] = {}
        self._changes: set[int] = set()
        self._appends: list[int] = []
        self._tip: str | None = None

        for event in nodes:
            body, node_id = event.body_as(e.NodeAppended), identity(event.stream)[1]
            prior, parent = (self.nodes.get(body.node.get(n, "")) for n in ("priorID", "parentID"))
            self.nodes[node_id] = PastNode(node_id, event, body, prior, parent)
        for event in changes:
            self._follow(event)
        self._lineage = self._lineage_of_tip()
        for _, together in groupby(self.nodes.values(), self._append_of):
            self._sort(list(together))

    @property
    def turns(self) -> list[PastTurn]:
        """The turns that lead to the tip. Those of a branch that was given up are left out."""
        return [turn for turn in self._turns if not self._lineage.isdisjoint(turn.said)]

    def is_agent(self, node: PastNode) -> bool:
        return node.is_call and bool(node.body.entry or is_agent(node.body.tool, self._entry_node))

    def _follow(self, event: Event) -> None:
        self._changes.add(event.position)
        match body := event.body:
            case e.Grew():
                self._appends.append(event.position)
                self._tip = body.tip_path[-1] if body.tip_path else self._tip
            case e.CallOpened():
                self._turn_of_call[body.node_id] = body.turn
                if body.stops:
                    self.stopping.add(body.node_id)
            case e.CallEnded():
                self.ended[body.node_id] = event
            case e.CallFinished():
                self.finished[body.node_id] = event
            case e.TurnStarted():
                self._started |= dict.fromkeys(body.node_ids, body)

    def _lineage_of_tip(self) -> set[PastNode]:
        lineage, node = set(), self.nodes.get(self._tip or "")
        while node:
            lineage.add(node)
            node = node.before
        return lineage

    def _append_of(self, node: PastNode) -> int:
        return bisect(self._appends, node.event.position)

    def _sort(self, together: Sequence[PastNode]) -> None:
        """Sort the nodes of one append, outcome or import into their turns."""
        first = together[0]
        ended = self.ended.get(first.parent.id) if first.parent else None
        if first.is_imported:
            for node in together:
                self._sort_imported(node)
        elif ended and first.event.position < ended.position:
            for node in together:
                self._sort_outcome(node)
        elif self._is_from_user(together):
            turn = self._new_turn()
            for node in together:
                self._say(node, turn)
        else:
            # Such a call can go on with an earlier turn than the one that it follows.
            for node in together:
                self._inherit_turn(node, self._numbered.get(self._turn_of_call.get(node.id)))

    def _is_from_user(self, together: Sequence[PastNode]) -> bool:
        """The engine appends nodes too, for example to bring in a result that has come late."""
        first = together[0]
        # What the engine appends is caused by an event of the tree, even within a user's command.
        is_appended = first.event.command in _APPENDS and first.event.cause not in self._changes
        if first.before is None or is_appended:
            return True
        return any(node.role == "user" for node in together)

    def _sort_outcome(self, node: PastNode) -> None:
        started = self._started.get(node.id)
        if started and node.role == "user":
            begins = node.id == started.node_ids[0]
            turn = self._new_turn(interjects=True) if begins else self._turns[-1]
            turn.taken_by = self.nodes[started.node_ids[-1]]
            self._say(node, turn)
        else:
            self._inherit_turn(node)
            assert node.parent
            node.parent.outcome.append(node)

    def _sort_imported(self, node: PastNode) -> None:
        """An archive does not say who has appended a node, so go by its role and its place."""
        prior, parent = node.prior, node.parent
        is_input = node.role in ("user", "system") and node.body.type not in (*_OUTCOMES, "return")
        is_input |= node.body.type == "tooldefinition"
        # The engine and the agent label their own system messages, such as a summary.
        if parent and node.role == "system" and "label" in node.body.node:
            is_input = False
        if prior and prior.is_said and not prior.is_call and prior.turn:
            is_entry_call = node.is_call and node.body.tool == self._entry_node
            if is_input and prior.turn.interjects and prior.body.type == "message":
                self._say(node, self._new_turn(interjects=True))
                return
            if is_input or is_entry_call:
                self._say(node, prior.turn)
                return
        if is_input and self._may_begin_turn(node):
            self._say(node, self._new_turn(interjects=bool(parent and not prior)))
            return
        self._inherit_turn(node)
        # In a flat list of drafts, a result follows its call and is not beneath it.
        if prior and prior.is_call and not prior.outcome and node.body.type in _OUTCOMES:
            prior.outcome.append(node)
        elif parent and parent.turn is node.turn:
            parent.outcome.append(node)

    def _may_begin_turn(self, node: PastNode) -> bool:
        if node.prior:
            return node.prior in self._lineage
        if node.parent is None:
            return True
        # A chain under the entry node begins with a user's node only for an interjection.
        return node.role == "user" and node.parent.body.tool == self._entry_node

    def _new_turn(self, *, interjects: bool = False) -> PastTurn:
        self._turns.append(PastTurn(interjects=interjects))
        return self._turns[-1]

    def _say(self, node: PastNode, turn: PastTurn) -> None:
        node.turn, node.is_said = turn, True
        turn.said.append(node)
        if started := self._started.get(node.id):
            self._numbered[started.turn] = turn

    def _inherit_turn(self, node: PastNode, turn: PastTurn | None = None) -> None:
        node.turn = turn or (node.before.turn if node.before else None)
        if node.turn:
            node.turn.followed_by.append(node)
