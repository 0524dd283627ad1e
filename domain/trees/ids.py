"""Node ids. They are Taskyon's content hashes, so an archive keeps its ids in either system."""

import base64
import hashlib
from typing import Any

from tasktrail.domain.trees.drafts import Draft
from tasktrail.domain.wire.canonical import canonical


def base64url(data: bytes) -> str:
    return base64.urlsafe_b64encode(data).rstrip(b"=").decode()


def _hash(value: Any) -> str:
    return base64url(hashlib.sha256(canonical(value)).digest())


def content_ref(content: dict[str, Any]) -> str:
    return "sha256:" + _hash({"kind": "taskyon.task-content.v1", "content": content})


def other_fields(draft: Draft) -> Draft:
    return {name: value for name, value in draft.items() if name not in ("id", "content")}


def node_id(draft: Draft, reference: str | None = None) -> str:
    """Compute a node's id. Pass the `content_ref` as `reference` if it is already known."""
    fields = other_fields(draft)
    fields.pop("sig", None)
    reference = reference or content_ref(draft["content"])
    return _hash({"kind": "taskyon.task-node.v1", "contentRef": reference, **fields})


def from_base64url(text: str) -> bytes:
    return base64.b64decode(text + "=" * (-len(text) % 4), b"-_", validate=True)
