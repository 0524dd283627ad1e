"""One namespace in a server's process: it stands by, serves, and stands by again if deposed."""

import asyncio
import logging
from collections.abc import Callable, Coroutine, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from typing import Any, TypeVar

from nats.aio.client import Client

from tasktrail.adapters.nats.service import serving
from tasktrail.adapters.server.server import Server
from tasktrail.adapters.store.database import Store
from tasktrail.domain.wire.errors import TasktrailError

logger = logging.getLogger(__name__)

Duty = Callable[[Server, Client], Coroutine[Any, Any, None]]
"""Begins when this process becomes the writer, and is cancelled when it no longer is."""
T = TypeVar("T")
_POLL_S = 0.25


@dataclass
class Host:
    store: Store
    reopen: Callable[[], Store]
    new_server: Callable[[Store], Server]
    url: str = field(repr=False)
    allow_open: bool
    duties: Sequence[Duty]
    announce: Callable[["Host"], None]
    """Told when it begins to stand by, and to serve."""
    server: Server | None = None

    @property
    def is_serving(self) -> bool:
        return bool(self.server and self.server.accepting and self.server.is_reachable)

    def writer(self) -> Server:
        if self.server is None or self.store.log.recorder.tenure != "held":
            message = "this server is not the namespace's writer at present; try the others"
            raise TasktrailError("unavailable", message, reason="standby")
        return self.server

    async def run(self) -> None:
        try:
            while True:
                await self._stand_by()
                failure = await self._serve()
                if failure.reason != "deposed" or not self.store.has_standbys:
                    raise failure
                logger.warning("namespace %s: %s", self.store.namespace, failure.message)
                await asyncio.to_thread(self.store.close)
                self.store = await _once_available(self.reopen)
        finally:
            self.store.close()

    async def _stand_by(self) -> None:
        if not self.store.has_standbys:
            return await asyncio.to_thread(self.store.become_writer)
        contend = self.store.log.recorder.lock_out_other_writers
        if not await _once_available(contend):
            self.announce(self)
            while not await _once_available(contend):
                await asyncio.sleep(_POLL_S)
        return None

    async def _serve(self) -> TasktrailError:
        server = self.new_server(self.store)
        async with AsyncExitStack() as stack:
            stack.callback(setattr, self, "server", None)
            subscribed = serving(server, self.url, self.allow_open, appoints_worker=True)
            client = await stack.enter_async_context(subscribed)
            self.server = server
            duties = [asyncio.create_task(duty(server, client)) for duty in self.duties]
            stack.push_async_callback(_cancel, duties)
            stack.push_async_callback(server.drain)  # So that the last signed head covers it all.
            self.announce(self)
            waits: set[asyncio.Future[Any]] = {server.failure, *duties}
            while True:
                ended, waits = await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED)
                if server.failure.done():
                    return server.failure.result()
                for duty in ended:
                    duty.result()


async def _cancel(tasks: list[asyncio.Task[None]]) -> None:
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)


async def _once_available(action: Callable[[], T]) -> T:
    told = False
    while True:
        try:
            return await asyncio.to_thread(action)
        except TasktrailError as error:
            if not error.retryable:
                raise
            if not told:
                logger.warning("%s; trying until it works", error.message)
            told = True
            await asyncio.sleep(_POLL_S)
