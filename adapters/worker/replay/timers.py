"""A timer that a handler has set on the event loop, and that replay has taken charge of."""

import asyncio
from collections.abc import Callable
from contextvars import copy_context
from typing import Any

from tasktrail.adapters.worker.replay.branches import Branch
from tasktrail.adapters.worker.replay.calls import Call
from tasktrail.adapters.worker.replay.loop_hooks import unwatched
from tasktrail.adapters.worker.replay.scopes import Scope


class Timer:
    """Stands in for the loop's timer handle."""

    def __init__(
        self,
        scope: Scope,
        branch: Branch,
        when: float,
        callback: Callable[..., Any],
        args: Any,
    ) -> None:
        self.scope, self.branch = scope, branch
        self.call: Call | None = None
        """Once it has a place among the outcomes, or a durable sleep."""
        self.on_end: Callable[[], None] | None = None
        self._when, self._callback, self._args = when, callback, args
        self._context = copy_context()
        self._handle: asyncio.TimerHandle | None = None
        self._is_over = False

    def start(self, on_due: Callable[[], None]) -> None:
        with unwatched():
            self._handle = asyncio.get_running_loop().call_at(self._when, on_due)

    def stop(self) -> None:
        if self._handle:
            self._handle.cancel()

    def left_s(self) -> float:
        return max(0, self._when - asyncio.get_running_loop().time())

    def fire(self) -> None:
        if self._is_over:
            return
        self.call = None
        self.cancel()
        loop, owner = asyncio.get_running_loop(), getattr(self._callback, "__self__", None)
        try:
            if type(owner).__module__.startswith("anyio.") and self.left_s():
                # Its callback would look at the clock, and go back to waiting.
                self._context.run(setattr, owner, "deadline", loop.time())
            else:
                self._context.run(self._callback, *self._args)
        except Exception as error:
            loop.call_exception_handler(
                {"message": "a timer's callback failed", "exception": error}
            )

    # As `asyncio.TimerHandle`

    def cancel(self) -> None:
        if not self._is_over:
            self._is_over = True
            self.stop()
            on_end, self.on_end = self.on_end, None
            if on_end:
                on_end()

    def cancelled(self) -> bool:
        return self._is_over

    def when(self) -> float:
        return self._when
