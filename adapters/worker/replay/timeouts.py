"""A handler's own asyncio timeouts, which decide its path just as outcomes do.

One that runs out takes its turn among the outcomes, and is noted. A re-entry fires it at the same
place, without waiting. One that is running when the job could suspend becomes a durable sleep.

A timeout has no key, so it is named after the first call that is made under it, which a deploy
seldom changes. Until there is such a call, it is named after the place where it was set.
"""

import asyncio
from collections.abc import Callable, Container
from dataclasses import dataclass
from functools import partial
from itertools import count
from typing import Any

from tasktrail.adapters.worker.replay.branches import Branch, blocked_on
from tasktrail.adapters.worker.replay.calls import Call
from tasktrail.adapters.worker.replay.journal import TIMEOUT_KEY, CallId, Rank
from tasktrail.adapters.worker.replay.lease import Lease
from tasktrail.adapters.worker.replay.notes import Notes
from tasktrail.adapters.worker.replay.open_calls import OpenCalls
from tasktrail.adapters.worker.replay.scopes import Scope
from tasktrail.adapters.worker.replay.timers import Timer
from tasktrail.domain import limits
from tasktrail.domain.wire.values import fingerprint


@dataclass(slots=True, eq=False)
class Timeout:
    timer: Timer
    name: tuple[Any, ...]
    bears_on_the_path: bool
    """True if the handler's own code has set it, or its task has made a call under it."""
    has_covered_a_call: bool = False
    is_recorded: bool = False


def _key(name: tuple[Any, ...]) -> str:
    return TIMEOUT_KEY + fingerprint(repr(name))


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
        self._pending: dict[Branch, list[Timeout]] = {}

    def __bool__(self) -> bool:
        return bool(self._pending)

    def _all(self) -> list[Timeout]:
        return [one for timeouts in self._pending.values() for one in timeouts]

    def set(self, timer: Timer, site: str) -> None:
        is_own = not site and timer.scope.call_id is None
        timeout = Timeout(timer, timer.branch.name_next(site), is_own)
        timer.on_end = partial(self._ended, timeout)
        self._pending.setdefault(timer.branch, []).append(timeout)
        self._look_up(timeout, timeout.name)
        if not timeout.is_recorded:
            timer.start(partial(self._is_due, timeout))

    def cover(self, call: Call) -> None:
        """The handler makes this call. New code may have put others before it, so each is tried."""
        branches = call.branch.lineage() if call.branch else ()
        around = [one for branch in branches for one in self._pending.get(branch, ())]
        for number, timeout in enumerate(one for one in around if one.timer.scope is call.scope):
            name = (call.use, call.scope.within, number)
            if not (timeout.has_covered_a_call or timeout.is_recorded):
                timeout.name = name
            timeout.has_covered_a_call = True
            timeout.bears_on_the_path |= timeout.timer.branch is call.branch
            if not timeout.is_recorded:
                self._look_up(timeout, name)

    def _look_up(self, timeout: Timeout, name: tuple[Any, ...]) -> None:
        """Take up what an earlier entry has recorded under this name, if anything."""
        journal, timer = self._lease.journal, timeout.timer
        if not journal.has_timeouts:
            return
        fired = journal.notes.get(("fired", ("timeout", _key(name), "")))
        sleep_id = self._sleep_id(name)
        if not (fired or sleep_id in journal.open or journal.answer(sleep_id)):
            return
        timeout.name, timeout.is_recorded = name, True
        timer.stop()
        if timer.call:
            self._calls.remove(timer.call)
        if fired:
            self._take_turn(timeout, fired.rank)
        else:
            self._sleep_for(timeout)

    def _is_due(self, timeout: Timeout) -> None:
        timer = timeout.timer
        is_watched = timeout in self._pending.get(timer.branch, ()) and not self._lease.over
        if is_watched and self._decides_the_path(timeout):
            self._take_turn(timeout, self._calls.after_the_journal())
        else:
            timer.fire()

    def _decides_the_path(self, timeout: Timeout) -> bool:
        """A library's timeout around a request of its own does not."""
        scope, branch, is_reacting = timeout.timer.scope, timeout.timer.branch, self._is_reacting()
        has_calls = scope.open_calls if scope.call_id else self._calls.count or is_reacting
        awaits_a_call = is_reacting or branch.is_calling or blocked_on(branch.task) != "outside"
        if has_calls and awaits_a_call:
            return True
        if scope.call_id or self._lease.has_lapsed:
            return False
        return timeout.bears_on_the_path or (timeout.has_covered_a_call and awaits_a_call)

    def _take_turn(self, timeout: Timeout, rank: Rank) -> None:
        call = self._call_of(timeout, ("timeout", _key(timeout.name), ""))
        call.state = "ready"
        self._calls.rank(call, rank)
        self._tell()

    def _call_of(self, timeout: Timeout, call_id: CallId) -> Call:
        timer = timeout.timer
        perform = partial(self._send_sleep, timer)
        call = timer.call = Call(call_id, None, perform, call_id, timer.scope, timer.branch)
        call.fire = partial(self._fire, timer, call)
        self._notes.asked[call_id] = timer.scope.within
        self._calls.add(call)
        return call

    def _fire(self, timer: Timer, call: Call) -> None:
        if timer.call is call:
            if call.id[0] == "timeout":
                self._notes.add("fired", call.id, call.scope.within)
            timer.branch.saw_mishap(call.id)
            self._calls.remove(call)
            timer.fire()

    def _ended(self, timeout: Timeout) -> None:
        timer = timeout.timer
        self._drop(timeout)
        if call := timer.call:
            if call.id[0] == "wait" and call.state != "ready" and not self._lease.over:
                self._notes.add("abandoned", call.id, timer.scope.within)
            timer.call = None
            self._calls.remove(call)
            self._tell()

    def _drop(self, timeout: Timeout) -> None:
        branch = timeout.timer.branch
        if timeout in (timeouts := self._pending.get(branch, [])):
            timeouts.remove(timeout)
            if not timeouts:
                del self._pending[branch]

    # Through a suspension

    def of(self, branches: Container[Branch]) -> list[Timeout]:
        """Those that a suspension would lose."""
        return [one for one in self._all() if one.timer.branch in branches and not one.timer.call]

    async def make_durable(self, timeouts: list[Timeout]) -> None:
        calls = [self._sleep_for(one) for one in timeouts]
        await asyncio.gather(*(call.perform(call) for call in calls if call.state == "new"))

    def _sleep_id(self, name: tuple[Any, ...]) -> CallId:
        ids = (("wait", f"{_key(name)}/{number}", "") for number in count(1))
        return next(one for one in ids if ("abandoned", one) not in self._lease.journal.notes)

    def _sleep_for(self, timeout: Timeout) -> Call:
        timeout.timer.stop()
        timeout.is_recorded = True
        call = self._call_of(timeout, self._sleep_id(timeout.name))
        self._calls.enqueue(call)
        self._tell()
        return call

    async def _send_sleep(self, timer: Timer, call: Call) -> None:
        seconds = min(timer.left_s(), limits.DELAY_S)
        await self._lease.record("sleep", {"key": call.id[1], "seconds": seconds, "stay": True})

    # Letting go

    def forget(self, scope: Scope) -> None:
        for timeout in self._all():
            if timeout.timer.scope is scope and not timeout.timer.call:
                self._drop(timeout)

    def give_back(self) -> None:
        """The invocation has ended. Its code may be in a `finally` block, and need its timeouts."""
        for timer in (one.timer for one in self._all()):
            if timer.call:
                self._calls.remove(timer.call)
                timer.call = None
                timer.start(timer.fire)
