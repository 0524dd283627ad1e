"""A handler's own asyncio timeouts, which decide its path just as outcomes do.

One that runs out while a call is open takes its turn among the outcomes, and is noted. A re-entry
fires it at the same place, without waiting. One that is still running when the job could suspend
becomes a durable sleep.
"""

import asyncio
import sys
from collections.abc import Callable
from contextvars import copy_context
from functools import cached_property
from types import FrameType
from typing import Any

from tasktrail.adapters.worker.branches import Branch
from tasktrail.adapters.worker.calls import Call
from tasktrail.adapters.worker.journal import TIMEOUT_KEY
from tasktrail.adapters.worker.loop_hooks import unwatched
from tasktrail.adapters.worker.scopes import Scope
from tasktrail.domain.values import fingerprint

_PLUMBING = ("asyncio.", "anyio.", "async_timeout", "contextlib", "tasktrail.adapters.worker.")


def _site() -> str:
    """The function that sets the timeout, so that those of libraries do not shift its number."""
    frame: FrameType | None = sys._getframe(1)
    while frame and frame.f_globals.get("__name__", "").startswith(_PLUMBING):
        if frame.f_code.co_qualname in ("Handle._run", "Runner.run"):
            return ""
        frame = frame.f_back
    return frame.f_code.co_qualname if frame else ""


class Timeout:
    """Stands in for the loop's timer handle."""

    def __init__(
        self,
        scope: Scope,
        branch: Branch,
        when: float,
        callback: Callable[..., Any],
        args: Any,
        on_end: Callable[["Timeout"], None],
    ) -> None:
        self.scope, self.branch = scope, branch
        self.call: Call | None = None
        """Once it has a place among the outcomes, or a durable sleep."""
        self._name = branch.name_next(_site())
        self._when, self._callback, self._args = when, callback, args
        self._context = copy_context()
        self._on_end = on_end
        self._timer: asyncio.TimerHandle | None = None
        self._is_over = False

    @cached_property
    def key(self) -> str:
        return TIMEOUT_KEY + fingerprint(repr(self._name))

    def start(self, on_due: Callable[["Timeout"], None]) -> None:
        with unwatched():
            self._timer = asyncio.get_running_loop().call_at(self._when, on_due, self)

    def stop_timer(self) -> None:
        if self._timer:
            self._timer.cancel()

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
            self.stop_timer()
            self._on_end(self)

    def cancelled(self) -> bool:
        return self._is_over

    def when(self) -> float:
        return self._when
