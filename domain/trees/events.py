"""Everything that can happen in a tree. Names and fields are part of the stored format.

A node is a stream of one event, so that it can be found by its id. What changes is in the stream
of its tree.
"""

from typing import Any, Literal

from tasktrail.domain.log import restrictions
from tasktrail.domain.log.events import Blob, Body, unchanged
from tasktrail.domain.log.restrictions import Restriction
from tasktrail.domain.trees.drafts import Audience, ContentType

Outcome = Literal["result", "subtasks", "error", "cancelled", "skipped"]
TurnEnd = Literal["answered", "failed", "cancelled"]


class NodeAppended(Body, event="node.appended"):
    """A node was added to a tree.

    The event also holds what follows from the node's ancestors, such as its depth, so that nobody
    has to walk them later.
    """

    node: dict[str, Any]
    """The node's fields except `id` and `content`, as Taskyon spells them."""
    type: ContentType
    content: dict[str, Any] | None = None
    content_blob: Blob | None = None
    depth: int | None = None
    gate: str | None = None
    """The id of the nearest call before this node in its chain."""
    scope: str | None = None
    """The id of the nearest tool definition before this node in its lineage.

    It has nothing to do with a run's scope. The name stays because it is stored, and `Node` calls
    it `last_definition`.
    """
    tool: str | None = None
    """The name of the tool that the node calls or defines."""
    definition: str | None = None
    """For a call, the id of the nearest node that defines its tool."""
    hidden_from: list[Audience] | None = None
    """The audiences that the tool's definition hides its calls from."""
    entry: bool | None = None
    """True for a call of the entry node."""
    unsearchable: bool | None = None
    """True for a call of a tool whose calls are hidden from search."""
    keeper: str | None = None
    """For a node with an `acl` in a team's tree: the tree's creator, who need not be listed."""

    def blob(self) -> Blob | None:
        return self.content_blob

    def restriction(self, owner: str) -> Restriction | None:
        if "acl" not in self.node:
            return None
        return (restrictions.acl_readers(self.node["acl"], owner, self.keeper),)


def _carry_over(fields: dict[str, Any]) -> dict[str, Any]:
    if not fields.get("tool_settings"):
        return fields
    return fields | {"unchecked_settings": list(fields["tool_settings"]), "carried_over": True}


class Created(Body, event="tree.created"):
    upcasters = (_carry_over,)

    created_by: str
    key: str | None = None
    fingerprint: str | None = None
    entry_node: str | None = None
    tool_settings: dict[str, dict[str, Any]] | None = None
    unchecked_settings: list[str] | None = None
    """The tools whose settings could not be checked yet."""
    carried_over: bool | None = None
    """True if the settings come from an archive or from version 1 of this event.

    Such settings may name tools that exist only elsewhere.
    """
    parent_job_id: str | None = None
    scope: str | None = None
    """The stream of the run that the tree belongs to. The jobs of its calls inherit it."""
    replay_of: str | None = None
    """The tree whose conversation this one replays."""


class Configured(Body, event="tree.configured"):
    """The tree's settings were changed. Calls that have begun keep those that they had."""

    tool_settings: dict[str, dict[str, Any]]
    """All the settings after the change."""
    replaces: int
    """The version of the event that had the settings until now."""
    unchecked_settings: list[str] | None = None


class Grew(Body, event="tree.grew"):
    """Sums up one append or outcome. It comes after the events of the new nodes and calls."""

    size: int
    """How many nodes the tree has now."""
    tip_depth: int | None = None
    tip_path: list[str] | None = None
    """If the conversation's tip has moved, the new end of `Tree.tip_path`, from `tip_depth`."""
    user_spoke: bool | None = None


class CallOpened(Body, event="tree.call_opened"):
    node_id: str
    tool: str
    author: str
    """The principal whose rights are checked for the tool and for the nodes in `$use`."""
    under: str | None = None
    """The parent call, if it is unfinished. It cannot finish before this call has."""
    after: str | None = None
    """The previous call in the chain, if it is unfinished. This call waits for it."""
    stops: bool | None = None
    """True if this call is skipped when the call in `after` fails."""
    no_entry: bool | None = None
    turn: int | None = None


class CallStalled(Body, event="tree.call_stalled"):
    """No worker offers the call's tool. The call waits briefly, in case one is starting."""

    node_id: str
    until: int


class CallStarted(Body, event="tree.call_started"):
    node_id: str
    job_id: str


class CallPrepared(Body, event="call.prepared"):
    """What was added to a call's own arguments. The stream is named after the call's job."""

    upcasters = (unchanged,)  # Version 2 adds `settings_version`.

    defaults: dict[str, Any] | None = None
    settings: list[str] | None = None
    """The names of the tree's settings that apply."""
    settings_version: int | None = None
    """The version of the `tree.configured` that has their values. Without it, `tree.created`."""
    references: dict[str, str] | None = None


class CallAsked(Body, event="tree.call_asked"):
    """The call's job, or a job that it spawned, waits for a signal."""

    node_id: str
    job_id: str
    wait_position: int
    turn: int


class CallEnded(Body, event="tree.call_ended"):
    node_id: str
    outcome: Outcome
    answer: str | None = None
    """The id of the last value in the last chain of the outcome."""
    answer_from: str | None = None
    """A later call in that chain. Its answer will replace `answer`."""
    signature: str | None = None
    """A hash that is equal for outcomes that count as repeats of each other."""


class CallFinished(Body, event="tree.call_finished"):
    node_id: str
    answer: str | None = None


class Overtaken(Body, event="tree.overtaken"):
    """The conversation goes on with this entry call, past every other call that is open."""

    node_id: str


class OutcomesTold(Body, event="tree.outcomes_told"):
    """The outcomes of these overtaken calls have been repeated at the conversation's tip."""

    calls: list[str]


class Finished(Body, event="tree.finished"):
    """No call is open and no turn is queued. The tree can be continued."""


class Paused(Body, event="tree.paused"):
    pass


class Resumed(Body, event="tree.resumed"):
    pass


class TurnQueued(Body, event="tree.turn_queued"):
    upcasters = (unchanged,)  # Version 2 adds `talks`.

    turn: int
    author: str
    content: dict[str, Any] | None = None
    content_blob: Blob | None = None
    files: list[str] | None = None
    interjects: bool | None = None
    talks: bool | None = None
    """True if the turn starts as soon as the tree's work only waits for signals."""

    def blob(self) -> Blob | None:
        return self.content_blob


class TurnStarted(Body, event="tree.turn_started"):
    turn: int
    node_ids: list[str]


class TurnEnded(Body, event="tree.turn_ended"):
    turn: int
    status: TurnEnd
    answer: str | None = None
