"""Reading a call's context: its newest summary, and the nodes that the summary does not cover."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from cachetools import LRUCache

from tasktrail.adapters.agent.tree_files import TreeFiles
from tasktrail.adapters.client.trees import drafts
from tasktrail.adapters.client.trees.reading import Selection
from tasktrail.adapters.worker.tools.tool_context import ToolContext
from tasktrail.domain import limits
from tasktrail.domain.trees import agent
from tasktrail.domain.trees.drafts import Draft, Strategy
from tasktrail.domain.trees.views import Node
from tasktrail.domain.wire.errors import TasktrailError

ALIASED = ("toolresult", "structured")
"""The types of node that get a label such as `result1`."""
_FIRST_LIMIT = 1_000


class Attachment(NamedTuple):
    name: str
    type: str
    data: bytes | None
    """None if it is too large to send."""


class Summary(NamedTuple):
    """A summary's text and its cut are one node, so neither can be stored without the other."""

    text: str
    until: str
    """The id of the last node that it covers."""
    results: int
    """How many labels the covered nodes have used, so that none comes to mean another value."""
    audience: str | None
    """Stands for the `acl` of the call that wrote it, which decided the nodes that it has seen."""

    def draft(self) -> Draft:
        label = [agent.SUMMARY, f"until:{self.until}", f"results:{self.results}"]
        label += [f"for:{self.audience}"] if self.audience else []
        return drafts.message(self.text, "system", label=label)

    @classmethod
    def of(cls, node: Node) -> "Summary | None":
        if node.content.type != "message" or agent.SUMMARY not in (node.label or ()):
            return None
        notes = dict(label.partition(":")[::2] for label in node.label or ())
        if not (notes.get("until") and notes.get("results", "").isdecimal()):
            return None
        return cls(node.content.data, notes["until"], int(notes["results"]), notes.get("for"))


@dataclass
class History:
    summary: Summary | None
    nodes: Sequence[Node]
    files: Mapping[str, Attachment]

    def results_before(self, place: int) -> int:
        earlier = sum(node.content.type in ALIASED for node in self.nodes[:place])
        return earlier + (self.summary.results if self.summary else 0)

    def aliases(self) -> dict[str, str]:
        """The label of each value, such as `result1`, by its node's id."""
        values = [node.id for node in self.nodes if node.content.type in ALIASED]
        return {id: f"result{n}" for n, id in enumerate(values, self.results_before(0) + 1)}


class HistoryReader:
    """It remembers each tree's last cut, so that reading takes no longer as the tree grows."""

    def __init__(self) -> None:
        self._cuts: LRUCache[tuple[str | None, ...], str | None] = LRUCache(limits.KNOWN_TREES)

    async def read(
        self, ctx: ToolContext, tree_files: TreeFiles, strategy: Strategy, limit: int | None
    ) -> History:
        selection = Selection(strategy=strategy, subtask_results="terminal-nested", audience="llm")
        if limit:
            nodes = await ctx.get_execution_task_chain(**selection | {"limit": limit})
        else:
            nodes = await self._since_cut(ctx, selection)
        summary = _newest_summary(ctx, nodes)
        ids = [node.id for node in nodes]
        if summary and summary.until in ids:
            nodes = nodes[ids.index(summary.until) + 1 :]
        nodes = [node for node in nodes if not Summary.of(node)]
        nodes = await ctx.trees.render(tree_files.tree_id, nodes)
        return History(summary, nodes, await _attachments(tree_files, nodes))

    async def _since_cut(self, ctx: ToolContext, selection: Selection) -> list[Node]:
        key = (ctx.tree_id, selection["strategy"], ctx.audience)
        nodes = await _after(ctx, selection, self._cuts[key]) if key in self._cuts else None
        limit = _FIRST_LIMIT
        while nodes is None:
            last = await ctx.get_execution_task_chain(**selection | {"limit": limit})
            if len(last) < limit or _holds_cut(_newest_summary(ctx, last), last):
                nodes = last
            limit *= 8
        summary = _newest_summary(ctx, nodes)
        self._cuts[key] = summary.until if summary else None
        return nodes


async def _after(ctx: ToolContext, selection: Selection, cut: str | None) -> list[Node] | None:
    """The nodes after an earlier cut, or None if that cut was made on another branch."""
    try:
        nodes = await ctx.get_execution_task_chain(**selection | {"until": cut})
    except TasktrailError as error:
        if error.field != "until":
            raise
        return None
    summary = _newest_summary(ctx, nodes)
    is_enough = cut is None or (summary and summary.until == cut) or _holds_cut(summary, nodes)
    return nodes if is_enough else None


def _holds_cut(summary: Summary | None, nodes: Sequence[Node]) -> bool:
    return summary is not None and any(node.id == summary.until for node in nodes)


def _newest_summary(ctx: ToolContext, nodes: Sequence[Node]) -> Summary | None:
    """A summary that a call with other readers wrote may lack nodes that this call can see."""
    summaries = filter(None, map(Summary.of, reversed(nodes)))
    return next((one for one in summaries if one.audience == ctx.audience), None)


async def _attachments(tree_files: TreeFiles, nodes: Sequence[Node]) -> dict[str, Attachment]:
    """Read the files, newest first, for as long as a request has room for them."""
    files: dict[str, Attachment] = {}
    room = limits.ATTACHED_BYTES
    for node in reversed(nodes):
        for file_id in node.content.data if node.content.type == "files" else ():
            if file_id not in files:
                info = await tree_files.files.get(file_id, owner=tree_files.owner)
                data = await tree_files.get(file_id) if info.size <= room else None
                files[file_id] = Attachment(info.name, info.type, data)
                room -= len(data or b"")
    return files
