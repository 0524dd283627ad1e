"""One namespace in a server's process.

The host waits as a standby until it becomes the writer, and then serves. If another server takes
over, it goes back to being a standby.
"""

import asyncio
import logging
import time
from collections.abc import Callable, Coroutine, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from typing import Any, TypeVar

from nats.aio.client import Client

from tasktrail.adapters.nats.service import serving
from tasktrail.adapters.server.server import Server
from tasktrail.adapters.store.database import Store
from tasktrail.commands.engine.retrying_log import Deposed
from tasktrail.domain.wire.errors import TasktrailError

logger = logging.getLogger(__name__)

BackgroundTask = Callable[[Server, Client], Coroutine[Any, Any, None]]
"""Background work, such as the feed, that runs only while this process is the writer."""
T = TypeVar("T")
_POLL_S = 0.1
_RETRY_S = 0.25
_OUT_OF_TOUCH_S = 3


@dataclass
class Host:
    store: Store
    reopen: Callable[[], Store]
    new_server: Callable[[Store], Server]
    url: str = field(repr=False)
    allow_open: bool
    background: Sequence[BackgroundTask]
    announce: Callable[["Host"], None]
    """Called when the host begins to stand by, and when it begins to serve."""
    server: Server | None = None
    _last_poll: float = field(default_factory=time.monotonic, init=False)

    @property
    def has_database(self) -> bool:
        """Whether the database takes this writer's writes, or this standby's bids for the lock."""
        holds_lease = self.store.log.recorder.lease_state == "held"
        if self.server:
            return holds_lease and not self.server.is_stalled
        return holds_lease or time.monotonic() < self._last_poll + _OUT_OF_TOUCH_S

    @property
    def is_serving(self) -> bool:
        return bool(self.server and self.server.accepting and self.server.is_reachable)

    def writer(self) -> Server:
        if self.server is None or self.store.log.recorder.lease_state != "held":
            message = "this server is not the namespace's writer at present; try the others"
            raise TasktrailError("unavailable", message, reason="standby")
        return self.server

    async def run(self) -> None:
        try:
            while True:
                await self._stand_by()
                why = await self._serve_until_deposed()
                logger.warning("namespace %s: %s", self.store.namespace, why)
                await asyncio.to_thread(self.store.close)
                self.store = await _once_available(self.reopen)
        finally:
            self.store.close()

    async def _stand_by(self) -> None:
        if not self.store.has_standbys:
            await asyncio.to_thread(self.store.become_writer)
            return
        if not await _once_available(self._try_lock):
            self.announce(self)
            while not await _once_available(self._try_lock):
                await asyncio.sleep(_POLL_S)

    def _try_lock(self) -> bool:
        has_lock = self.store.log.recorder.try_writer_lock()
        self._last_poll = time.monotonic()
        return has_lock

    async def _serve_until_deposed(self) -> str:
        """Return why this server must stand by again, or raise if that would not help."""
        server = self.new_server(self.store)
        try:
            failure = await self._serve(server)
        except (Deposed, TasktrailError) as error:
            # The database can also fail, or go to another writer, while the state loads.
            is_passing = isinstance(error, Deposed) or error.retryable
            if not (is_passing and self.store.has_standbys):
                raise
            if not server.failure.done():
                return str(error)
            failure = server.failure.result()
        if failure.reason != "deposed" or not self.store.has_standbys:
            raise failure
        return failure.message

    async def _serve(self, server: Server) -> TasktrailError:
        """Serve until the server fails, and return the reason."""
        async with AsyncExitStack() as stack:
            stack.callback(setattr, self, "server", None)
            subscribed = serving(server, self.url, self.allow_open, appoints_worker=True)
            client = await stack.enter_async_context(subscribed)
            self.server = server
            background = [asyncio.create_task(task(server, client)) for task in self.background]
            stack.push_async_callback(_cancel, background)
            # Drain before the tasks are cancelled, so the last signed head covers every commit.
            stack.push_async_callback(server.drain)
            self.announce(self)
            waits: set[asyncio.Future[Any]] = {server.failure, *background}
            while True:
                ended, waits = await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED)
                if server.failure.done():
                    return server.failure.result()
                for task in ended:
                    task.result()


async def _cancel(tasks: list[asyncio.Task[None]]) -> None:
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)


async def _once_available(action: Callable[[], T]) -> T:
    """Run `action` in a thread, and repeat it for as long as the database is unavailable."""
    has_warned = False
    while True:
        try:
            return await asyncio.to_thread(action)
        except TasktrailError as error:
            if not error.retryable:
                raise
            if not has_warned:
                logger.warning("%s; trying until it works", error.message)
            has_warned = True
            await asyncio.sleep(_RETRY_S)
