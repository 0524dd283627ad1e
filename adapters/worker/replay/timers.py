"""A timer that a handler has set on the event loop, and that replay has taken charge of."""

import asyncio
from collections.abc import Callable
from contextvars import copy_context
from typing import Any

from tasktrail.adapters.worker.replay.branches import Branch
from tasktrail.adapters.worker.replay.calls import Call
from tasktrail.adapters.worker.replay.loop_hooks import unwatched
from tasktrail.adapters.worker.replay.regions import Region


class Timer:
    """Stands in for the loop's timer handle."""

    def __init__(
        self,
        region: Region,
        branch: Branch,
        when: float,
        callback: Callable[..., Any],
        args: Any,
    ) -> None:
        self.region, self.branch = region, branch
        self.call: Call | None = None
        """Set once the timer has a rank among the outcomes, or has become a durable sleep."""
        self.on_end: Callable[[], None] | None = None
        self._when, self._callback, self._args = when, callback, args
        self._context = copy_context()
        self._handle: asyncio.TimerHandle | None = None
        self._has_ended = False

    def start(self, on_due: Callable[[], None]) -> None:
        with unwatched():
            self._handle = asyncio.get_running_loop().call_at(self._when, on_due)

    def stop(self) -> None:
        if self._handle:
            self._handle.cancel()

    def left_s(self) -> float:
        return max(0, self._when - asyncio.get_running_loop().time())

    def fire(self) -> None:
        if self._has_ended:
            return
        self.call = None
        self.cancel()
        loop, owner = asyncio.get_running_loop(), getattr(self._callback, "__self__", None)
        try:
            if type(owner).__module__.startswith("anyio.") and self.left_s():
                # anyio's callback would see that its deadline has not come and wait again, so move
                # the deadline instead.
                self._context.run(setattr, owner, "deadline", loop.time())
            else:
                self._context.run(self._callback, *self._args)
        except Exception as error:
            loop.call_exception_handler(
                {"message": "a timer's callback failed", "exception": error}
            )

    # The interface of `asyncio.TimerHandle`

    def cancel(self) -> None:
        if not self._has_ended:
            self._has_ended = True
            self.stop()
            on_end, self.on_end = self.on_end, None
            if on_end:
                on_end()

    def cancelled(self) -> bool:
        return self._has_ended

    def when(self) -> float:
        return self._when
