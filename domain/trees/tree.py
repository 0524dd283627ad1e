"""The tree aggregate.

Only calls have a state: any other node is finished when the nearest call before it is. So the
aggregate holds the unfinished calls, and a call that it does not hold is finished for good.

    pending ──▶ (stalled) ──▶ started ──▶ ended ──▶ finished
       └────────────┴─── closed unexecuted ──┘

A pending call starts when the call before it has finished. An ended one finishes when that, and
every call directly under it, has.

While calls wait for a person, the conversation can go on past them. They are then *overtaken*, and
so is every call that they lead to. `commands/trees/overtaking.py` tells how they rejoin it.
"""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from tasktrail.domain import limits
from tasktrail.domain.jobs.job import derived_id
from tasktrail.domain.log.events import Event
from tasktrail.domain.log.restrictions import Restriction
from tasktrail.domain.trees import events as e

_LATE_OUTCOMES = 256
"""The most that are kept for telling. It is twice the calls that a model can make in one reply."""


def stream(tree_id: str) -> str:
    return f"tree/{tree_id}"


def keyed_id(log_id: str, principal: str, key: str) -> str:
    return derived_id("tree", log_id, principal, key)


@dataclass(slots=True)
class Call:
    tool: str
    author: str
    since: int
    """The position of the last event that affected the call. It is the cause of the next one."""
    state: Literal["pending", "stalled", "started", "ended"] = "pending"
    under: str | None = None
    after: str | None = None
    below: dict[str, None] = field(default_factory=dict)
    """The unfinished calls directly under this one, as an ordered set."""
    followers: list[str] = field(default_factory=list)
    """The calls that wait for this one to finish."""
    stops: bool = False
    must_skip: bool = False
    failed: bool = False
    no_entry: bool = False
    turn: int | None = None
    stalled_at: int = 0
    stalled_until: int = 0
    answer: str | None = None
    answer_from: str | None = None
    restriction: Restriction | None = None
    """The restriction of everything that the call causes."""
    lap: int = 0
    """The tree's `lap` when the line of work began that this call belongs to."""

    @property
    def can_move(self) -> bool:
        if self.after:
            return False
        return self.state == "pending" or (self.state == "ended" and not self.below)


class LateOutcome(NamedTuple):
    lap: int
    answer: str | None


