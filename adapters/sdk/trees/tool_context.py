"""What a tool can do, beyond what any job can."""

from collections.abc import Mapping
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import Any, Unpack

from tasktrail.adapters.sdk.context import Context
from tasktrail.adapters.sdk.lease import Lease
from tasktrail.adapters.sdk.trees import drafts
from tasktrail.adapters.sdk.trees.reading import Selection
from tasktrail.commands.trees.appending import OnError
from tasktrail.commands.trees.running import CallBegun
from tasktrail.domain.errors import TasktrailError
from tasktrail.domain.trees.drafts import Chains, Draft
from tasktrail.domain.trees.views import Node


@dataclass(frozen=True)
class Subtasks:
    """What a tool returns to have child chains appended in place of a result."""

    chains: Chains
    on_error: OnError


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

    def __init__(self, lease: Lease, threads: Executor, call: CallBegun) -> None:
        super().__init__(lease, threads, {})
        self.tree_id = call.tree_id
        self.node_id = call.node_id
        self.entry_node = call.entry_node
        self._position = call.position

    async def get_execution_task_chain(self, **selection: Unpack[Selection]) -> list[Node]:
        """The context of this call, as the tree was when the call became ready."""
        if self.tree_id is None or self.node_id is None:
            return []
        return await self.trees.context(
            self.tree_id, self.node_id, position=self._position, **selection
        )

    def create_subtasks_result(self, chains: Chains, *, on_error: OnError = "continue") -> Subtasks:
        """Return this to append a draft, a list of them, or a list of parallel lists."""
        return Subtasks(chains, on_error)

    def entry_call(
        self, arguments: Mapping[str, Any] | None = None, **fields: Unpack[drafts.NodeFields]
    ) -> Draft:
        """A call of the tree's entry node."""
        if self.entry_node is None:
            raise TasktrailError("invalid", "this tree has no entry_node to call", "entry_node")
        return drafts.tool_call(self.entry_node, arguments, **fields)
