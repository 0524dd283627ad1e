"""A handler's own asyncio timeouts, which decide its path just as outcomes do.

One that runs out while a call is open takes its turn among the outcomes, and is noted. A re-entry
fires it at the same place, without waiting. One that is still running when the job could suspend
becomes a durable sleep.
"""

import asyncio
import sys
from collections.abc import Callable, Container
from contextvars import copy_context
from functools import cached_property, partial
from itertools import count
from types import FrameType
from typing import Any

from tasktrail.adapters.worker.branches import Branch, blocked_on
from tasktrail.adapters.worker.calls import Call
from tasktrail.adapters.worker.journal import TIMEOUT_KEY, CallId, Rank
from tasktrail.adapters.worker.lease import Lease
from tasktrail.adapters.worker.loop_hooks import unwatched
from tasktrail.adapters.worker.notes import Notes
from tasktrail.adapters.worker.open_calls import OpenCalls
from tasktrail.adapters.worker.scopes import Scope
from tasktrail.domain import limits
from tasktrail.domain.values import fingerprint

_PLUMBING = ("asyncio.", "anyio.", "async_timeout", "contextlib", "tasktrail.adapters.worker.")


_OUTERMOST = ("Handle._run", "Runner.run", "Attempts._call_back")
"""What lies beyond these depends on the event loop, or on whether a step has a task of its own."""


def _site() -> str:
    """The function that sets the timeout, so that those of libraries do not shift its number."""
    frame: FrameType | None = sys._getframe(1)
    while frame and frame.f_globals.get("__name__", "").startswith(_PLUMBING):
        if frame.f_code.co_qualname in _OUTERMOST:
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


class Timeouts:
    """Those of one invocation that have neither fired nor been cancelled."""

    def __init__(
        self,
        lease: Lease,
        notes: Notes,
        calls: OpenCalls,
        tell: Callable[[], None],
        is_reacting: Callable[[], bool],
    ) -> None:
        self._lease, self._notes, self._calls = lease, notes, calls
        self._tell, self._is_reacting = tell, is_reacting
        self.pending: dict[Timeout, None] = {}

    def __bool__(self) -> bool:
        return bool(self.pending)

    def set(
        self, scope: Scope, branch: Branch, when: float, callback: Callable[..., Any], args: Any
    ) -> Timeout:
        timeout, journal = (
            Timeout(scope, branch, when, callback, args, self._ended),
            self._lease.journal,
        )
        self.pending[timeout] = None
        if not journal.has_timeouts:
            timeout.start(self._is_due)
        elif fired := journal.notes.get(("fired", ("timeout", timeout.key, ""))):
            self._take_turn(timeout, fired.rank)
        elif (sleep_id := self._sleep_id(timeout)) in journal.open or journal.answer(sleep_id):
            self._sleep_for(timeout)
        else:
            timeout.start(self._is_due)
        return timeout

    def _is_due(self, timeout: Timeout) -> None:
        scope, branch, is_reacting = timeout.scope, timeout.branch, self._is_reacting()
        has_calls = scope.open_calls if scope.call_id else self._calls.count or is_reacting
        guards_a_call = is_reacting or branch.is_calling or blocked_on(branch.task) != "outside"
        if has_calls and guards_a_call and timeout in self.pending and not self._lease.over:
            self._take_turn(timeout, self._calls.after_the_journal())
        else:
            timeout.fire()

    def _take_turn(self, timeout: Timeout, rank: Rank) -> None:
        call = self._call_of(timeout, ("timeout", timeout.key, ""))
        call.state = "ready"
        self._calls.rank(call, rank)
        self._tell()

    def _call_of(self, timeout: Timeout, call_id: CallId) -> Call:
        perform = partial(self._send_sleep, timeout)
        call = timeout.call = Call(call_id, None, perform, call_id, timeout.scope, timeout.branch)
        call.fire = partial(self._fire, timeout, call)
        self._notes.asked[call_id] = timeout.scope.within
        self._calls.add(call)
        return call

    def _fire(self, timeout: Timeout, call: Call) -> None:
        if timeout.call is call:
            if call.id[0] == "timeout":
                self._notes.add("fired", call.id, call.scope.within)
            timeout.branch.saw_mishap(call.id)
            self._calls.remove(call)
            timeout.fire()

    def _ended(self, timeout: Timeout) -> None:
        self.pending.pop(timeout, None)
        if call := timeout.call:
            if call.id[0] == "wait" and call.state != "ready" and not self._lease.over:
                self._notes.add("abandoned", call.id, timeout.scope.within)
            timeout.call = None
            self._calls.remove(call)
            self._tell()

    # Through a suspension

    def of(self, branches: Container[Branch]) -> list[Timeout]:
        """Those that a suspension would lose."""
        return [one for one in self.pending if one.branch in branches and not one.call]

    async def make_durable(self, timeouts: list[Timeout]) -> None:
        calls = [self._sleep_for(one) for one in timeouts]
        await asyncio.gather(*(call.perform(call) for call in calls if call.state == "new"))

    def _sleep_id(self, timeout: Timeout) -> CallId:
        ids = (("wait", f"{timeout.key}/{number}", "") for number in count(1))
        return next(one for one in ids if ("abandoned", one) not in self._lease.journal.notes)

    def _sleep_for(self, timeout: Timeout) -> Call:
        timeout.stop_timer()
        call = self._call_of(timeout, self._sleep_id(timeout))
        self._calls.enqueue(call)
        self._tell()
        return call

    async def _send_sleep(self, timeout: Timeout, call: Call) -> None:
        seconds = min(timeout.left_s(), limits.DELAY_S)
        await self._lease.record("sleep", {"key": call.id[1], "seconds": seconds, "stay": True})

    # Letting go

    def forget(self, scope: Scope) -> None:
        for timeout in [one for one in self.pending if one.scope is scope and not one.call]:
            del self.pending[timeout]

    def give_back(self) -> None:
        """The invocation has ended. Its code may be in a `finally` block, and need its timeouts."""
        for timeout in list(self.pending):
            if timeout.call:
                self._calls.remove(timeout.call)
                timeout.call = None
                timeout.start(self._is_due)
