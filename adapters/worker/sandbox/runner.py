"""The pool of monty processes, and the limits that each run is given."""

import asyncio
import sys
from contextlib import AsyncExitStack
from typing import Any

from pydantic_monty import AsyncMonty, MontyError, ResourceLimits

from tasktrail.adapters.worker.sandbox.execution import Execution
from tasktrail.adapters.worker.sandbox.failures import explained
from tasktrail.adapters.worker.tools.tool_context import ToolContext
from tasktrail.domain import limits

PROCESSES = 8
"""More runs than this wait. That cannot deadlock, as a run frees its process to wait for a tool."""
_STALLED_S = 300
"""How long to wait for a process that neither computes nor answers."""


class Sandbox:
    def __init__(self) -> None:
        self._pool: AsyncMonty | None = None
        self._starting = asyncio.Lock()
        self._open = AsyncExitStack()

    async def run(self, ctx: ToolContext, code: str, arguments: dict[str, Any]) -> Any:
        """The value of the code's last expression. Cancelling this stops the code."""
        try:
            pool = await self._started()
            # Sleeps go to the host, which refuses them. In monty they would occupy the process and
            # not count as time used.
            async with pool.checkout(limits=_limits(), os_policy={"sleep": "call_host"}) as session:
                return await Execution(ctx).run(session, code, arguments)
        except MontyError as error:
            raise explained(error) from None

    async def close(self) -> None:
        async with self._starting:
            self._pool = None
            await self._open.aclose()

    async def _started(self) -> AsyncMonty:
        async with self._starting:
            if self._pool is None:
                pool = AsyncMonty(
                    max_processes=PROCESSES,
                    # Code should not fail because the machine is busy. Only Linux has this clock.
                    execution_clock="cpu" if sys.platform == "linux" else "wall",
                    request_timeout=_STALLED_S,
                )
                self._pool = await self._open.enter_async_context(pool)
            return self._pool


def _limits() -> ResourceLimits:
    return {
        "max_feed_duration_secs": limits.SANDBOX_S,
        "max_memory": limits.SANDBOX_MEMORY_BYTES,
        # High enough that our own limit comes first. It counts a step's two host calls as one.
        "max_suspensions": 2 * limits.SANDBOX_HOST_CALLS + 1,
    }
