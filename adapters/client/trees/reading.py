"""Reading trees, as a client or under a job's lease."""

from collections.abc import Iterable, Sequence
from typing import Any, TypedDict, Unpack

import orjson
from pydantic import TypeAdapter

from tasktrail.adapters.client.connection import Fields, Source
from tasktrail.adapters.client.context_cache import CachedContext
from tasktrail.adapters.client.fetching import all_items
from tasktrail.domain import limits
from tasktrail.domain.search.views import Hits
from tasktrail.domain.trees import placeholders
from tasktrail.domain.trees.drafts import Audience, Strategy, SubtaskResults
from tasktrail.domain.trees.views import Node, TreeInfo, Turn
from tasktrail.domain.wire.errors import TasktrailError

_NODES = TypeAdapter(list[Node], config={"defer_build": True})


class Selection(TypedDict, total=False):
    strategy: Strategy
    subtask_results: SubtaskResults
    limit: int | None
    until: str | None
    audience: Audience | None


async def with_contents(source: Source, nodes: list[Fields]) -> list[Fields]:
    """Download the large contents of these nodes, in place."""
    for node in nodes:
        if "content_blob" in node:
            node["content"] = orjson.loads(await source.download(node.pop("content_blob")))
    return nodes


async def typed(source: Source, nodes: list[Fields]) -> list[Node]:
    return _NODES.validate_python(await with_contents(source, nodes))


class TreeReader:
    def __init__(self, source: Source, seen_by: str | None = None) -> None:
        """With `seen_by`, nodes are left out that an `acl` hides from that call."""
        self._source = source
        self._visibility = {"seen_by": seen_by} if seen_by else {}

    async def info(self, tree_id: str | None = None, *, key: str | None = None) -> TreeInfo:
        return TreeInfo(**await self._source.query("tree.info", {"tree_id": tree_id, "key": key}))

    async def get(self, tree_id: str, node_ids: Iterable[str] | None = None) -> list[Node]:
        """Every node in the order of its appending, or those of `node_ids` that the tree has."""
        fields: Fields = {"tree_id": tree_id, **self._visibility}
        if node_ids is None:
            return await typed(self._source, await all_items(self._source, "tree.get", fields))
        wanted, nodes = list(node_ids), []
        for start in range(0, len(wanted), limits.PAGE_ITEMS):
            fields["node_ids"] = wanted[start : start + limits.PAGE_ITEMS]
            nodes += await all_items(self._source, "tree.get", fields)
        return await typed(self._source, nodes)

    async def context(
        self,
        tree_id: str,
        node_id: str,
        *,
        position: int | None = None,
        **selection: Unpack[Selection],
    ) -> list[Node]:
        """The context of a node, oldest first. With `position`, as the tree was then."""
        source, key = self._source, (tree_id, repr(selection))
        known = source.contexts.get(key) or CachedContext()
        fields = {"tree_id": tree_id, "node_id": node_id, "position": position, **selection}
        fields |= self._visibility
        page = await source.query("tree.context", {**fields, "known": known.mark})
        known, more = known if page["kept"] else CachedContext(), page["items"]
        while page["next"]:
            try:
                page = await source.query("tree.context", {**fields, "cursor": page["next"]})
            except TasktrailError as error:
                if error.reason != "rights_changed":
                    raise
                return await self.context(tree_id, node_id, position=position, **selection)
            more += page["items"]
        nodes = await typed(source, more)
        whole = known.followed_by(page["mark"], more, nodes)
        if whole.size <= source.contexts.maxsize:
            source.contexts[key] = whole
        return known.nodes() + nodes

    async def search(
        self, text: str, *, tree_id: str | None = None, limit: int | None = None
    ) -> Hits:
        """The nodes that are nearest in meaning, in one tree or in all that the caller may read."""
        fields = {"kind": "node", "text": text, "tree_id": tree_id, "limit": limit}
        return Hits(**await self._source.query("search.find", fields, limits.WAIT_S))

    async def render(self, tree_id: str, nodes: Sequence[Node]) -> list[Node]:
        """Copies for display, in whose messages each `{{_t:<id>}}` is filled in."""
        named = {
            node_id
            for node in nodes
            if node.content.type == "message"
            for node_id in placeholders.named(node.content.data)
        }
        values = {node.id: node.content.data for node in await self.get(tree_id, named)}
        return [_filled(node, values) for node in nodes]

    async def _turn(self, tree_id: str, turn: int, wait_s: float) -> Turn:
        fields = {"tree_id": tree_id, "turn": turn, "timeout_s": wait_s}
        found = await self._source.query("tree.turn", fields, wait_s)
        await with_contents(self._source, [found["answer"]] if found["answer"] else [])
        return Turn.model_validate(found)


def _filled(node: Node, values: dict[str, Any]) -> Node:
    if node.content.type != "message" or not values:
        return node
    content = node.content.model_copy(update={"data": placeholders.fill(node.content.data, values)})
    return node.model_copy(update={"content": content})
