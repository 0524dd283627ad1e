"""Everything that can happen in a tree. Names and fields are part of the stored format.

A node is a stream of one event, so that it can be found by its id. What changes is in the stream
of its tree.
"""

from typing import Any, Literal

from tasktrail.domain.log import restrictions
from tasktrail.domain.log.events import Blob, Body
from tasktrail.domain.log.restrictions import Restriction
from tasktrail.domain.trees.drafts import Audience, ContentType

Outcome = Literal["result", "subtasks", "error", "cancelled", "skipped"]
TurnEnd = Literal["answered", "failed", "cancelled"]


class NodeAppended(Body, event="node.appended"):
    """After `content_blob` comes what follows from the node's lineage, so that none is walked."""

    node: dict[str, Any]
    """Its fields but for `id` and `content`, as Taskyon spells them."""
    type: ContentType
    content: dict[str, Any] | None = None
    content_blob: Blob | None = None
    depth: int | None = None
    gate: str | None = None
    """The nearest call before it in its chain."""
    scope: str | None = None
    """The nearest tool definition before it in its lineage."""
    tool: str | None = None
    """The name that it calls or defines."""
    definition: str | None = None
    """For a call, the nearest definition of its tool."""
    hidden_from: list[Audience] | None = None
    """By the render options of that definition, or of this one."""
    entry: bool | None = None
    """True for a call of the entry node."""
    unsearchable: bool | None = None
    """True for a call of a tool that hides from the index."""
    keeper: str | None = None
    """With an `acl` in a team's tree, the tree's creator, who reads without being listed."""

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
    """True if they come from an archive or from version 1, and may name tools of another place."""
    parent_job_id: str | None = None
    scope: str | None = None
    """That of the jobs of its calls."""


class Grew(Body, event="tree.grew"):
    """Follows the nodes of one append or outcome, and their calls."""

    size: int
    """How many nodes the tree has now."""
    tip_depth: int | None = None
    tip_path: list[str] | None = None
    """The way to the conversation's tip, from `tip_depth` down, if the tip has moved."""
    user_spoke: bool | None = None


class CallOpened(Body, event="tree.call_opened"):
    node_id: str
    tool: str
    author: str
    """Whose rights its tool and its references need."""
    under: str | None = None
    after: str | None = None
    """With `under`, the unfinished calls that it holds up and that it waits for."""
    stops: bool | None = None
    """True if it is skipped when the call that it waits for fails."""
    no_entry: bool | None = None
    turn: int | None = None


class CallStalled(Body, event="tree.call_stalled"):
    """Nobody has offered its tool. It waits a little for a worker that is starting."""

    node_id: str
    until: int


class CallStarted(Body, event="tree.call_started"):
    node_id: str
    job_id: str


class CallPrepared(Body, event="call.prepared"):
    """What a job's arguments have beyond its call's own. Its stream is named after the job."""

    defaults: dict[str, Any] | None = None
    settings: list[str] | None = None
    """The names of the tree's settings that it got. Their values are in `tree.created`."""
    references: dict[str, str] | None = None


class CallAsked(Body, event="tree.call_asked"):
    """Its job, or one that this spawned, waits for a signal."""

    node_id: str
    job_id: str
    wait_position: int
    turn: int


class CallEnded(Body, event="tree.call_ended"):
    node_id: str
    outcome: Outcome
    answer: str | None = None
    """The last value of its last chain."""
    answer_from: str | None = None
    """A later call in that chain, whose answer will take the place of this one."""
    signature: str | None = None
    """The same for outcomes that count as a repeat."""


class CallFinished(Body, event="tree.call_finished"):
    node_id: str
    answer: str | None = None


class Finished(Body, event="tree.finished"):
    """No call is open and no turn is queued. The tree can be continued."""


class Paused(Body, event="tree.paused"):
    pass


class Resumed(Body, event="tree.resumed"):
    pass


class TurnQueued(Body, event="tree.turn_queued"):
    turn: int
    author: str
    content: dict[str, Any] | None = None
    content_blob: Blob | None = None
    files: list[str] | None = None
    interjects: bool | None = None

    def blob(self) -> Blob | None:
        return self.content_blob


class TurnStarted(Body, event="tree.turn_started"):
    turn: int
    node_ids: list[str]


class TurnEnded(Body, event="tree.turn_ended"):
    turn: int
    status: TurnEnd
    answer: str | None = None
