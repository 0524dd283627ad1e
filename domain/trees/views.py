"""Trees, nodes, tools and files as readers see them."""

from datetime import datetime
from typing import Any, Literal

from tasktrail.domain.jobs.views import View, WaitInfo, blob_ref
from tasktrail.domain.log.events import Event
from tasktrail.domain.log.forgetting import Missing
from tasktrail.domain.trees import events as e
from tasktrail.domain.trees.drafts import ContentType, Role
from tasktrail.domain.trees.files import FileRegistered
from tasktrail.domain.trees.node import identity
from tasktrail.domain.wire.blobs import BlobRef
from tasktrail.domain.wire.errors import TasktrailError
from tasktrail.domain.wire.messages import Page, Result
from tasktrail.domain.wire.times import rfc3339

TreeStatus = Literal["busy", "idle"]
CallState = Literal[
    "pending", "awaiting_tool", "queued", "running", "suspended", "ended", "finished", "imported"
]


class Content(Result):
    """What a node holds. `ann` lists a message's sources.

    `model_state` is what a provider wants back with its own reply, such as its reasoning.
    """

    type: ContentType
    data: Any = None
    ann: list[dict[str, Any]] | None = None
    model_state: dict[str, Any] | None = None


class Node(Result):
    """A node, as Taskyon spells it. A large content has only its type, and a `content_blob`."""

    id: str
    role: Role
    content: Content
    name: str | None = None
    label: list[str] | None = None
    parentID: str | None = None
    priorID: str | None = None
    created_at: int | None = None
    authorId: str | None = None
    acl: list[str] | None = None
    sig: str | None = None
    content_blob: BlobRef | None = None
    result_of: str | None = None
    """In a `terminal-nested` context, the call that this node follows as a result."""


class Piece(Result):
    """Text that a call has streamed. It replaces that call's text from any other `attempt`."""

    node_id: str
    attempt: str
    text: str


class Pieces(Result):
    """Streamed text. Send `cursor` with the next request to get what follows."""

    items: list[Piece]
    cursor: int


class NewNodes(Page[Node]):
    """Newly appended nodes. Send `position` with the next watch to get those that follow."""

    position: int


class ContextPage(Page[Node]):
    """One page of a node's context.

    On the first page, `kept` says how many leading nodes are left out because the caller already
    has them. It is either all the nodes that `known` stood for, or 0. The last page has a `mark`,
    to send as `known` next time.
    """

    kept: int
    mark: str | None


class NodeInfo(Result):
    """A node and its depth. A call has a `state`, and its `job_id` once it has started.

    `position` and `by` are those of the event that has appended it.
    """

    node: Node
    depth: int
    position: int
    by: str
    state: CallState | None = None
    outcome: e.Outcome | None = None
    job_id: str | None = None


class TreeInfo(Result):
    """A tree. `size` counts its nodes, and `tip` is the one that the next turn will follow.

    `tool_settings` are the current ones. `turns` is the number of the newest turn.
    """

    tree_id: str
    key: str | None = None
    owner: str
    created_by: str
    parent_job_id: str | None = None
    replay_of: str | None = None
    entry_node: str | None = None
    tool_settings: dict[str, dict[str, Any]]
    tags: dict[str, str]
    created_at: datetime
    status: TreeStatus
    paused: bool
    size: int
    turns: int = 0
    tip: str | None = None


class OpenWait(Result):
    """A job that waits for a signal, and the call that the job works for."""

    node_id: str
    job_id: str
    waiting_for: WaitInfo


class Turn(Result):
    """A user's turn. `answer` is the last value under its entry call: an error, if it failed."""

    tree_id: str
    turn: int
    status: Literal["queued", "running", "waiting"] | e.TurnEnd
    node_ids: list[str]
    answer: Node | None = None
    wait: OpenWait | None = None


class ToolInfo(Result):
    """A tool that workers offer. With `client`, the caller's own client offers it."""

    name: str
    version: str
    client: bool
    description: str | None = None
    parameters: Any = None
    render_options: dict[str, bool]
    callers: list[str] | None = None


class FileInfo(Result):
    """A registered file. Read its bytes with `blob.get`; an empty one has no `data_blob`."""

    file_id: str
    name: str
    type: str
    size: int
    data_blob: BlobRef | None = None
    restricted: bool = False
    """True if only the readers of an `acl` can read the file."""


def no_such_tree(tree_id: str) -> TasktrailError:
    return Missing(f"there is no tree {tree_id!r}", "tree_id", f"tree/{tree_id}")


def no_such_node(node_id: str, field: str = "node_id") -> TasktrailError:
    return TasktrailError("not_found", f"{field}: this tree has no node {node_id}", field)


def no_such_turn(turn: int) -> TasktrailError:
    return TasktrailError("not_found", f"this tree has no turn {turn}", "turn")


def node_view(event: Event) -> View:
    body = event.body_as(e.NodeAppended)
    view = {"id": identity(event.stream)[1], "role": None, "content": body.content, **body.node}
    if body.content_blob:
        view |= {"content": {"type": body.type}, "content_blob": blob_ref(event)}
    return view


def creation_fields(event: Event) -> View:
    body = event.body_as(e.Created)
    return {
        "tree_id": event.subject,
        "key": body.key,
        "owner": event.owner,
        "created_by": body.created_by,
        "parent_job_id": body.parent_job_id,
        "replay_of": body.replay_of,
        "entry_node": body.entry_node,
        "tool_settings": body.tool_settings or {},
        "tags": event.tags,
        "created_at": rfc3339(event.at),
    }


def state_fields(busy: bool, paused: bool, size: int, tip: str | None) -> View:
    return {"status": "busy" if busy else "idle", "paused": paused, "size": size, "tip": tip}


def file_view(event: Event) -> View:
    body = event.body_as(FileRegistered)
    return {
        "file_id": event.stream.rpartition("/")[2],
        "name": body.name,
        "type": body.type,
        "size": body.data_blob.size if body.data_blob else 0,
        "data_blob": blob_ref(event),
        "restricted": event.restriction is not None,
    }
