"""Reaching a server over NATS."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext
from functools import partial

from tasktrail.adapters.client.connection import Connection
from tasktrail.adapters.nats import transport
from tasktrail.adapters.nats.link import DEFAULT_URL
from tasktrail.adapters.sdk.blocking import BlockingClient
from tasktrail.adapters.sdk.client import Client
from tasktrail.adapters.sdk.offers import offers_of
from tasktrail.adapters.worker.app import App
from tasktrail.adapters.worker.offers import Offer
from tasktrail.adapters.worker.worker import Worker
from tasktrail.domain import limits
from tasktrail.domain.wire.messages import Identity, parse


@asynccontextmanager
async def _connection(
    url: str, namespace: str, principal: str, retry_for: float | None
) -> AsyncIterator[Connection]:
    parse(Identity, {"namespace": namespace, "principal": principal})
    timeout_s = None if retry_for is None else max(retry_for, 1)
    async with transport.connected(url, namespace, principal, timeout_s) as line:
        yield Connection(line, retry_for)


@asynccontextmanager
async def connect(
    url: str = DEFAULT_URL,
    *,
    namespace: str = "default",
    principal: str = "local",
    retry_for: float | None = 30,
) -> AsyncIterator[Client]:
    """A client over NATS. While the server is away, a call is retried for `retry_for` seconds."""
    async with _connection(url, namespace, principal, retry_for) as connection:
        yield Client(connection, partial(_connection, url, namespace, principal, None))


def connect_blocking(
    url: str = DEFAULT_URL,
    *,
    namespace: str = "default",
    principal: str = "local",
    retry_for: float | None = 30,
) -> BlockingClient:
    """As `connect`, for code that is not async."""
    return BlockingClient(
        partial(connect, url, namespace=namespace, principal=principal, retry_for=retry_for)
    )


@asynccontextmanager
async def working(
    app: App | list[Offer],
    url: str,
    *,
    namespace: str,
    principal: str,
    concurrency: int,
    drain_s: float,
    hold_s: float = limits.HELD_S,
    lane: str | None = None,
) -> AsyncIterator[Worker]:
    """Inside this block a worker runs, and waits for NATS and the server as long as it takes."""
    dial = partial(_connection, url, namespace, principal, None)
    async with (
        dial() as connection,
        Worker(
            offers_of(app) if isinstance(app, App) else nullcontext(app),
            connection,
            concurrency=concurrency,
            drain_s=drain_s,
            hold_s=hold_s,
            connect_heartbeats=dial,
            lane=lane,
        ) as worker,
    ):
        yield worker
