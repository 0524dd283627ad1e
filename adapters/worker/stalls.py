"""Noticing that a worker can no longer run its jobs, and finding the job that is to blame.

Heartbeats have a thread of their own, so the server cannot tell. There are two kinds of stall:

- One task keeps the event loop to itself. Many brief blocking calls in a row are not a stall.
- The pool is full of threads that nothing waits for any more. A thread whose step is still wanted
  may take as long as it likes.
"""

import asyncio
import gc
import logging
import sys
import threading
import traceback
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from contextvars import Context
from dataclasses import dataclass
from itertools import takewhile
from typing import Any, Self

from tasktrail.adapters.worker.replay.lease import Lease
from tasktrail.adapters.worker.replay.loop_hooks import WATCHER
from tasktrail.adapters.worker.replay.regions import Region
from tasktrail.adapters.worker.threads import Work
from tasktrail.adapters.worker.worker import Worker
from tasktrail.domain import limits
from tasktrail.domain.wire.errors import shorten

logger = logging.getLogger(__name__)

_DEBUGGERS = ("bdb", "pdb", "pydevd", "_pydevd_bundle", "debugpy")
_CALLERS = (Work.__module__, "asyncio.events", "asyncio.runners")
_SHOWN_FRAMES = 50
_CULPRITS_SHARE = 0.1
"""A job is to blame if it has left this share of the hung threads, and not for one slow step."""


@dataclass(frozen=True)
class Stall:
    message: str
    stack: str
    culprits: list[str]
    """The ids of the jobs that are to blame."""
    blocked_s: float = 0
    """How long the event loop has been blocked, or 0 if it still runs."""

    def log(self) -> None:
        logger.error("%s. It is here:\n%s", self.message, self.stack.rstrip())

    def log_if_of_jobs(self) -> None:
        """For a loop that is the user's own, which code outside any job is free to block."""
        if self.culprits or not self.blocked_s:
            self.log()


class StallWatch:
    """Watches the workers of the running event loop, from a thread."""

    def __init__(
        self,
        workers: Sequence[Worker],
        stuck_s: float,
        on_stall: Callable[[Stall], None],
        on_tick: Callable[[], None] = lambda: None,
    ) -> None:
        """Each stall is passed to `on_stall` once, on the watch's thread."""
        self._workers, self._stuck_s = workers, stuck_s
        self._on_stall, self._on_tick = on_stall, on_tick
        self._tick_s = min(1, stuck_s / 10)
        self._loop, self._loop_thread = asyncio.get_running_loop(), threading.get_ident()
        self._thread = threading.Thread(target=self._watch, name="tasktrail-stalls", daemon=True)
        self._stopped = threading.Event()
        self._has_answered = True
        self._task: asyncio.Task[Any] | None = None
        self._blocked_s = 0.0

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stopped.set()
        self._thread.join()

    def _watch(self) -> None:
        is_reported = False
        while not self._stopped.wait(self._tick_s):
            self._on_tick()
            self._time_the_loop()
            stall = self._blocked_loop() or self._hung_threads()
            if stall and not is_reported:
                self._on_stall(stall)
            is_reported = stall is not None

    def _time_the_loop(self) -> None:
        task = asyncio.current_task(self._loop)
        if self._has_answered or task is not self._task or self._is_being_debugged():
            self._blocked_s = 0
        else:
            # Ticks are counted, so time during which the whole process stood still is left out.
            self._blocked_s += self._tick_s
        self._task = task
        blocker = self._blocker()[0] if self._blocked_s else None
        for worker in self._workers:
            worker.heartbeats.blocker = blocker.job_id if blocker else None
        if self._has_answered:
            self._has_answered = False
            with suppress(RuntimeError):  # The loop has closed.
                self._loop.call_soon_threadsafe(self._answer)

    def _answer(self) -> None:
        self._has_answered = True

    def _is_being_debugged(self) -> bool:
        if not (innermost := sys._current_frames().get(self._loop_thread)):
            return False
        modules = (frame.f_globals.get("__name__") for frame, _ in traceback.walk_stack(innermost))
        return any(str(module).partition(".")[0] in _DEBUGGERS for module in modules)

    def _blocker(self) -> tuple[Lease | None, str | None]:
        """The job whose task is running, and the key of the step that it is in."""
        if self._task is None:
            return None, None
        # Before Python 3.12, a task has no method that gives its context.
        for held in gc.get_referents(self._task):
            if isinstance(held, Context) and isinstance(region := held.get(WATCHER), Region):
                return region.owner.lease, region.step[1] if region.step else None
        leases = (worker.lease_run_by(self._task) for worker in self._workers)
        return next(filter(None, leases), None), None

    def _blocked_loop(self) -> Stall | None:
        if self._blocked_s < self._stuck_s:
            return None
        lease, step = self._blocker()
        who = _name(lease.job_id, lease.claim["handler"]) if lease else "unknown code"
        where = f", in step {shorten(step)!r}" if step else ""
        message = (
            f"{who} has blocked the worker's event loop for {self._stuck_s:g} s{where}; "
            "slow code belongs in a plain function, which runs in a thread"
        )
        culprits = [lease.job_id] if lease else []
        return Stall(message, _stack(self._loop_thread), culprits, self._blocked_s)

    def _hung_threads(self) -> Stall | None:
        for worker in self._workers:
            if hung := worker.threads.hung(self._stuck_s):
                return _blame(hung)
        return None


def _blame(hung: list[Work]) -> Stall:
    counts = Counter((work.job_id, work.handler) for work in hung if work.job_id)
    culprits = [job for job, count in counts.items() if count >= _CULPRITS_SHARE * len(hung)]
    # The threads may be of thousands of jobs that have ended, and then only a handler is named.
    [(handler, _)] = Counter(work.handler for work in hung).most_common(1)
    who = ", ".join(_name(*job) for job in culprits) or f"jobs of {handler!r}"
    message = (
        f"{len(hung)} threads that have outlived their steps fill the worker's pool, and {who} "
        "left the most; give the call that hangs a timeout of its own"
    )
    example = next(work for work in hung if work.handler == handler)
    return Stall(message, _stack(example.thread_id), [job_id for job_id, _ in culprits])


def _name(job_id: str, handler: str) -> str:
    return f"job {job_id} of {handler!r}"


def _stack(thread_id: int) -> str:
    """Where a thread is, without the frames that only lead up to the user's code."""
    innermost = sys._current_frames().get(thread_id)
    frames = traceback.walk_stack(innermost) if innermost else ()
    own = list(takewhile(lambda one: one[0].f_globals.get("__name__") not in _CALLERS, frames))
    lines = traceback.StackSummary.extract(reversed(own[:_SHOWN_FRAMES])).format()
    return shorten("".join(lines), limits.TEXT_CHARS)
