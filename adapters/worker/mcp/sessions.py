"""Keeping a session with an MCP server, and starting another when it is lost."""

import asyncio
import math
from collections.abc import Awaitable, Callable
from typing import TypeVar

import anyio
import httpx2
from mcp import Client, MCPError
from mcp.shared.exceptions import ConnectionClosedError, SessionNotFoundError

from tasktrail.adapters.worker.mcp.transports import Address
from tasktrail.domain.wire.errors import TasktrailError

T = TypeVar("T")
Request = Callable[[Client], Awaitable[T]]

START_S = 60.0
"""Long enough for `uvx` or `npx` to fetch the server first."""


class Sessions:
    """All calls share one session. If it is lost, the next call starts a new one."""

    def __init__(self, address: Address) -> None:
        self._address = address
        self._current: _Session | None = None
        self._open: set[_Session] = set()
        self._closed = False

    async def ask(self, request: Request[T]) -> T:
        """Raises `TasktrailError` if the server does not answer, and `MCPError` if it refuses."""
        try:
            return await self._session().ask(request)
        except SessionNotFoundError:
            # The server has restarted and did not act on the request, so it is safe to send it
            # again.
            return await self._session().ask(request)

    async def close(self) -> None:
        self._closed = True
        for session in self._open:
            session.close()
        if self._open:
            await asyncio.wait([session.task for session in self._open])

    def _session(self) -> "_Session":
        if self._closed:
            raise TasktrailError("unavailable", f"the worker has left {self._address}")
        if self._current is None or self._current.retired:
            session = self._current = _Session(self._address)
            self._open.add(session)
            session.task.add_done_callback(lambda _: self._open.discard(session))
        return self._current


class _Session:
    """One session, in its own task: anyio needs a block to end in the task where it began."""

    def __init__(self, address: Address) -> None:
        self.retired = False
        """A retired session takes no new request, and closes when its last one ends."""
        self._address = address
        self._client: Client | None = None
        self._problem = f"it did not answer within {START_S:g} s"
        self._status = 200
        self._requests = 0
        self._settled = asyncio.Event()
        # Cancelling the task itself would interrupt the SDK while it ends the server's process.
        self._cancel_scope = anyio.CancelScope(deadline=anyio.current_time() + START_S)
        self.task = asyncio.create_task(self._hold())

    def close(self) -> None:
        self._cancel_scope.cancel()

    async def ask(self, request: Request[T]) -> T:
        self._requests += 1
        try:
            await self._settled.wait()
            if self._client is None:
                message = f"could not connect to {self._address}: {self._problem}"
                raise TasktrailError("unavailable", message)
            return await request(self._client)
        except ConnectionClosedError as error:
            self.retired = True
            raise TasktrailError("unavailable", self._unanswered(error)) from None
        except MCPError as error:
            # Many servers say 400, not 404, for a session that they do not know.
            if isinstance(error, SessionNotFoundError) or self._status == 400:
                self.retired = True
            raise
        finally:
            self._requests -= 1
            if self.retired:
                self._retire()

    async def _hold(self) -> None:
        try:
            with self._cancel_scope:
                transport = self._address.transport(self._retire, self._note_status)
                async with Client(transport, cache=None, validate_tool_results=False) as client:
                    self._cancel_scope.deadline = math.inf
                    self._client = client
                    self._settled.set()
                    await anyio.sleep_forever()
        except Exception as error:
            cause = self._address.masked(_cause(error))
            self._problem = f"HTTP status {self._status}" if self._status >= 400 else cause
        finally:
            self.retired = True
            self._client = None
            self._settled.set()

    def _retire(self) -> None:
        self.retired = True
        if not self._requests:
            self.close()

    def _note_status(self, status: int) -> None:
        self._status = status

    def _unanswered(self, error: ConnectionClosedError) -> str:
        cause = self._address.masked(_cause(error))
        if isinstance(error.__cause__, httpx2.ConnectError | httpx2.ConnectTimeout):
            return f"could not connect to {self._address}: {cause}"
        return f"lost {self._address} before it answered, and it may have acted: {cause}"


def _cause(error: BaseException) -> str:
    """Describe an error. Unknown kinds may quote a secret, so only their type is named."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, ConnectionClosedError) and error.__cause__:
        error = error.__cause__
    if isinstance(error, MCPError | OSError | httpx2.NetworkError | httpx2.UnsupportedProtocol):
        return str(error) or type(error).__name__
    return type(error).__name__
