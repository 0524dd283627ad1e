"""Answering requests straight from the database, as the CLI does with `--db`.

Queries work while a server is running. Commands work only while none is.
"""

import asyncio
from contextlib import AsyncExitStack
from typing import Any

from tasktrail.adapters.server import codec, registry
from tasktrail.adapters.server.server import Server
from tasktrail.adapters.server.services.declare import Service
from tasktrail.adapters.server.writing.writer_thread import wall_clock
from tasktrail.adapters.store.database import Store
from tasktrail.commands.engine.requests import Decision
from tasktrail.commands.engine.settings import Settings
from tasktrail.domain import limits
from tasktrail.domain.access.callers import Caller
from tasktrail.domain.wire.errors import TasktrailError
from tasktrail.domain.wire.messages import LeaseQuery
from tasktrail.projections.engine.lookups import Lookup, run_lookup
from tasktrail.projections.engine.projector import Projector
from tasktrail.projections.engine.query_context import QueryContext


def _needs_server(endpoint: registry.Endpoint) -> TasktrailError:
    message = f"{endpoint.name} needs a running server; use --nats instead of --db"
    return TasktrailError("invalid", message, "db", "needs_server")


class DirectTransport:
    """Whoever can open the database can read all of it, so the caller reads as an auditor."""

    max_body = limits.REQUEST_BYTES

    def __init__(self, store: Store, principal: str) -> None:
        self._store = store
        self._caller = Caller(principal, frozenset([principal]), frozenset(["auditor"]))
        self._server: Server | None = None
        self._serving = AsyncExitStack()
        self._starting_or_stopping = asyncio.Lock()
        self._open_commands = 0

    async def send(self, route: str, body: bytes, wait_s: float = 0) -> bytes:
        endpoint = registry.find(route)
        # Commands are validated here too. Starting a writer adds a seal to the log, and an invalid
        # command should leave the log as it is.
        message = codec.decode(endpoint.message, body)
        async with self._starting_or_stopping:
            if self._server is None:
                # Another process may have erased something since the last request.
                await asyncio.to_thread(self._store.log.find_listings)
        if isinstance(endpoint, Service) and endpoint.from_store:
            answer = await asyncio.to_thread(
                endpoint.from_store, self._store, self._caller, message
            )
            return codec.encode_result(*answer)
        if isinstance(endpoint, Lookup) and not isinstance(message, LeaseQuery):
            return await asyncio.to_thread(self._look_up, endpoint, message)
        runs_alone = isinstance(endpoint, Service) and not endpoint.needs_transport
        if runs_alone or (isinstance(endpoint, Decision) and route.startswith("command.")):
            return await self._decide(route, body)
        raise _needs_server(endpoint)

    async def _decide(self, route: str, body: bytes) -> bytes:
        """Be the log's writer while there are commands. Those that overlap share one server."""
        reply: asyncio.Future[bytes] = asyncio.get_running_loop().create_future()
        self._open_commands += 1
        try:
            server = await self._started()
            server.handle(self._caller.name, route, body, reply.set_result)
            await asyncio.shield(reply)
            if route.startswith("command.data."):
                await server.forgotten()
            return reply.result()
        finally:
            self._open_commands -= 1
            async with self._starting_or_stopping:
                if not self._open_commands:
                    self._server = None
                    await self._serving.aclose()

    async def _started(self) -> Server:
        """Tasks and retention are left for a real server."""
        async with self._starting_or_stopping:
            if self._server is None:
                settings, admin = Settings(scheduler="external"), self._caller.name
                server = Server(self._store, admin=admin, settings=settings, retires=False)
                await self._serving.enter_async_context(server)
                self._server = server
            return self._server

    def _look_up(self, endpoint: Lookup, query: Any) -> bytes:
        store = self._store
        generations, kinds = store.generations, endpoint.projections(query)
        if store.projections_of_older_release() & {kind.name for kind in kinds}:
            generations = store.scratch_generations
        elif query.stale:
            kinds = ()
        position = Projector(generations, kinds).catch_up()
        context = QueryContext(self._caller, store.log, store.log.log_id, position, wall_clock())
        return codec.encode_result(*run_lookup(generations, endpoint, query, context))
