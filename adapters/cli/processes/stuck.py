"""Ending a worker's process when it is stuck, so that its supervisor starts a new one."""

import asyncio
import faulthandler
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from tasktrail.adapters.worker.stalls import Stall, StallWatch
from tasktrail.adapters.worker.worker import Worker
from tasktrail.domain import limits
from tasktrail.domain.wire.errors import TasktrailError

_STANDARD_ERROR = 2


@contextmanager
def exiting_if_stuck(workers: Sequence[Worker], stuck_s: float) -> Iterator[asyncio.Future[None]]:
    """If the loop is blocked, this ends the process. If it can still drain, the future fails."""
    loop = asyncio.get_running_loop()
    stuck: asyncio.Future[None] = loop.create_future()
    if not stuck_s:
        yield stuck
        return

    def stop(stall: Stall) -> None:
        if not stuck.done():
            stuck.set_exception(TasktrailError("unavailable", stall.message))

    def give_up(stall: Stall) -> None:
        try:
            stall.log()
            asyncio.run(_report(workers, stall))
            sys.stdout.flush()
        finally:
            if stall.blocked_s:
                os._exit(1)
            loop.call_soon_threadsafe(stop, stall)

    def postpone_the_last_resort() -> None:
        # Native code that keeps the GIL stops the watch too. This timer needs no GIL: it prints
        # every stack and exits with 1. By then the leases have expired, for want of heartbeats.
        if "pydevd" in sys.modules:  # This debugger stops all threads at a breakpoint.
            faulthandler.cancel_dump_traceback_later()
        else:
            patience_s = 2 * max(stuck_s, limits.DEFAULT_LEASE_S, *(w.lease_s for w in workers))
            faulthandler.dump_traceback_later(patience_s, exit=True, file=_STANDARD_ERROR)

    # At its exit, a forked child would wait for ever for the timer's thread, which it lacks.
    os.register_at_fork(before=faulthandler.cancel_dump_traceback_later)
    postpone_the_last_resort()
    try:
        with StallWatch(workers, stuck_s, give_up, postpone_the_last_resort):
            yield stuck
    finally:
        faulthandler.cancel_dump_traceback_later()


async def _report(workers: Sequence[Worker], stall: Stall) -> None:
    # With no culprit, the leases are left to expire. That counts against them all, and so the
    # server still stops a job that does this to one worker after another.
    if stall.culprits:
        error = {"code": "stuck", "message": stall.message, "traceback": stall.stack}
        await asyncio.gather(
            *(worker.give_up(stall.culprits, error, stall.blocked_s) for worker in workers)
        )
