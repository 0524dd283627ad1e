"""Caching a tree's context, since a conversation's next context mostly begins like its last.

The server still selects each context anew, with the caller's present rights. It only says whether
the cached one is a prefix of it. So the cache cannot be out of date, or show a node to the wrong
reader.
"""

from dataclasses import dataclass
from typing import Any

import orjson

from tasktrail.domain.trees.views import Node
from tasktrail.domain.wire.values import compact_json

_NODE_BYTES = 1_500
"""What a node takes in memory beyond its JSON."""


@dataclass(frozen=True, slots=True)
class CachedContext:
    mark: str | None = None
    items: tuple[Node | bytes, ...] = ()
    """A node that holds a list or a dictionary is kept as JSON, so each reader gets its own."""
    size: int = _NODE_BYTES

    def nodes(self) -> list[Node]:
        return [
            Node.model_validate(orjson.loads(one)) if isinstance(one, bytes) else one
            for one in self.items
        ]

    def followed_by(
        self, mark: str, more: list[dict[str, Any]], nodes: list[Node]
    ) -> "CachedContext":
        """This context with more nodes. `more` and `nodes` are the same, as JSON and as models."""
        items, size = list(self.items), self.size
        for fields, node in zip(more, nodes, strict=True):
            if _is_plain_text(fields):
                items.append(node)
                size += len(node.content.data) + _NODE_BYTES
            else:
                items.append(text := compact_json(fields))
                size += len(text) + _NODE_BYTES
        return CachedContext(mark, tuple(items), size)


def _is_plain_text(fields: dict[str, Any]) -> bool:
    """Whether the node holds no list or dictionary, which a reader could change."""
    content = fields["content"]
    is_text = len(content) == 2 and type(content.get("data")) is str
    return is_text and "label" not in fields and "acl" not in fields
