"""Listing the tools that a caller may use."""

from tasktrail.adapters.client.connection import Connection
from tasktrail.adapters.client.fetching import all_items
from tasktrail.domain.trees import agent
from tasktrail.domain.trees.views import ToolInfo
from tasktrail.domain.wire.errors import TasktrailError


async def list_tools(connection: Connection) -> list[ToolInfo]:
    return [ToolInfo(**tool) for tool in await all_items(connection, "tool.list", {})]


async def require_model(connection: Connection) -> ToolInfo:
    """Return the agent's entry node, which only a worker that has a model offers."""
    for tool in await list_tools(connection):
        if tool.name == agent.ENTRY_NODE:
            return tool
    raise TasktrailError("not_found", agent.NO_MODEL, reason="no_model")
