"""Answering queries from the projections.

A query first waits until the projections that it reads have reached the newest commit. A long poll
then repeats the read whenever its stream gets an event, until it has its answer or its time is up.
"""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from functools import partial
from typing import Any, cast

from tasktrail.adapters.server.reading.projector_thread import ProjectorThread
from tasktrail.adapters.server.waiting import Watchers, wait_at_most
from tasktrail.adapters.store.database import Store
from tasktrail.commands.engine.requests import Reply
from tasktrail.domain import limits
from tasktrail.domain.access.callers import Caller
from tasktrail.domain.log.events import Event
from tasktrail.domain.log.reader import Log
from tasktrail.domain.wire.errors import TasktrailError
from tasktrail.projections.catalog import MEMORIES
from tasktrail.projections.engine.lookups import Lookup, lagging, run_lookup
from tasktrail.projections.engine.memory import NoLog, NotInMemory
from tasktrail.projections.engine.query_context import QueryContext

ReplyAndPosition = tuple[Reply, int]
_NO_LOG = cast(Log, NoLog())


class ProjectionQueries:
    def __init__(
        self,
        store: Store,
        projector_thread: ProjectorThread,
        off_loop: Callable[[Callable[[], ReplyAndPosition]], Awaitable[ReplyAndPosition]],
        position: Callable[[], int],
        clock: Callable[[], int],
        workers: Callable[[str], Mapping[str, int]],
    ) -> None:
        self._store = store
        self._projector_thread = projector_thread
        self._off_loop = off_loop
        self._position = position
        self._clock = clock
        self._workers = workers
        self._watchers = Watchers()
        self._memories = {kind: kind() for kind in MEMORIES}
        self._is_stopping = False

    def observe(self, events: Sequence[Event]) -> None:
        for memory in self._memories.values():
            memory.observe(events)
        if self._watchers:
            for event in events:
                self._watchers.notify(event.stream, event.body)

    def answer_now(self) -> None:
        """End every long poll, because the server is stopping."""
        self._is_stopping = True
        self._watchers.notify_all()

    def from_memory(self, lookup: Lookup, query: Any, caller: Caller) -> ReplyAndPosition | None:
        context = self._context(caller, _NO_LOG, self._position())
        context.is_in_memory = True
        try:
            return lookup.handler(context, query), context.position
        except NotInMemory:
            return None

    def _context(self, caller: Caller, log: Log, position: int) -> QueryContext:
        log_id, now = self._store.log.log_id, self._clock()
        return QueryContext(
            caller, log, log_id, position, now, self._workers, memories=self._memories
        )

    async def answer(
        self, lookup: Lookup, query: Any, caller: Callable[[], Caller]
    ) -> ReplyAndPosition:
        """`caller` is called again for each read, since rights can change during a wait."""
        long_poll = lookup.long_poll
        if long_poll is None:
            return await self._read(lookup, query, caller())
        loop = asyncio.get_running_loop()
        deadline = loop.time() + query.timeout_s
        with self._watchers.watching(long_poll.stream(query), long_poll.events) as news:
            while True:
                news.clear()
                found = self.from_memory(lookup, query, caller()) if lookup.tries_memory else None
                found = found or await self._read(lookup, query, caller())
                if long_poll.is_met(found[0]) or loop.time() >= deadline or self._is_stopping:
                    return found
                await wait_at_most(news, deadline - loop.time())
                query = query.model_copy(update={"stale": False})

    async def _read(self, lookup: Lookup, query: Any, caller: Caller) -> ReplyAndPosition:
        """Wait for the projections, and read them. A retryable error is tried again for a while."""
        position, log, kinds = self._position(), self._store.log, lookup.projections(query)
        deadline = asyncio.get_running_loop().time() + limits.PROJECTION_WAIT_S
        read_error: TasktrailError | None = None
        while True:
            try:
                async with asyncio.timeout_at(deadline):
                    if read_error:
                        self._projector_thread.reopen_tables()
                        await asyncio.sleep(0.05)
                    if not query.stale:
                        await self._projector_thread.reach(kinds, position)
            except TimeoutError:
                lags = self._projector_thread.lag(kinds, position)
                raise (read_error if read_error and not lags else lagging(lags)) from None
            context = self._context(caller, log, position)
            try:
                return await self._off_loop(
                    partial(run_lookup, self._store.generations, lookup, query, context)
                )
            except TasktrailError as error:
                if not error.retryable or error.reason == "newer_projection":
                    raise
                read_error = error
