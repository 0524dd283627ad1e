"""Advancing the leases' clock, and recording when the server was stalled or disconnected."""

import asyncio
import time

from tasktrail.adapters.server.writing.leases import Leases
from tasktrail.adapters.server.writing.writer_thread import Clock, WriterThread
from tasktrail.domain.jobs.downtime import Downtime

_TICK_S = 0.1
_STALL_S = 0.5


class Watchdog:
    def __init__(
        self, leases: Leases, writer: WriterThread, downtime: Downtime, clock: Clock
    ) -> None:
        self._leases = leases
        self._writer = writer
        self._downtime = downtime
        self._clock = clock
        self._reachable = True
        self._last_look = (time.monotonic(), clock())

    def set_reachable(self, reachable: bool) -> None:
        self.look()
        self._reachable = reachable
        # Workers need time to reconnect too, so every lease starts a new period.
        self._leases.renew_all()

    async def run(self) -> None:
        while True:
            # If the server stalls during this sleep, the leases' clock still moves only one tick.
            await asyncio.sleep(_TICK_S)
            if self._reachable:
                self._leases.tick(_TICK_S)
            self.look()

    def look(self) -> None:
        """Record any downtime since the last look, and find the jobs that have timed out."""
        # Stalls are found by the real clock, but recorded by the engine's, which tests can set.
        real_before, before = self._last_look
        real_now, now = time.monotonic(), self._clock()
        self._last_look = (real_now, now)
        if not self._reachable or real_now - real_before > _TICK_S + _STALL_S:
            self._downtime.add(before, now)

        if batch := self._writer.batch_began:
            real_began, began = batch
            if real_now - real_began > _STALL_S:
                self._downtime.add(began, now)

        self._leases.find_overdue(lambda since: self._downtime.served(since, now))