@dataclass(slots=True)
class Tree:
    version: int = 0
    id: str = ""
    stream: str = ""
    owner: str = ""
    created_by: str = ""
    tags: dict[str, str] = field(default_factory=dict)
    restriction: Restriction | None = None
    entry_node: str | None = None
    has_settings: bool = False
    """Whether the tree has ever had any."""
    settings_version: int = 1
    """The version of the event that has the current settings."""
    unchecked_settings: list[str] = field(default_factory=list)
    is_carried_over: bool = False
    parent_job_id: str | None = None
    scope: str | None = None
    replay_of: str | None = None
    size: int = 0
    busy: bool = False
    paused: bool = False

    calls: dict[str, Call] = field(default_factory=dict)
    movable: dict[str, None] = field(default_factory=dict)
    """The calls that can start or finish now. It is empty between commits."""
    repeats: dict[str, int] = field(default_factory=dict)
    """How often each outcome has come since the last user message, by signature."""
    answer: str | None = None
    """The answer of the call that finished last."""

    tip_path: list[str] = field(default_factory=list)
    """One node for each depth, from the end of the newest top-level chain down to the tip."""
    idle_tip: str | None = None
    """Where the tip was when the conversation last waited for its user."""
    turns: int = 0
    newest_turn: int = 0
    """The turn that started last."""
    turn_calls: dict[int, str] = field(default_factory=dict)
    """For each running turn, the call whose finish ends the turn."""
    queued_turns: dict[int, int] = field(default_factory=dict)
    """For each queued turn, the version of its `tree.turn_queued` event."""
    interjections: dict[int, None] = field(default_factory=dict)
    """The queued turns that a running call may take in, as an ordered set."""
    talks: dict[int, None] = field(default_factory=dict)
    """The queued turns that may overtake waiting calls, as an ordered set."""

    lap: int = 0
    """How often the conversation has gone on past open calls."""
    rejoining: dict[str, None] = field(default_factory=dict)
    """The overtaken entry calls that are ready, and wait for the tip to be free."""
    late: dict[str, LateOutcome] = field(default_factory=dict)
    """The outcomes of overtaken calls that have not been repeated at the tip yet, by call."""

    @property
    def live(self) -> bool:
        return self.busy

    @property
    def keeper(self) -> str | None:
        """In a team's tree, its creator, who may read a node without being in its `acl`."""
        return self.created_by if self.owner.startswith("team:") else None

    @property
    def tip(self) -> str | None:
        return self.tip_path[-1] if self.tip_path else None

    def is_overtaken(self, call: Call) -> bool:
        return call.lap < self.lap

    def is_in_conversation(self, call: Call) -> bool:
        """Whether the entry node reacts to this call's own outcome."""
        is_inner = call.under is not None and self.calls[call.under].no_entry
        return call.tool != self.entry_node and not is_inner

    def unfinished_below(self, node_id: str) -> list[str]:
        """Return the call, and every call beneath it that keeps it from finishing."""
        found = [node_id]
        for call_id in found:  # The list grows as it is read.
            found.extend(self.calls[call_id].below)
        return found

    def apply(self, event: Event) -> None:
        self.version = event.version
        match body := event.body:
            case e.Created():
                self.id = event.subject
                self.stream = event.stream
                self.owner = event.owner or ""
                self.created_by = body.created_by
                self.tags = dict(event.tags)
                self.entry_node = body.entry_node
                self.has_settings = bool(body.tool_settings)
                self.parent_job_id = body.parent_job_id
                self.scope = body.scope
                self.replay_of = body.replay_of
                self.restriction = event.restriction
                self.unchecked_settings = body.unchecked_settings or []
                self.is_carried_over = bool(body.carried_over)
            case e.Configured():
                self.has_settings = True
                self.settings_version = event.version
                self.unchecked_settings = body.unchecked_settings or []
            case e.Grew():
                self._grew(body)
            case e.CallOpened():
                self._opened(event, body)
            case e.CallStalled():
                call = self.calls[body.node_id]
                call.state, call.stalled_until = "stalled", body.until
                call.stalled_at = call.stalled_at or event.at
                self._update_movable(body.node_id, event)
            case e.CallStarted():
                self.calls[body.node_id].state = "started"
                if not self.is_carried_over:
                    self.unchecked_settings = []
                self._update_movable(body.node_id, event)
            case e.CallEnded():
                self._ended(event, body)
            case e.CallFinished():
                self._finished(event, body)
            case e.Overtaken():
                self.lap += 1
                self.calls[body.node_id].lap = self.lap
                self._update_movable(body.node_id, event)
            case e.OutcomesTold():
                for node_id in body.calls:
                    del self.late[node_id]
            case e.Finished():
                self.busy = False
            case e.Paused() | e.Resumed():
                self.paused = isinstance(body, e.Paused)
            case e.TurnQueued():
                self.turns = body.turn
                self.queued_turns[body.turn] = event.version
                if body.interjects:
                    self.interjections[body.turn] = None
                if body.talks:
                    self.talks[body.turn] = None
            case e.TurnStarted():
                self.turns = max(self.turns, body.turn)
                self.newest_turn = body.turn
                self._dequeue(body.turn)
                if body.node_ids[-1] in self.calls:
                    self.turn_calls[body.turn] = body.node_ids[-1]
            case e.TurnEnded():
                self._dequeue(body.turn)
                self.turn_calls.pop(body.turn, None)
                if body.turn == self.newest_turn:
                    self.idle_tip = self.tip

    def _dequeue(self, turn: int) -> None:
        self.queued_turns.pop(turn, None)
        self.interjections.pop(turn, None)
        self.talks.pop(turn, None)

    def _grew(self, body: e.Grew) -> None:
        self.size = body.size
        if body.tip_path:
            self.tip_path[body.tip_depth or 0 :] = body.tip_path
        if body.user_spoke:
            self.repeats = {}
        if not self.busy:
            self.idle_tip = self.tip

    def _opened(self, event: Event, body: e.CallOpened) -> None:
        self.busy = True
        follows = body.after or body.under
        self.calls[body.node_id] = Call(
            body.tool,
            body.author,
            event.position,
            under=body.under,
            after=body.after,
            stops=bool(body.stops),
            no_entry=bool(body.no_entry),
            turn=body.turn,
            restriction=event.restriction,
            lap=self.calls[follows].lap if follows else self.lap,
        )
        if body.under:
            self.calls[body.under].below[body.node_id] = None
            self.movable.pop(body.under, None)
        if body.after:
            self.calls[body.after].followers.append(body.node_id)
        self._update_movable(body.node_id, event)

    def _ended(self, event: Event, body: e.CallEnded) -> None:
        call = self.calls[body.node_id]
        assert call.state != "ended", f"call {body.node_id} would have a second outcome"
        call.state = "ended"
        call.failed = body.outcome not in ("result", "subtasks")
        call.answer = body.answer
        call.answer_from = body.answer_from
        if call.answer and not call.no_entry:
            self._keep_if_late(body.node_id, call)
        if body.signature:
            # Moving it to the end makes the least recent signature the one that is dropped.
            self.repeats[body.signature] = self.repeats.pop(body.signature, 0) + 1
            if len(self.repeats) > limits.COUNTED_ERRORS:
                del self.repeats[next(iter(self.repeats))]
        self._update_movable(body.node_id, event)

    def _finished(self, event: Event, body: e.CallFinished) -> None:
        del self.movable[body.node_id]
        call = self.calls.pop(body.node_id)
        self.answer = body.answer
        if call.no_entry:
            # Such a call stands for all that is under it, so only now is its outcome known.
            self._keep_if_late(body.node_id, call)
        if not self.calls:
            self.idle_tip = self.tip
        for node_id in call.followers:
            follower = self.calls[node_id]
            follower.after, follower.must_skip = None, follower.stops and call.failed
            self._update_movable(node_id, event)
        if call.under:
            parent = self.calls[call.under]
            del parent.below[body.node_id]
            if parent.answer_from == body.node_id:
                parent.answer = body.answer or parent.answer
            self._update_movable(call.under, event)

    def _keep_if_late(self, node_id: str, call: Call) -> None:
        if self.is_overtaken(call) and self.is_in_conversation(call):
            self.late[node_id] = LateOutcome(call.lap, call.answer)
            if len(self.late) > _LATE_OUTCOMES:
                del self.late[next(iter(self.late))]

    def _update_movable(self, node_id: str, event: Event) -> None:
        call = self.calls[node_id]
        call.since = event.position
        self.rejoining.pop(node_id, None)
        if not call.can_move:
            self.movable.pop(node_id, None)
        elif self.is_overtaken(call) and self._would_run_entry_node(call):
            self.rejoining[node_id] = None
        else:
            self.movable[node_id] = None

    def _would_run_entry_node(self, call: Call) -> bool:
        return call.state == "pending" and call.tool == self.entry_node and not call.must_skip
