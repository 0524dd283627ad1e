"""The parts of a running server, joined together: the writer, the projections and the leases."""

import asyncio
import time
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Self, TypeVar

import orjson
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from pydantic import BaseModel

from tasktrail.adapters.server.admission import Admission, Ticket
from tasktrail.adapters.server.counters import Counters
from tasktrail.adapters.server.forgetting.certifier import Certifier
from tasktrail.adapters.server.forgetting.planner import Planner
from tasktrail.adapters.server.forgetting.purger import Purger
from tasktrail.adapters.server.forgetting.retention import Retention
from tasktrail.adapters.server.live_text import LiveText
from tasktrail.adapters.server.operations import Operations
from tasktrail.adapters.server.reading.checkpoint_watcher import CheckpointWatcher
from tasktrail.adapters.server.reading.projection_queries import ProjectionQueries
from tasktrail.adapters.server.reading.projector_thread import ProjectorThread
from tasktrail.adapters.server.reading.searcher import Searcher
from tasktrail.adapters.server.request_tasks import STOPPED, RequestTasks
from tasktrail.adapters.server.shares import Turns, current_account
from tasktrail.adapters.server.upload_space import UploadSpace
from tasktrail.adapters.server.writing.inbox import Inbox
from tasktrail.adapters.server.writing.leases import Leases, Loss
from tasktrail.adapters.server.writing.schema_checks import SchemaChecker
from tasktrail.adapters.server.writing.watchdog import Watchdog
from tasktrail.adapters.server.writing.writer_thread import Clock, WriterThread, wall_clock
from tasktrail.adapters.store.database import Store
from tasktrail.commands.access.roles import APPOINT_FIRST_ADMIN, AppointFirstAdmin
from tasktrail.commands.engine.requests import Commit, Decision, Request
from tasktrail.commands.engine.retrying_log import Deposed
from tasktrail.commands.engine.settings import DEFAULTS, Settings
from tasktrail.commands.engine.world import World
from tasktrail.commands.forgetting.erasing import UNFINISHED, Step
from tasktrail.commands.jobs.expiry import EXPIRE_LEASE, TIME_OUT, LostLease, TimeOut
from tasktrail.commands.trees.tools import LOSE_CLIENT, LostClient
from tasktrail.domain import limits
from tasktrail.domain.access.access import Access
from tasktrail.domain.access.callers import Caller
from tasktrail.domain.log import forgetting
from tasktrail.domain.log.events import ENGINE, Event
from tasktrail.domain.projections.own import OwnProjection
from tasktrail.domain.wire.errors import TasktrailError
from tasktrail.domain.wire.messages import Leased, parse
from tasktrail.projections.catalog import PROJECTIONS, RESERVED_NAMES
from tasktrail.projections.engine.lookups import Lookup
from tasktrail.projections.engine.projection import Projection
from tasktrail.projections.own import kinds_of
from tasktrail.projections.search.index import Embedder

T = TypeVar("T")


async def _reply_of(send: Callable[[Callable[[bytes], None]], None]) -> bytes:
    replied: asyncio.Future[bytes] = asyncio.get_running_loop().create_future()
    send(replied.set_result)
    return await asyncio.shield(replied)


def _result_in(reply: bytes) -> Any:
    fields = orjson.loads(reply)
    if "error" in fields:
        raise TasktrailError.from_wire(fields["error"])
    return fields["result"]


_DRAIN_S = 10
_STALLED_S = 30
_DECISION_FOR_LOSS = {LostLease: EXPIRE_LEASE, TimeOut: TIME_OUT, LostClient: LOSE_CLIENT}


