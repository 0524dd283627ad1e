"""How a command that keeps running is stopped."""

import asyncio
import gc
import os
import signal
import sys
import threading
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any

import uvloop


def run_until_signalled(
    work: Coroutine[Any, Any, None], on_stop: Callable[[], None] = lambda: None
) -> bool:
    """SIGTERM or Ctrl-C cancels `work`, which then drains. A second signal ends the process.

    `on_stop` is called at the first signal, or when the work has ended without one.
    """
    gc.freeze()  # What is loaded by now is never freed, so the collector can skip it.
    signals: list[int] = []

    async def supervised() -> bool:
        loop, task = asyncio.get_running_loop(), asyncio.create_task(work)

        # The loop's own signal handlers would not run while a job blocks the loop.
        def on_signal(number: int, _: object) -> None:
            if signals:
                os._exit(128 + number)
            signals.append(number)
            on_stop()
            with suppress(RuntimeError):  # The loop has closed.
                loop.call_soon_threadsafe(task.cancel)

        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, on_signal)
        try:
            with suppress(asyncio.CancelledError):
                await task
        finally:
            if not signals:
                on_stop()
        return task.cancelled()

    return uvloop.run(supervised())


def exit_after(seconds: float, code: Callable[[], int]) -> None:
    """Exit by force after this time, since users' code can block the loop or leave a thread."""

    def leave() -> None:
        sys.stdout.flush()
        os._exit(code())

    timer = threading.Timer(seconds, leave)
    timer.daemon = True
    timer.start()
