"""A server and a worker on one event loop, which exchange the same bytes as over NATS."""

import asyncio
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager

from tasktrail.adapters.agent.embeddings import embedder_for
from tasktrail.adapters.client.connection import Connection
from tasktrail.adapters.sdk.offers import offers_of
from tasktrail.adapters.server.server import Server
from tasktrail.adapters.server.writing.writer_thread import Clock, wall_clock
from tasktrail.adapters.store.database import Store
from tasktrail.adapters.worker.app import App
from tasktrail.adapters.worker.model import Model
from tasktrail.adapters.worker.offers import Offer
from tasktrail.adapters.worker.stalls import Stall, StallWatch
from tasktrail.adapters.worker.worker import DEFAULT_CONCURRENCY, EMBEDDED_DRAIN_S, Worker
from tasktrail.commands.engine.settings import Settings
from tasktrail.domain import limits
from tasktrail.domain.projections.own import OwnProjection
from tasktrail.domain.wire.errors import TasktrailError
from tasktrail.domain.wire.messages import Identity, parse


class _Transport:
    max_body = limits.REQUEST_BYTES

    def __init__(self, server: Server, principal: str) -> None:
        self._server = server
        self._principal = parse(Identity, {"principal": principal}).principal

    def send(self, route: str, body: bytes, wait_s: float = 0) -> asyncio.Future[bytes]:
        reply = asyncio.get_running_loop().create_future()

        def respond(data: bytes) -> None:
            if not reply.done():
                reply.set_result(data)

        self._server.handle(self._principal, route, body, respond)
        return reply


def connection_to(server: Server, principal: str, retry_for_s: float | None = 30) -> Connection:
    # A server in this process that has stopped will not come back, so there is no use in retrying.
    return Connection(
        _Transport(server, principal), retry_for_s, is_gone=lambda: not server.accepting
    )


@asynccontextmanager
async def _for_the_worker_to_close(
    offers: list[Offer], opened: AsyncExitStack
) -> AsyncIterator[list[Offer]]:
    """A worker limits the time that closing takes."""
    async with opened:
        yield offers


@asynccontextmanager
async def running(
    app: App,
    db: str,
    *,
    namespace: str,
    principal: str,
    concurrency: int = DEFAULT_CONCURRENCY,
    drain_s: float = EMBEDDED_DRAIN_S,
    hold_s: float = limits.HELD_S,
    on_worker: Callable[[Worker], None] = lambda worker: None,
    judge: str | None = None,
    scheduler: str = "internal",
    embeddings: str | Model | None,
    projections: Sequence[OwnProjection] = (),
    clock: Clock = wall_clock,
) -> AsyncIterator[Server]:
    settings = parse(Settings, {"judge": judge, "scheduler": scheduler, "subprocesses": False})
    embedder = await asyncio.to_thread(embedder_for, embeddings) if embeddings else None
    async with AsyncExitStack() as stack:
        # First, since a writer's start can raise the store's format, and that cannot be undone.
        opened = await stack.enter_async_context(AsyncExitStack())
        offers = await opened.enter_async_context(offers_of(app))
        store = await asyncio.to_thread(Store, db, namespace, create=True)
        stack.push_async_callback(asyncio.to_thread, store.close)
        async with Server(
            store,
            admin=principal,
            clock=clock,
            settings=settings,
            embedder=embedder,
            own=projections,
        ) as server:
            if not server.access.caller(principal).has("worker"):
                admins = ", ".join(server.access.admins())
                message = (
                    f"{principal} may not run this log's jobs; use its admin as principal: {admins}"
                )
                raise TasktrailError("forbidden", message, "principal")
            # No other worker can reach this server, so any lease in the log is from an earlier
            # process.
            server.leases.lose_all()
            connection = connection_to(server, principal, None)
            async with Worker(
                _for_the_worker_to_close(offers, opened),
                connection,
                concurrency=concurrency,
                drain_s=drain_s,
                hold_s=hold_s,
            ) as worker:
                on_worker(worker)
                # The loop and the process are the user's, so a stall is only logged.
                with StallWatch([worker], limits.STUCK_S, Stall.log_if_of_jobs):
                    yield server
