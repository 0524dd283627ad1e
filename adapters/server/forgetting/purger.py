"""Carrying out what the log has listed as forgotten.

Each step can be done twice, and the log says which are left. So after a crash, the next writer
goes on by itself.
"""

import asyncio
import logging
import sys
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from functools import partial

from tasktrail.adapters.server.background import Pace, giving_way
from tasktrail.adapters.server.forgetting.planner import Planner
from tasktrail.adapters.server.forgetting.surroundings import Surroundings
from tasktrail.adapters.store import purging
from tasktrail.adapters.store.forgetting import sqlite_scrubbing
from tasktrail.commands.forgetting.erasing import CHECKPOINT, FINISHED, PURGED, UNFINISHED, Step
from tasktrail.domain.log import forgetting
from tasktrail.domain.log.events import Event
from tasktrail.domain.wire.errors import TasktrailError
from tasktrail.projections.engine.projection import Projection
from tasktrail.projections.forgetting.families import Families
from tasktrail.projections.own import OwnProjectionTable

logger = logging.getLogger(__name__)

_POLL_S = 0.02
_RETRY_S = 1
_SWEEP_S = 60
_QUERIES_WAIT_S = 0.5
_PROJECTIONS_WAIT_S = 30
"""A projection that is further behind than this is built anew, so that it holds up no erasure."""


class Purger:
    def __init__(self, server: Surroundings, planner: Planner) -> None:
        self._server = server
        self._store = server.store
        self._planner = planner
        self._listed = asyncio.Event()
        self._purged = asyncio.Event()
        self._projected = 0
        self._discarded: set[str] = set()
        self._has_discarded = asyncio.Event()
        self._deleting_blobs = asyncio.Lock()

    def wake(self) -> None:
        self._listed.set()

    def discard_blobs(self, digests: set[str]) -> None:
        """Delete these files unless some event names them, as none does after a refusal."""
        self._discarded |= digests
        self._has_discarded.set()

    async def run(self) -> None:
        """Finishing can wait long, for a feed or a reader, and deleting must not wait for that."""
        if self._store.log.has_forgotten:
            self.wake()
        await asyncio.gather(
            self._sweep(),
            _repeat(self._listed, self._delete),
            _repeat(self._purged, self._finish),
            _repeat(self._has_discarded, self._delete_blobs),
        )

    async def _delete(self) -> None:
        while listings := self._store.log.unpurged():
            listing = listings[0]
            await self._wait_for_hooks(listings[-1].position)
            while await asyncio.to_thread(self._store.snapshots.position) < listing.position:
                await asyncio.sleep(_POLL_S)
                await self._server.decide(CHECKPOINT, Step())
            await self._purge(listing)
            await self._server.decide(PURGED, Step(version=listing.version))
            if len(listings) == 1 or listings[1].cause != listing.cause:
                self._purged.set()
        self._purged.set()

    async def _purge(self, listing: Event) -> None:
        """Queries come first. They wait for the projections, and share the processor with this."""
        server = self._server
        built_in = [kind for kind in server.projections if not issubclass(kind, OwnProjectionTable)]
        await self._wait_for(built_in, server.position, _QUERIES_WAIT_S)
        pace = Pace(server.counters.requests.total)
        await _to_the_end(self._store.generations.transactions.write_back)
        with giving_way():
            await _to_the_end(partial(purging.purge, self._store, listing))
        await asyncio.to_thread(pace.rest)

    async def _wait_for_hooks(self, position: int) -> None:
        """A projection's `forget` hook is given the events, so they must still be there."""
        own = [kind for kind in self._server.projections if issubclass(kind, OwnProjectionTable)]
        if position > self._projected:
            hooked = [kind for kind in own if kind.own.forget]
            await self._wait_for(hooked, position, _PROJECTIONS_WAIT_S)
            self._projected = position

    async def _wait_for(
        self, kinds: Sequence[type[Projection]], position: int, most_s: float
    ) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(most_s):
                await self._server.projected(position, kinds)

    async def _finish(self) -> None:
        erasure_ids = (await self._server.decide(UNFINISHED, Step()))["purged"]
        if not erasure_ids:
            return
        refs = [(forgetting.STREAM, one) for one in erasure_ids]
        begun = (await asyncio.to_thread(self._store.log.recall, refs)).values()
        await self._delete_blobs()
        # Retention only frees space. An erasure must leave no trace.
        if erasures := [one for one in begun if not one.body_as(forgetting.Begun).retention]:
            await self._scrub(max(erasures, key=lambda one: one.position))
        for erasure_id in erasure_ids:
            await self._server.decide(FINISHED, Step(version=erasure_id))

    async def _delete_blobs(self) -> None:
        # One round at a time, so that none gives a new mark to a blob that another is deleting.
        async with self._deleting_blobs:
            discarded = set(self._discarded)
            await _to_the_end(partial(self._store.blobs.loosen, discarded))
            self._discarded -= discarded
            await self._delete_loose_blobs()

    async def _sweep(self) -> None:
        """A server that has been deposed can leave a loose file at any time."""
        while True:
            self._has_discarded.set()
            await asyncio.sleep(_SWEEP_S)

    async def _delete_loose_blobs(self) -> None:
        blobs = self._store.blobs
        if not (loose := await asyncio.to_thread(blobs.loose)):
            return
        # Storing a blob again gives it a new mark. Whoever stored one before it got this
        # mark has its event in the index once it has been queued, and the queue has moved past it.
        while not self._server.arriving_files.keys().isdisjoint(loose):
            await asyncio.sleep(_POLL_S)
        await self._server.decide(UNFINISHED, Step())
        named = await self._planner.read(lambda context: Families(context).named_blobs(loose))
        await _to_the_end(partial(blobs.settle_loose, loose, named))

    async def _scrub(self, begun: Event) -> None:
        server, store = self._server, self._store
        position = server.position
        await self._wait_for(server.projections, position, _PROJECTIONS_WAIT_S)
        await _to_the_end(partial(self._drop_copies, begun, position))
        while server.has_feed and server.counters.fed < position:
            await asyncio.sleep(_POLL_S)
        if store.files:
            await _scrub_files(list(map(str, store.files)))

    def _drop_copies(self, begun: Event, position: int) -> None:
        """Projections that lag, or that this server does not run, still have the rows."""
        generations = self._store.generations
        with generations.transactions.reading() as connection:
            behind = [
                row.generation for row in generations.rows(connection) if row.position < position
            ]
        if behind:
            generations.discard(behind)
        generations.drop_orphans_now()
        self._store.blobs.delete_uploads(begun.at)
        self._store.drop_readers_of_forgotten()


