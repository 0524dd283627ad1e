"""A node as the writer knows it: where it stands, without its content."""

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
    """The tree's id and the node's."""
    _, tree_id, node_id = node_stream.split("/")
    return tree_id, node_id


def called_at(origin: str | None) -> tuple[str, str] | None:
    """The tree and the call that a job with this origin serves, if it serves one."""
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
    depth: int = 0
    gate: str | None = None
    last_definition: str | None = None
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
        self.tool, self.definition, self.hidden_from = body.tool, body.definition, body.hidden_from
        if body.type == "tooldefinition" and body.content:
            self.has_code = body.content["data"].get("code") is not None

    def is_readable_by(self, caller: Caller) -> bool:
        return caller.may_read(self.owner, self.restriction)

    @property
    def gate_after(self) -> str | None:
        """The call that a successor of this node waits for."""
        return self.id if self.type == "functioncall" else self.gate

    @property
    def last_definition_after(self) -> str | None:
        return self.id if self.type == "tooldefinition" else self.last_definition
