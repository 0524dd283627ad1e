"""A context that was read before. A conversation's next one mostly begins the same.

The server selects each context anew, with the caller's present rights, and says how much of it
the remembered one already has. So nothing here can be out of date, or be shown to the wrong reader.
"""

from dataclasses import dataclass
from typing import Any

import orjson

from tasktrail.domain.trees.views import Node
from tasktrail.domain.wire.values import compact_json

_NODE_BYTES = 1_500
"""What a node takes in memory beyond its JSON."""


@dataclass(frozen=True, slots=True)
class KnownContext:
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
    ) -> "KnownContext":
        """`nodes` are `more`, typed."""
        items, size = list(self.items), self.size
        for fields, node in zip(more, nodes, strict=True):
            text = compact_json(fields)
            items.append(node if _is_immutable(node) else text)
            size += len(text) + _NODE_BYTES
        return KnownContext(mark, tuple(items), size)


def _is_immutable(node: Node) -> bool:
    lists = (node.label, node.acl, node.content.ann)
    return isinstance(node.content.data, str) and lists == (None, None, None)
