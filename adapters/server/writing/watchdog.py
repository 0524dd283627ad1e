"""The tick that moves the leases' clock, and notes when the server was not really there."""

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
        # Workers need time to find their own way back.
        self._leases.renew_all()

    async def run(self) -> None:
        while True:
            # However long this sleep really takes, a silent worker is charged one tick for it.
            await asyncio.sleep(_TICK_S)
            if self._reachable:
                self._leases.tick(_TICK_S)
            self.look()

    def look(self) -> None:
        (real_before, before), (real_now, now) = self._last_look, (time.monotonic(), self._clock())
        self._last_look = (real_now, now)
        if not self._reachable or real_now - real_before > _TICK_S + _STALL_S:
            self._downtime.add(before, now)
        if (batch := self._writer.batch_began) and real_now - batch[0] > _STALL_S:
            self._downtime.add(batch[1], now)
        self._leases.find_overdue(lambda since: self._downtime.served(since, now))
