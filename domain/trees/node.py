"""A node as the writer knows it: its place in the tree, without its content."""

from dataclasses import dataclass

from tasktrail.domain.access.callers import Caller
from tasktrail.domain.jobs.job import derived_id
from tasktrail.domain.log.events import Event
from tasktrail.domain.log.restrictions import Restriction
from tasktrail.domain.trees.drafts import Audience, ContentType
from tasktrail.domain.trees.events import NodeAppended


def stream(tree_id: str, node_id: str) -> str:
    return f"node/{tree_id}/{node_id}"


def identity(node_stream: str) -> tuple[str, str]:
    """Return the tree id and the node id that a node's stream name holds."""
    _, tree_id, node_id = node_stream.split("/")
    return tree_id, node_id


def called_at(origin: str | None) -> tuple[str, str] | None:
    """Return the tree id and node id of the call, if a job with this `origin` runs one."""
    return identity(origin) if origin and origin.startswith("node/") else None


def job_id_of(tree_id: str, node_id: str) -> str:
    return derived_id("call", tree_id, node_id)


def preparation_stream(job_id: str) -> str:
    return f"call/{job_id}"


@dataclass(slots=True)
class Node:
    version: int = 0
    id: str = ""
    position: int = 0
    size: int = 0
    owner: str = ""
    restriction: Restriction | None = None
    type: ContentType = "message"
    parent_id: str | None = None
    is_head: bool = False
    """Whether the node begins a chain under a call."""
    depth: int = 0
    gate: str | None = None
    """The id of the nearest call before this node in its chain."""
    last_definition: str | None = None
    """The id of the nearest tool definition before this node in its lineage."""
    tool: str | None = None
    definition: str | None = None
    hidden_from: list[Audience] | None = None
    has_code: bool = False

    @property
    def live(self) -> bool:
        return False

    def apply(self, event: Event) -> None:
        body = event.body_as(NodeAppended)
        self.version = event.version
        self.id = identity(event.stream)[1]
        self.position = event.position
        self.size = body.content_blob.size if body.content_blob else len(event.state)
        self.owner = event.owner or ""
        self.restriction = event.restriction
        self.type = body.type
        self.parent_id = body.node.get("parentID")
        self.is_head = "parentID" in body.node and "priorID" not in body.node
        self.depth = body.depth or 0
        self.gate, self.last_definition = body.gate, body.scope
        self.tool = body.tool
        self.definition = body.definition
        self.hidden_from = body.hidden_from
        if body.type == "tooldefinition" and body.content:
            self.has_code = body.content["data"].get("code") is not None

    def is_readable_by(self, caller: Caller) -> bool:
        return caller.may_read(self.owner, self.restriction)

    @property
    def gate_after(self) -> str | None:
        """The `gate` of a node that follows this one."""
        return self.id if self.type == "functioncall" else self.gate

    @property
    def last_definition_after(self) -> str | None:
        """The `last_definition` of a node that follows this one."""
        return self.id if self.type == "tooldefinition" else self.last_definition
