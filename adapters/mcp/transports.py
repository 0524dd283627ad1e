"""The two ways to an MCP server: a command's pipes, and streamable HTTP."""

import re
import shlex
import sys
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Any

import anyio
import httpx2
from mcp import StdioServerParameters, stdio_client
from mcp.client.streamable_http import streamable_http_client

from tasktrail.domain import limits

Streams = tuple[Any, Any]
_CONNECT_S = 10
_MAY_BE_SECRET = re.compile(r"^--|=|://")


@dataclass(frozen=True)
class Address:
    server: str | Sequence[str] = field(repr=False)
    env: Mapping[str, str] | None = field(repr=False)
    headers: Mapping[str, str] | None = field(repr=False)

    def __str__(self) -> str:
        """Errors reach whoever called the tool, so this leaves out where credentials are put."""
        if isinstance(self.server, str):
            name = re.sub(r"(?<=//)[^/]*@|[?#].*", "", self.server)
        else:
            program, *arguments = map(str, self.server)
            harmless = takewhile(lambda word: not _MAY_BE_SECRET.search(word), arguments)
            name = shlex.join([program, *harmless])
        return f"MCP server `{name}`"

    def transport(
        self, on_exit: Callable[[], None], on_status: Callable[[int], None]
    ) -> AbstractAsyncContextManager[Streams]:
        """The SDK tells of neither a process's exit nor an HTTP status, so both are watched."""
        if isinstance(self.server, str):
            return _http(self.server, self.headers, on_status)
        return _pipes(self.server, self.env, on_exit)


@asynccontextmanager
async def _pipes(
    command: Sequence[str], env: Mapping[str, str] | None, on_exit: Callable[[], None]
) -> AsyncIterator[Streams]:
    program, *arguments = map(str, command)
    process = StdioServerParameters(command=program, args=arguments, env=dict(env or {}))
    relay, relayed = anyio.create_memory_object_stream[Any]()

    async def forward(incoming: Any) -> None:
        with relay, suppress(anyio.BrokenResourceError, anyio.ClosedResourceError):
            async for message in incoming:
                await relay.send(message)
            on_exit()

    with relay, relayed:
        # A notebook or a progress bar replaces `sys.stderr` by something no process can inherit.
        async with (
            stdio_client(process, sys.__stderr__ or sys.stderr) as (incoming, outgoing),
            anyio.create_task_group() as tasks,
        ):
            tasks.start_soon(forward, incoming)
            yield relayed, outgoing
            tasks.cancel_scope.cancel()


@asynccontextmanager
async def _http(
    url: str, headers: Mapping[str, str] | None, on_status: Callable[[int], None]
) -> AsyncIterator[Streams]:
    async def note(response: httpx2.Response) -> None:
        if response.request.method == "POST":
            on_status(response.status_code)

    # The tool's timeout bounds a call, and the worker's concurrency bounds their number.
    client = httpx2.AsyncClient(
        headers=headers,
        timeout=httpx2.Timeout(None, connect=_CONNECT_S),
        limits=httpx2.Limits(max_connections=None, max_keepalive_connections=20),
        event_hooks={"response": [note]},
    )
    async with (
        client,
        streamable_http_client(
            url,
            http_client=client,
            # A result may come twice, as text and as structure.
            max_sse_event_size=4 * limits.VALUE_BYTES,
            keep_open_on_network_error=True,
        ) as streams,
    ):
        yield streams
