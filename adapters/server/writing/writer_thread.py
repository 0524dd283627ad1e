"""The writer runs in its own thread, so that a slow batch never blocks the event loop."""

import asyncio
import io
import logging
import os
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import NamedTuple

from tasktrail.adapters.store.database import Store
from tasktrail.commands.engine.requests import Commit, Request
from tasktrail.commands.engine.retrying_log import RetryingLog, WriterStopped
from tasktrail.commands.engine.settings import Settings
from tasktrail.commands.engine.writer import Writer
from tasktrail.commands.rules import RULES
from tasktrail.domain import limits
from tasktrail.domain.access import access
from tasktrail.domain.wire import times

logger = logging.getLogger(__name__)

Clock = Callable[[], int]

_ENTROPY_BYTES = 65_536
_RETRY_PAUSE_S = 0.2
_LONGEST_REST_S = 0.25
_LOOK_UP_S = 0.02
_LONGEST_SLEEP_S = 1.0
"""The wall clock can jump, so the writer checks its timers at least this often."""


def wall_clock() -> int:
    return time.time_ns() // 1000


class _Rest(NamedTuple):
    """The pause after a large batch, for the projections to reach its `position`."""

    position: int
    until: float
    is_for_chore: bool
    """If so, requests need not wait for it. Otherwise they are the load, and must."""


class _Entropy:
    """Random bytes, fetched in bulk: each call to the system hands the GIL to another thread."""

    def __init__(self) -> None:
        self._pool = io.BytesIO()

    def __call__(self, size: int) -> bytes:
        if len(drawn := self._pool.read(size)) < size:
            self._pool = io.BytesIO(os.urandom(_ENTROPY_BYTES))
            drawn = self._pool.read(size)
        return drawn


class WriterThread:
    def __init__(
        self,
        store: Store,
        clock: Clock,
        settings: Settings,
        on_commit: Callable[[Commit, access.Access | None], None],
        on_failure: Callable[[BaseException], None],
    ) -> None:
        """The callbacks run on the event loop.

        If a commit has changed roles, teams or tokens, `on_commit` gets a copy of the new `Access`.
        """
        self._store = store
        self._clock = clock
        self._settings = settings
        self._on_commit = on_commit
        self._on_failure = on_failure
        self._loop = asyncio.get_running_loop()
        self._arrivals: deque[Request] = deque()
        self._wakeups: SimpleQueue[None] = SimpleQueue()
        self._is_woken = False
        self.batch_began: tuple[float, int] | None = None
        """While a batch is under way: when it began, by the real clock and the engine's."""
        self.busy_s = 0.0
        self.yield_to_projector: Callable[[int, float], bool] = lambda position, most_s: True
        """Blocks for at most that long. False if the projections are still far behind then."""
        self._rest: _Rest | None = None
        self.is_stuck = False
        """Whether the database has refused the batch that is under way."""
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name="tasktrail-writer", daemon=True)

    def load(self) -> Writer:
        """Blocks while the state loads. After `start`, only the thread may use the writer."""
        self._store.become_writer()
        log, snapshots = self._store.log, self._store.snapshots
        RetryingLog(log, self._pause).retry(self._store.raise_format)
        self._writer = Writer(
            log,
            snapshots,
            RULES,
            now=self._clock(),
            entropy=_Entropy(),
            pause=self._pause,
            settings=self._settings,
        )
        return self._writer

    def start(self) -> None:
        self._thread.start()

    @property
    def queued(self) -> int:
        return len(self._arrivals) + self._writer.queued

    def submit(self, request: Request) -> None:
        self._arrivals.append(request)
        if not self._is_woken:
            self._is_woken = True
            self._wakeups.put(None)

    def stop(self, timeout_s: float) -> None:
        """Blocks until the thread ends. Requests that are still queued are not decided."""
        self._stopping.set()
        self._wakeups.put(None)
        if self._thread.is_alive():
            self._thread.join(timeout_s)

    def _pause(self) -> None:
        self.is_stuck = self.batch_began is not None
        if self._stopping.wait(_RETRY_PAUSE_S):
            raise WriterStopped("stopped while the database was away")

    def _run(self) -> None:
        writer = self._writer
        access_version = writer.world.access.version
        try:
            while self._wait_for_work():
                has_rested = self._take_rest()
                self.batch_began = (time.monotonic(), self._clock())
                commit = writer.run_batch(
                    self._arrivals, self.batch_began[1], with_chores=has_rested
                )
                self.busy_s += time.monotonic() - self.batch_began[0]
                self.batch_began, self.is_stuck = None, False
                changed = None
                if writer.world.access.version != access_version:
                    changed = writer.world.access.copy()
                    access_version = changed.version
                if commit.events or commit.outcomes:
                    self._loop.call_soon_threadsafe(self._on_commit, commit, changed)
                for request in commit.accepted:
                    request.message = None
                writer.checkpoint()
                # Queries wait for the projections, so a long run ahead of them would stall readers.
                if len(commit.events) >= limits.TURN_EVENTS // 4:
                    is_for_chore = has_rested and bool(writer.world.index.chores.live)
                    until = time.monotonic() + _LONGEST_REST_S
                    self._rest = _Rest(commit.events[-1].position, until, is_for_chore)
            writer.checkpoint(force=True)
        except BaseException as error:
            if not isinstance(error, WriterStopped):
                logger.exception("the writer crashed")
            with suppress(RuntimeError):  # The loop has closed, so nobody is left to tell.
                self._loop.call_soon_threadsafe(self._on_failure, error)

    def _take_rest(self) -> bool:
        """Let the projections catch up. False if a request is served first, and chores wait on."""
        while (rest := self._rest) and (left := rest.until - time.monotonic()) > 0:
            if rest.is_for_chore and self._arrivals:
                return False
            if self.yield_to_projector(rest.position, min(left, _LOOK_UP_S)):
                break
        self._rest = None
        return True

    def _wait_for_work(self) -> bool:
        while not self._stopping.is_set():
            self._is_woken = False
            if self._arrivals or self._writer.has_backlog:
                return True
            due = self._writer.next_timer()
            sleep_s = _LONGEST_SLEEP_S if due is None else (due - self._clock()) / times.SECOND
            if sleep_s <= 0:
                return True
            try:
                self._wakeups.get(timeout=min(sleep_s, _LONGEST_SLEEP_S))
            except Empty:
                continue
        return False
