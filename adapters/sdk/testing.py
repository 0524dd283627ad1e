"""The engine behind `tasktrail.testing`."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from datetime import datetime, timedelta
from tempfile import TemporaryDirectory
from typing import Any

from pydantic import BaseModel

from tasktrail.adapters.sdk import in_process
from tasktrail.adapters.sdk.client import Client
from tasktrail.adapters.server.server import Server
from tasktrail.adapters.server.writing.writer_thread import wall_clock
from tasktrail.adapters.worker.app import App
from tasktrail.adapters.worker.model import Model
from tasktrail.adapters.worker.worker import DEFAULT_CONCURRENCY, Worker
from tasktrail.commands.engine.requests import Decision, Reply
from tasktrail.commands.engine.unit import Unit
from tasktrail.domain.projections.own import OwnProjection
from tasktrail.domain.wire import times


class _Probe(BaseModel):
    offered: dict[str, str]


def _probe(unit: Unit, message: _Probe) -> Reply:
    """Ask the writer whether any job can run or is running, and when the next timer is due."""
    index = unit.index
    timer = index.timers.first()
    due = timer[0][0] if timer else None
    ready = bool(index.ready.queues_for(message.offered, lambda: True)) or (
        due is not None and due <= unit.now
    )
    ready = ready or bool(index.runnable_chores())
    return {"ready": ready, "running": index.leases.running(), "next_timer": due}


_PROBE = Decision("look", _Probe, _Probe, _probe)


class Engine:
    """A server and a worker whose clock stands still until `advance` moves it."""

    def __init__(
        self,
        app: App,
        db: str,
        now: int,
        options: dict[str, Any],
    ) -> None:
        self._app = app
        self._db = db
        self._now = now
        self._options = options
        self._running = AsyncExitStack()
        self._workers: list[Worker] = []

    @property
    def now(self) -> datetime:
        return times.to_datetime(self._now)

    @property
    def client(self) -> Client:
        """A client for `local`, who is the admin. Get a new one after a `restart`."""
        return self.client_for("local")

    def client_for(self, principal: str) -> Client:
        return Client(in_process.connection_to(self._server, principal))

    async def settle(self, timeout: float = 30) -> None:
        """Wait until every job that can run has ended or is waiting."""
        await self._settled(timeout)

    async def advance(
        self, by: timedelta | float, *, settle: bool = True, timeout: float = 30
    ) -> None:
        """Move the clock by a duration or by seconds, settling at each timer on the way.

        With `settle=False` it jumps while jobs are running, which is how to reach a `timeout_s`,
        or to have a task miss its slots.
        """
        seconds = by.total_seconds() if isinstance(by, timedelta) else by
        if seconds < 0:
            raise ValueError("the clock only moves forward")
        target = self._now + times.span(seconds)
        while settle and (due := await self._settled(timeout)) is not None and due <= target:
            self._move(due)
        self._move(target)
        await self._probe()
        await self._server.retention.sweep_if_due()
        await self._server.forgotten()

    async def restart(self, app: App | None = None) -> None:
        """Interrupt what runs, and start again on the same log. With `app`, it is a deploy."""
        await self._running.aclose()
        self._workers.clear()
        self._app = app or self._app
        self._server = await self._start()
        # Until the worker's first poll has arrived, nothing would seem ready to run.
        while not self._server.leases.has_workers():
            await asyncio.sleep(0.001)

    async def _start(self) -> Server:
        return await self._running.enter_async_context(
            in_process.running(
                self._app,
                self._db,
                namespace="default",
                principal="local",
                drain_s=0,
                on_worker=self._workers.append,
                clock=lambda: self._now,
                **self._options,
            )
        )

    def _move(self, now: int) -> None:
        # The watchdog reads the clock just before and after, so it does not take the jump for a
        # stall.
        self._server.watchdog.look()
        for worker in self._workers:
            worker.advance_step_deadlines((now - self._now) / times.span(1))
        self._now = now
        self._server.watchdog.look()

    async def _probe(self) -> Reply:
        offered = self._server.leases.offered()
        seen: Reply = await self._server.decide(_PROBE, _Probe(offered=offered))
        return seen

    async def _settled(self, timeout: float) -> int | None:
        """Wait until no job can run, and return the time of the next timer."""
        deadline = asyncio.get_running_loop().time() + timeout
        while (seen := await self._probe())["ready"] or seen["running"]:
            if asyncio.get_running_loop().time() > deadline:
                raise TimeoutError(
                    f"jobs are still running after {timeout:g} s: {seen['running'][:10]}"
                )
            await asyncio.sleep(0.001)
        due: int | None = seen["next_timer"]
        return due


@asynccontextmanager
async def engine(
    app: App,
    *,
    db: str | None = None,
    now: datetime | None = None,
    concurrency: int = DEFAULT_CONCURRENCY,
    judge: str | None = None,
    embeddings: str | Model | None = None,
    projections: Sequence[OwnProjection] = (),
) -> AsyncIterator[Engine]:
    """Run `app` on `db`, or on a temporary SQLite file, with the clock stopped at `now`."""
    with TemporaryDirectory(prefix="tasktrail-test-") as folder:
        start = times.from_datetime(now) if now else wall_clock()
        options: dict[str, Any] = {"concurrency": concurrency, "projections": projections}
        # No invocation is held, so every wait ends in a re-entry. That exposes handlers that do not
        # replay correctly.
        options |= {"judge": judge, "embeddings": embeddings, "hold_s": 0}
        running = Engine(app, db or f"sqlite:///{folder}/trail.db", start, options)
        try:
            await running.restart()
            yield running
        finally:
            await running._running.aclose()