class Runtime:
    def __init__(
        self,
        store: Store,
        *,
        admin: str = "local",
        lease_s: float = limits.DEFAULT_LEASE_S,
        clock: Clock = wall_clock,
        settings: Settings = DEFAULTS,
        embedder: Embedder | None = None,
        own: Sequence[OwnProjection] = (),
        projects: bool = True,
        retires: bool = True,
        has_feed: bool = False,
        signing_key: Ed25519PrivateKey | None = None,
    ) -> None:
        """If `projects` is false, another process must feed every projection except search."""
        self.store = store
        self.clock = clock
        self.access = Access()
        self.world: World
        """The writer's memory. Other threads may look something up in it, and change nothing."""
        self.seal: Event
        """The newest seal. Everything that has been acknowledged comes before it."""
        self.counters = Counters()
        self.is_reachable = False
        self.listening_since = time.monotonic()
        self.leases = Leases(lease_s, self._take_back)
        self.operations = Operations()
        self.failure: asyncio.Future[TasktrailError] = asyncio.get_running_loop().create_future()
        """Set if the writer cannot go on. The server then refuses everything."""
        self._first_admin = parse(AppointFirstAdmin, {"principal": admin})
        self._writer = WriterThread(store, clock, settings, self._committed, self.fail)
        self.searcher = Searcher(store.generations, embedder) if embedder else None
        self.live_text = LiveText()
        self._projector_threads = [self.searcher.projector_thread] if self.searcher else []
        self._queries = self._add_projections(PROJECTIONS, projects)
        if projects:
            self._writer.yield_to_projector = self._projector_threads[-1].let_catch_up
        users = kinds_of(own, RESERVED_NAMES)
        self.own_queries = self._add_projections(users, projects) if users else self._queries
        self.projections = [*PROJECTIONS, *users, *([self.searcher.kind] if self.searcher else [])]
        self._checker = SchemaChecker()
        self._tasks = RequestTasks()
        self._inbox = Inbox(self._writer, self._checker, self._tasks)
        self.admission = Admission(self.leases)
        self.uploads = UploadSpace(store.blobs, clock)
        self._readers = Turns("tasktrail-reader", 6, each=4)
        self.decoders = Turns("tasktrail-decoder", 3, each=1)
        self._large_commands: dict[object, list[Ticket]] = {}
        """The large commands that are under way, each with the repeats that wait for its reply."""
        self._news = asyncio.Event()
        self._is_drained = False
        self.accepting = False
        self.arriving_files: Counter[str] = Counter()
        """The digests of files that are being stored, and whose command is not answered yet."""
        self.has_feed = has_feed
        self.certifier = Certifier(store, signing_key) if signing_key else None
        self.planner = Planner(self)
        self.purger = Purger(self, self.planner)
        self.retention = Retention(self, self.planner)
        self._retires = retires

    def _add_projections(
        self, kinds: Sequence[type[Projection]], projects: bool
    ) -> ProjectionQueries:
        thread_type = ProjectorThread if projects else CheckpointWatcher
        projector_thread = thread_type(self.store.generations, kinds)
        self._projector_threads.append(projector_thread)
        return ProjectionQueries(
            self.store,
            projector_thread,
            self.off_loop,
            lambda: self.position,
            self.clock,
            self.leases.workers_by_version,
        )

    async def __aenter__(self) -> Self:
        try:
            self.world = world = (await asyncio.to_thread(self._writer.load)).world
            self.access, self.seal = world.access.copy(), world.head
            self.leases.inherit(world.state.awake.values())
            self.watchdog = Watchdog(self.leases, self._writer, world.downtime, self.clock)
            await asyncio.to_thread(self.uploads.load)
            self._writer.start()
            for projector_thread in self._projector_threads:
                projector_thread.start(self.position)
            await self.decide(APPOINT_FIRST_ADMIN, self._first_admin)
        except BaseException:
            await asyncio.to_thread(self._stop_threads)
            raise
        work = [
            self.watchdog.run,
            self.purger.run,
            self.uploads.run,
            *([self.retention.run] if self._retires else []),
        ]
        self._background = [asyncio.create_task(run()) for run in work]
        self.accepting = True
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.drain()

    async def drain(self) -> None:
        """Refuse new requests, answer the accepted ones, and stop. A second call does nothing."""
        if self._is_drained:
            return
        self.accepting, self._is_drained = False, True
        for task in self._background:
            task.cancel()
        self._news.set()
        self._inbox.answer_now()
        self._queries.answer_now()
        self.live_text.answer_now()
        self.leases.answer_now()
        deadline = time.monotonic() + _DRAIN_S
        while (
            (self._inbox or self._tasks) and time.monotonic() < deadline and not self.failure.done()
        ):
            await asyncio.sleep(0.005)
        self._tasks.cancel()
        await asyncio.wait(self._background)
        await asyncio.to_thread(self._stop_threads)
        self._inbox.abandon(STOPPED)

    def _stop_threads(self) -> None:
        self._writer.stop(_DRAIN_S)
        for projector_thread in self._projector_threads:
            projector_thread.stop(_DRAIN_S)
        if self.searcher:
            self.searcher.threads.close(wait=False)
        self.operations.close()
        self.planner.close()
        if self.certifier:
            self.certifier.close()
        self._checker.close()
        self.uploads.close()
        self.decoders.close()
        self._readers.close()

    @property
    def position(self) -> int:
        return self.seal.position

    @property
    def ready_jobs(self) -> int:
        return len(self.world.index.ready)

    @property
    def stranded_jobs(self) -> int:
        """The number of live jobs that are tied to a handler version which no worker offers."""
        offered = self.leases.offered_pins()
        return sum(
            size for pin, size in self.world.index.pinned.sizes().items() if pin not in offered
        )

    @property
    def busy_s(self) -> float:
        return self._writer.busy_s

    @property
    def is_stalled(self) -> bool:
        """Whether the database refuses the writer's batch, or has kept it waiting for long."""
        began = self._writer.batch_began
        return self._writer.is_stuck or bool(began and time.monotonic() > began[0] + _STALLED_S)

    def lags(self) -> dict[str, int]:
        lags = {kind.name: 0 for kind in self.projections}
        for thread in self._projector_threads:
            lags |= thread.lag(thread.kinds, self.position)
        return lags

    @property
    def queued(self) -> int:
        return self._writer.queued

    def set_reachable(self, reachable: bool) -> None:
        """Called by the transport when it loses or regains its connection."""
        self.listening_since, self.is_reachable = time.monotonic(), reachable
        if self.accepting:
            self.watchdog.set_reachable(reachable)

    async def wait_for_event_after(self, position: int) -> None:
        """Also returns when the server stops."""
        while self.accepting and self.position <= position:
            self._news.clear()
            await self._news.wait()

    async def projected(self, position: int, kinds: Sequence[type[Projection]]) -> None:
        """Wait until these projections have reached the position."""
        for thread in self._projector_threads:
            await thread.reach([kind for kind in thread.kinds if kind in kinds], position)

    async def forgotten(self) -> None:
        """Wait until every erasure has finished."""
        while self.accepting and forgetting.STREAM in self.world.state.live:
            await asyncio.sleep(0.005)
        await self.decide(UNFINISHED, Step())  # The writer's state is ahead of its commit.

    async def off_loop(self, work: Callable[[], T]) -> T:
        return await self._readers.run(work)

    async def decide(self, decision: Decision, message: BaseModel) -> Any:
        """Send the writer a request of the server's own."""
        push = partial(self._inbox.push, Request(decision, ENGINE, message))
        return _result_in(await _reply_of(push))

    async def look_up(self, lookup: Lookup, query: BaseModel, caller: Caller) -> Any:
        """Answer a query on the projections, for a service."""
        return (await self._queries.answer(lookup, query, lambda: caller))[0]

    async def submit(self, request: Request) -> Any:
        """Have the writer decide a principal's request, for a service that has prepared it."""
        return _result_in(await self.reply_to(request))

    async def reply_to(self, request: Request) -> bytes:
        """As `submit`, but give the reply as it goes on the wire."""
        account = current_account.get()
        return await _reply_of(lambda respond: self._inbox.admit(request, account, respond, None))

    def _take_back(self, loss: Loss) -> None:
        self._inbox.push(Request(_DECISION_FOR_LOSS[type(loss)], ENGINE, loss), lambda _: None)

    def _committed(self, commit: Commit, access: Access | None) -> None:
        self.access = access or self.access
        if commit.events:
            self.seal = commit.events[-1]
            self.counters.events.update([event.body.event_name for event in commit.events])
            self.leases.observe(commit.events)
            for projector_thread in self._projector_threads:
                projector_thread.hint(self.position)
            self._queries.observe(commit.events)
            self.live_text.observe(commit.events)
            self._news.set()
            if self.store.log.unpurged():
                self.purger.wake()
        self._inbox.deliver(commit.outcomes)

    def fail(self, error: BaseException) -> None:
        if self.failure.done():
            return
        self.accepting = False
        reason = "deposed" if isinstance(error, Deposed) else None
        failure = TasktrailError("unavailable", f"the writer has stopped: {error}", reason=reason)
        self.failure.set_result(failure)
        self._news.set()
        self._inbox.abandon(failure)

    def reader(self, principal: str, query: BaseModel) -> Caller:
        """The rights to answer a query with. A query under a lease has the rights of that job."""
        caller = self.access.caller(principal)
        if isinstance(query, Leased) and query.job_id is not None:
            return self.leases.acting(self.access, caller, query.job_id, query.token or 0)
        return caller
