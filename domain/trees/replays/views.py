"""A replay as readers see it."""

from tasktrail.domain.trees.replays.replay import ReplayStatus
from tasktrail.domain.wire.messages import Result


class CallPlace(Result):
    tree_id: str
    node_id: str


class ReplayInfo(Result):
    """A replay of the tree `replay_of`, in the tree `tree_id`.

    It says `turns` turns. It leaves out `open_turns`, which had not ended in the original, and
    `hidden_nodes`, which an `acl` hides. `diverged_at` is the call that had no recorded result.
    """

    tree_id: str
    replay_of: str
    status: ReplayStatus
    live_tools: list[str]
    turns: int
    open_turns: int
    hidden_nodes: int
    diverged_at: CallPlace | None = None


class TurnSide(Result):
    """A turn in one of the two trees. `differing_call` is its call where the two first differ."""

    answer_id: str | None = None
    differing_call: CallPlace | None = None
    seconds: float


class ReplayedTurn(Result):
    """A turn of the original beside the same turn of the replay."""

    turn: int
    same_calls: bool
    original: TurnSide
    replay: TurnSide
