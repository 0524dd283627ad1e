"""What a tool can do, beyond what any job can."""

from collections.abc import Mapping
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import Any, Unpack

from tasktrail.adapters.client.connection import Fields
from tasktrail.adapters.client.fetching import all_items
from tasktrail.adapters.client.trees import drafts
from tasktrail.adapters.client.trees.reading import Selection
from tasktrail.adapters.worker.context.context import Context
from tasktrail.adapters.worker.replay.replay import Replay
from tasktrail.commands.trees.appending import OnError
from tasktrail.commands.trees.tool_calls import CallBegun
from tasktrail.domain.trees.drafts import Chains, Draft
from tasktrail.domain.trees.views import Node, ToolInfo
from tasktrail.domain.wire.errors import TasktrailError


@dataclass(frozen=True)
class Subtasks:
    """What a tool returns to have child chains appended in place of a result."""

    chains: Chains
    on_error: OnError
    take_interjections: bool


class ToolContext(Context):
    """One invocation of one tool. Called by a job outside any tree, it has no tree or node."""

    message = staticmethod(drafts.message)
    structured = staticmethod(drafts.structured)
    tool_call = staticmethod(drafts.tool_call)
    tool_result = staticmethod(drafts.tool_result)
    tool_definition = staticmethod(drafts.tool_definition)
    attachments = staticmethod(drafts.attachments)
    error = staticmethod(drafts.error)
    chain_end = staticmethod(drafts.chain_end)

    def __init__(self, replay: Replay, threads: Executor, call: CallBegun) -> None:
        super().__init__(replay, threads, {})
        self.tree_id: str | None = call.tree_id
        self.node_id: str | None = call.node_id
        self.entry_node: str | None = call.entry_node
        self.position: int = call.position
        """The position of the log when the call became ready."""
        self.audience: str | None = call.audience
        """None, unless an `acl` restricts the call. Calls with the same readers share a value."""
        self._tools_mark = call.tools_mark

    async def get_execution_task_chain(self, **selection: Unpack[Selection]) -> list[Node]:
        """The context of this call, as the tree was when the call became ready."""
        if self.tree_id is None or self.node_id is None:
            return []
        return await self.trees.context(
            self.tree_id, self.node_id, position=self.position, **selection
        )

    async def available_tools(self) -> list[ToolInfo]:
        """The tools that this call's subtasks can call, including stored ones."""
        fields = {"tree_id": self.tree_id, "node_id": self.node_id}
        return [ToolInfo(**tool) for tool in await all_items(self._lease, "tool.list", fields)]

    def _place_in_tree(self) -> Fields:
        """What a call streams is shown to those who watch its tree too."""
        return {"tree_id": self.tree_id, "node_id": self.node_id} if self.tree_id else {}

    def create_subtasks_result(
        self, chains: Chains, *, on_error: OnError = "continue", take_interjections: bool = False
    ) -> Subtasks:
        """Return this from a tool to append a draft, a list of them, or a list of parallel lists.

        With `take_interjections`, any interjections that the user has queued are put before the
        chain. It must then be a single chain that ends in a call.
        """
        return Subtasks(chains, on_error, take_interjections)

    def entry_call(
        self, arguments: Mapping[str, Any] | None = None, **fields: Unpack[drafts.NodeFields]
    ) -> Draft:
        """A call of the tree's entry node."""
        if self.entry_node is None:
            raise TasktrailError("invalid", "this tree has no entry_node to call", "entry_node")
        return drafts.tool_call(self.entry_node, arguments, **fields)
