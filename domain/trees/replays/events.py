"""Everything that can happen to a replay. Its stream is named after the new tree."""

from typing import Literal

from pydantic import BaseModel

from tasktrail.domain.log.events import Body
from tasktrail.domain.trees.events import TurnEnd

ReplayEnd = Literal["completed", "diverged", "failed", "cancelled"]


class Excerpt(BaseModel):
    """Chains of the original that were appended together, as node ids."""

    chains: list[list[str]]
    stops: bool = False
    """True if they were appended with `on_error: stop`."""
    uses: list[str]
    """The nodes that they refer to, and whose values a copy may hold."""


class RecordedCall(BaseModel):
    node_id: str
    tool: str
    fingerprint: str
    is_direct: bool
    """True if the agent or the user made the call, and not another tool."""
    outcome: Literal["result", "subtasks", "error", "cancelled"]
    nodes: Excerpt
    """The outcome's nodes. For a result or an error, only the one that holds it."""
    ends_turn: bool = False
    """True if the whole turn was cancelled with this call."""


class Difference(BaseModel):
    """The calls that the two trees have at the same place of a turn. One may have none."""

    original: str | None = None
    replay: str | None = None
    replay_tree_id: str | None = None
    """Set if `replay` is in a tree that a live tool has made."""


class Started(Body, event="replay.started"):
    live_tools: list[str]
    overrides: dict[str, list[str]]
    """For each tool, the names of the settings that replace those of the original."""
    turns: int
    open_turns: int
    hidden_nodes: int


class TurnPlanned(Body, event="replay.turn_planned"):
    """A turn of the original. These events directly follow `replay.started`, in order."""

    turn: int
    said: list[Excerpt]
    calls_entry: bool = False
    """True if `said` lacks the call of the entry node."""
    interjects: bool = False
    calls: list[RecordedCall]
    status: TurnEnd = "answered"
    answer: str | None = None
    elapsed: int = 0


class TurnBegun(Body, event="replay.turn_begun"):
    turn: int
    tree_turn: int
    """The number that the new tree has given it."""


class CallMade(Body, event="replay.call_made"):
    """A call has got a recorded outcome, or else goes to a live tool."""

    node_id: str
    position: int
    tool: str
    fingerprint: str
    is_direct: bool
    recorded: tuple[int, int] | None = None
    """The turn of the recorded call, and its index among that turn's calls."""
    ends_turn: bool = False


class TurnCompared(Body, event="replay.turn_compared"):
    turn: int
    difference: Difference | None = None
    answer: str | None = None
    elapsed: int
    original_answer: str | None = None
    original_elapsed: int


class Ended(Body, event="replay.ended"):
    status: ReplayEnd
    diverged_at: Difference | None = None
