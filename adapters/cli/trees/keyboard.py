"""Reading what the user types, without blocking the event loop."""

import asyncio
import sys
import threading
from concurrent.futures import Future


class Keyboard:
    """A read may be cancelled. Its line is not lost, but goes to the next read."""

    def __init__(self) -> None:
        self._reading: asyncio.Future[str] | None = None

    async def line(self, prompt: str) -> str | None:
        """Returns None at the end of input."""
        if sys.stdin.isatty():
            print(prompt, end="", file=sys.stderr, flush=True)
        self._reading = self._reading or _start_reading()
        line = await asyncio.shield(self._reading)
        self._reading = None
        return line.strip().removeprefix("\ufeff") if line else None


def _start_reading() -> asyncio.Future[str]:
    typed: Future[str] = Future()
    typed.set_running_or_notify_cancel()

    def read() -> None:
        try:
            typed.set_result(sys.stdin.readline())
        except Exception as error:
            typed.set_exception(error)

    # Not `asyncio.to_thread`: the process would wait for that thread, and so for a line, to exit.
    threading.Thread(target=read, daemon=True).start()
    return asyncio.wrap_future(typed)
