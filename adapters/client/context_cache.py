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
            text = compact_json(fields)
            items.append(node if _is_immutable(node) else text)
            size += len(text) + _NODE_BYTES
        return CachedContext(mark, tuple(items), size)


def _is_immutable(node: Node) -> bool:
    lists = (node.label, node.acl, node.content.ann, node.content.model_state)
    return isinstance(node.content.data, str) and all(one is None for one in lists)
