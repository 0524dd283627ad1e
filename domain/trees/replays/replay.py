"""The replay aggregate: which turn is being said, and which recorded calls are still unused."""

from bisect import bisect_left
from dataclasses import dataclass, field
from typing import Literal

from tasktrail.domain.log.events import Event
from tasktrail.domain.trees import agent
from tasktrail.domain.trees.replays import events as e

ReplayStatus = Literal["running"] | e.ReplayEnd
Place = tuple[int, int]
"""Where a recorded call is in the script: its turn, and its index among that turn's calls."""


def stream(tree_id: str) -> str:
    return f"replay/{tree_id}"


def plan_version(turn: int) -> int:
    """The version of a turn's `replay.turn_planned` event."""
    return turn + 1


@dataclass(slots=True)
class MadeCall:
    position: int
    node_id: str
    tool: str
    fingerprint: str


@dataclass(slots=True)
class Replay:
    version: int = 0
    tree_id: str = ""
    status: ReplayStatus = "running"
    live_tools: list[str] = field(default_factory=list)
    overrides: dict[str, list[str]] = field(default_factory=dict)
    turns: int = 0
    open_turns: int = 0
    hidden_nodes: int = 0
    diverged_at: e.Difference | None = None

    unused: dict[str, list[Place]] = field(default_factory=dict)
    """The recorded calls that no call has taken yet, in order, by fingerprint."""
    questions: dict[int, dict[int, str]] = field(default_factory=dict)
    """For each turn, the fingerprints of its unused clarifying questions, by their index."""

    turn: int = 0
    tree_turn: int = 0
    turn_begun_at: int = 0
    made: list[MadeCall] = field(default_factory=list)
    """The direct calls of the current turn."""
    is_cut_short: bool = False
    """Whether the current turn was cancelled because the original's was."""
    comparisons: list[int] = field(default_factory=list)
    """The versions of the `replay.turn_compared` events."""

    @property
    def live(self) -> bool:
        return self.status == "running"

    def recorded_for(self, tool: str, fingerprint: str) -> Place | None:
        """The recorded call whose outcome such a call gets.

        One of the current turn comes first, as its result is what the tool gave at that time.
        """
        equal = self.unused.get(fingerprint, [])
        index = bisect_left(equal, (self.turn, 0))
        if index < len(equal) and equal[index][0] == self.turn:
            return equal[index]
        if tool == agent.CLARIFY and (asked := self.questions.get(self.turn)):
            return self.turn, min(asked)
        return equal[0] if equal else None

    def apply(self, event: Event) -> None:
        self.version = event.version
        match body := event.body:
            case e.Started():
                self.tree_id = event.subject
                self.live_tools, self.overrides = body.live_tools, body.overrides
                self.turns, self.open_turns = body.turns, body.open_turns
                self.hidden_nodes = body.hidden_nodes
            case e.TurnPlanned():
                for index, call in enumerate(body.calls):
                    self.unused.setdefault(call.fingerprint, []).append((body.turn, index))
                    if call.tool == agent.CLARIFY:
                        self.questions.setdefault(body.turn, {})[index] = call.fingerprint
            case e.TurnBegun():
                self.turn, self.tree_turn, self.turn_begun_at = body.turn, body.tree_turn, event.at
                self.made, self.is_cut_short = [], False
            case e.CallMade():
                self._made(body)
            case e.TurnCompared():
                self.comparisons.append(event.version)
            case e.Ended():
                self.status, self.diverged_at, self.made = body.status, body.diverged_at, []

    def _made(self, body: e.CallMade) -> None:
        if body.recorded:
            turn, index = body.recorded
            # A question may have taken one that was worded differently.
            fingerprint = self.questions.get(turn, {}).pop(index, body.fingerprint)
            equal = self.unused[fingerprint]
            del equal[bisect_left(equal, body.recorded)]
        if body.is_direct and self.live:
            self.made.append(MadeCall(body.position, body.node_id, body.tool, body.fingerprint))
        self.is_cut_short |= body.ends_turn
