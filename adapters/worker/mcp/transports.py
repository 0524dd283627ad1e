"""The two ways to reach an MCP server: the pipes of a command, and streamable HTTP."""

import re
import shlex
import sys
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import anyio
import httpx2
from mcp import StdioServerParameters, stdio_client
from mcp.client.streamable_http import streamable_http_client

from tasktrail.adapters.worker import masking
from tasktrail.domain import limits
from tasktrail.domain.wire.errors import TasktrailError

Streams = tuple[Any, Any]
_CONNECT_S = 10
_LAUNCHER = re.compile(r"uvx?|pipx|npx|bunx|node|deno|docker|python[0-9.]*")
_MAY_BE_SECRET = re.compile(r"^-|=|://")
_RANDOM_WORD = re.compile(r"(?=.*[0-9])[\w=+-]{16,}")


@dataclass(frozen=True)
class Address:
    server: str | Sequence[str] = field(repr=False)
    env: Mapping[str, str] | None = field(repr=False)
    headers: Mapping[str, str] | None = field(repr=False)

    def __post_init__(self) -> None:
        if isinstance(self.server, str) and not masking.has_readable_host(self.server):
            message = "an MCP server's URL has no valid host and port; percent-encode a password"
            raise TasktrailError("invalid", message, "server")
        for name, value in (self.headers or {}).items():
            if not masking.fits_a_header(value):
                message = (
                    f"the header {name!r} of {self} must be printable ASCII, "
                    "with no space or line break around it"
                )
                raise TasktrailError("invalid", message, "headers")

    def __str__(self) -> str:
        """A name that is safe to show in errors. A URL's path or an argument may be a secret."""
        if isinstance(self.server, str):
            parts = urlsplit(self.server)
            # If a login has an unescaped /, what looks like the host is the start of that login.
            is_cut = "@" in parts.path + parts.query + parts.fragment
            name = f"{parts.scheme}://{'…' if is_cut else parts.netloc.rpartition('@')[2]}"
        else:
            name = shlex.join(self._naming_words())
        return f"MCP server `{name}`"

    def _naming_words(self) -> list[str]:
        """The program, and for a launcher such as `uvx` also the package or script that it runs."""
        program, *arguments = map(str, self.server)
        if not _LAUNCHER.fullmatch(Path(program).name):
            return [program]
        first = next((word for word in arguments if word not in ("-y", "-m", "run")), "-")
        return [program] if _MAY_BE_SECRET.search(first) else [program, first]

    def masked(self, text: str) -> str:
        """Remove this server's secrets from the text of an error, which will go into the log."""
        secrets: list[str] = []
        for value in (self.headers or {}).values():
            secrets += [value, value.partition(" ")[2]]  # With and without its `Bearer`.
        settings = list((self.env or {}).items())
        if isinstance(self.server, str):
            settings.append(("", self.server))
            secrets += filter(_RANDOM_WORD.fullmatch, urlsplit(self.server).path.split("/"))
        else:
            for before, word in pairwise(map(str, self.server)):
                option, equals, value = word.partition("=")
                settings.append((before if before.startswith("-") else "", word))
                settings += [(option, value)] if equals else []
                secrets += [word] if _RANDOM_WORD.fullmatch(word) else []
        for name, value in settings:
            secrets += [value] if masking.sounds_secret(name) else masking.secrets_in_url(value)
        return masking.masked(text, secrets)

    def transport(
        self, on_exit: Callable[[], None], on_status: Callable[[int], None]
    ) -> AbstractAsyncContextManager[Streams]:
        """The SDK reports neither a process's exit nor an HTTP status, so these callbacks do."""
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
