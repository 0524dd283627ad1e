"""The thread that feeds the log to the projections.

Large batches are much cheaper than small ones, so the thread lets commits pile up for a moment.
When a query is waiting, it feeds the projections that the query reads at once.
"""

import asyncio
import logging
import threading
import time
from collections.abc import Container, Sequence

from tasktrail.domain import limits
from tasktrail.domain.wire.errors import TasktrailError
from tasktrail.projections.engine.generations import Generations
from tasktrail.projections.engine.projection import Projection
from tasktrail.projections.engine.projector import Projector

logger = logging.getLogger(__name__)

_GATHER_S = 0.5
_GATHER_EVENTS = limits.PROJECTOR_LAG_EVENTS // 2
"""Commits pile up for at most this long, and never to a lag at which the writer would pause."""
_POLL_S = 1.0


class ProjectorThread:
    def __init__(self, generations: Generations, kinds: Sequence[type[Projection]]) -> None:
        self.kinds = kinds
        self._log = generations.log
        self._projector = Projector(generations, kinds)
        self._loop = asyncio.get_running_loop()
        self._head = self._due_at = 0
        self._positions: dict[str, int] = {}
        self._moved = asyncio.Event()
        self._hinted = threading.Event()
        self._awaited = threading.Event()
        self._stepped = threading.Event()
        self._reached = 0
        self._keeps_up = False
        """False from a start, a rebuild or a failure until the projections have caught up."""
        self._wanted: set[type[Projection]] = set()
        self._must_reopen = self._stopping = False
        self._thread = threading.Thread(target=self._run, name="tasktrail-projector", daemon=True)

    def start(self, head: int) -> None:
        self.hint(head)
        self._thread.start()

    def hint(self, head: int) -> None:
        """Tell the thread that the log now ends at this position."""
        self._head = head
        if not self._hinted.is_set():
            self._hinted.set()
        if head >= self._due_at:
            self._awaited.set()

    def reopen_tables(self) -> None:
        """Have the projector look up its tables again, because a query could not read them."""
        self._must_reopen = True
        self._wake()

    def lag(self, kinds: Sequence[type[Projection]], position: int) -> dict[str, int]:
        lags = {kind.name: position - self._positions.get(kind.name, 0) for kind in kinds}
        return {name: lag for name, lag in lags.items() if lag > 0}

    async def reach(self, kinds: Sequence[type[Projection]], position: int) -> None:
        """Wait until these projections have reached the position."""
        while self.lag(kinds, position):
            for kind in kinds:
                error = self._projector.errors.get(kind)
                if isinstance(error, TasktrailError) and error.reason == "newer_projection":
                    raise error.with_traceback(None)
            self._wanted.update(kinds)
            self._wake()
            await self._moved.wait()

    def let_catch_up(self, position: int, most_s: float) -> bool:
        """For the writer's thread: block while the projections are far behind, but not for long.

        Returns whether they are close enough now.
        """
        deadline = time.monotonic() + most_s
        while self._keeps_up and position - self._reached > limits.PROJECTOR_LAG_EVENTS:
            self._stepped.clear()
            self._wake()
            if not self._stepped.wait(deadline - time.monotonic()) or time.monotonic() > deadline:
                return False
        return True

    def stop(self, timeout_s: float) -> None:
        self._stopping = True
        self._wake()
        if self._thread.is_alive():
            self._thread.join(timeout_s)

    def _wake(self) -> None:
        self._awaited.set()
        self._hinted.set()

    def _publish(self, positions: dict[str, int]) -> None:
        if positions != self._positions:
            self._positions = positions
            self._moved.set()
            self._moved = asyncio.Event()

    def _run(self) -> None:
        next_poll = time.monotonic() + _POLL_S
        is_behind = False
        while not self._stopping:
            self._hinted.wait(max(0, next_poll - time.monotonic()))
            if not is_behind:
                self._gather()
            self._hinted.clear()
            head, polling = self._head, time.monotonic() >= next_poll
            self._due_at = head + _GATHER_EVENTS
            if self._must_reopen:
                self._must_reopen = False
                self._projector.open.clear()
            if polling:
                next_poll = time.monotonic() + _POLL_S
                head = max(head, self._poll())
            is_behind = self._step(head, retry_failed=polling)

    def _gather(self) -> None:
        """Let commits pile up, and meanwhile feed only the projections that queries wait for."""
        until = time.monotonic() + _GATHER_S
        while (left := until - time.monotonic()) > 0 and self._awaited.wait(left):
            self._awaited.clear()
            wanted, self._wanted = self._wanted, set()
            if not wanted or self._head >= self._due_at or self._must_reopen or self._stopping:
                return
            self._step(self._head, only=wanted)

    def _step(
        self, head: int, *, retry_failed: bool = False, only: Container[type[Projection]] = ()
    ) -> bool:
        if more := self._projector.step(head, retry_failed=retry_failed, only=only):
            self._wake()
        positions = self._projector.positions()
        reached = min(positions.get(kind.name, 0) for kind in self.kinds)
        is_sound = not self._projector.errors and reached >= self._reached
        self._keeps_up = is_sound and (self._keeps_up or reached >= head)
        self._reached = reached
        self._stepped.set()
        if not self._stopping:
            self._loop.call_soon_threadsafe(self._publish, positions)
        return more

    def _poll(self) -> int:
        """Read the log's head from the database, in case a hint was missed."""
        try:
            self._projector.refresh()
            seal = self._log.head()
        except Exception as error:
            logger.debug("could not poll the log: %s", error)
            return 0
        return seal.position if seal else 0
