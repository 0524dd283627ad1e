"""`client.tools`: listing tools, and running an app's tools in the client's own process."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from tasktrail.adapters.client.connection import Connection
from tasktrail.adapters.client.trees.tools import list_tools
from tasktrail.adapters.sdk.offers import tools_of
from tasktrail.adapters.worker.app import App
from tasktrail.adapters.worker.heartbeats import Connect
from tasktrail.adapters.worker.worker import DEFAULT_CONCURRENCY, EMBEDDED_DRAIN_S, Worker
from tasktrail.domain.trees.views import ToolInfo
from tasktrail.domain.wire.errors import TasktrailError


class Tools:
    def __init__(self, connection: Connection, connect_heartbeats: Connect | None) -> None:
        self._connection = connection
        self._connect_heartbeats = connect_heartbeats

    @asynccontextmanager
    async def offer(
        self, app: App, *, concurrency: int = DEFAULT_CONCURRENCY
    ) -> AsyncIterator[None]:
        """Inside this block, the app's tools run here, for the caller's own trees."""
        if not (app._tools or app._mcp_servers):
            raise TasktrailError("invalid", "the app has no tool; declare one with @app.tool")
        async with Worker(
            tools_of(app),
            self._connection,
            concurrency=concurrency,
            drain_s=EMBEDDED_DRAIN_S,
            connect_heartbeats=self._connect_heartbeats,
            is_client=True,
        ):
            yield

    async def list(self) -> list[ToolInfo]:
        """The tools that the caller may call, by name."""
        return await list_tools(self._connection)
