"""Serving the routes on a port, on the event loop of the servers behind them."""

import asyncio
import socket
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager

import uvicorn

from tasktrail.adapters.http import routes
from tasktrail.adapters.http.authentication import FindServer
from tasktrail.domain.wire.errors import TasktrailError

_DRAIN_S = 2


class _EmbeddedUvicorn(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Leave signals to the `serve` command, which must drain the writer before it stops."""
        yield


def listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        message = f"cannot listen on {host}:{port}: {error.strerror}"
        raise TasktrailError("invalid", message, "http") from None
    # Connections inherit this option. Without it, a reply's body waits 40 ms for the ACK of its
    # headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


@asynccontextmanager
async def serving_http(listener: socket.socket, find_server: FindServer) -> AsyncIterator[None]:
    config = uvicorn.Config(
        routes.application(find_server),
        lifespan="off",
        ws="none",
        log_config=None,
        log_level="error",
        access_log=False,
        server_header=False,
        headers=routes.HEADERS,
        timeout_graceful_shutdown=_DRAIN_S,
    )
    server = _EmbeddedUvicorn(config)
    running = asyncio.create_task(server.serve([listener]))
    try:
        yield
    finally:
        server.should_exit = True
        await running