async def _repeat(wanted: asyncio.Event, work: Callable[[], Awaitable[None]]) -> None:
    reported = None
    while await wanted.wait():
        wanted.clear()
        try:
            await work()
            reported = None
        except Exception as error:
            if str(error) != reported:
                is_expected = isinstance(error, TasktrailError)
                logger.warning("forgetting waits: %s", error, exc_info=not is_expected)
            reported = str(error)
            await asyncio.sleep(_RETRY_S)
            wanted.set()


async def _to_the_end(work: Callable[[], None]) -> None:
    """Run it in a thread. If the server stops meanwhile, it waits, as the store is closed next."""
    running = asyncio.ensure_future(asyncio.to_thread(work))
    try:
        await asyncio.shield(running)
    except asyncio.CancelledError:
        await asyncio.wait([running])
        raise


async def _scrub_files(paths: list[str]) -> None:
    script = await asyncio.create_subprocess_exec(
        sys.executable, "-I", sqlite_scrubbing.__file__, *paths, stderr=asyncio.subprocess.PIPE
    )
    try:
        _, said = await script.communicate()
    finally:
        if script.returncode is None:
            script.kill()
            await script.wait()
    if script.returncode:
        cause = said.decode(errors="replace").strip().rpartition("\n")[2]
        raise TasktrailError("unavailable", f"the database's files could not be scrubbed: {cause}")
