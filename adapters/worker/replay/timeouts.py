"""Replaying a handler's own asyncio timeouts, which decide its path just as outcomes do.

A timeout that runs out is ordered among the outcomes, and is noted. A re-entry fires it at the same
rank, without waiting. One that is still running when the job could suspend becomes a durable sleep.

A timeout has no key, so it is named after the first call that is made under it, which a deploy
seldom changes. Until there is such a call, it is named after the place where it was set. The name's
fingerprint is stored, so how names are built must not change.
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
from tasktrail.adapters.worker.replay.regions import Region
from tasktrail.adapters.worker.replay.timers import Timer
from tasktrail.domain import limits
from tasktrail.domain.wire.canonical import fingerprint


@dataclass(slots=True, eq=False)
class Timeout:
    timer: Timer
    name: tuple[Any, ...]
    affects_control_flow: bool
    """True if the handler's own code has set it, or its task has made a call under it."""
    has_covered_a_call: bool = False
    is_recorded: bool = False


def _key(name: tuple[Any, ...]) -> str:
    return TIMEOUT_KEY + fingerprint(repr(name))


class Timeouts:
    """The timeouts of one invocation that have neither fired nor been cancelled."""

    def __init__(
        self,
        lease: Lease,
        notes: Notes,
        calls: OpenCalls,
        notify: Callable[[], None],
        is_reacting: Callable[[], bool],
    ) -> None:
        self._lease, self._notes, self._calls = lease, notes, calls
        self._notify, self._is_reacting = notify, is_reacting
        self._pending: dict[Branch, list[Timeout]] = {}

    def __bool__(self) -> bool:
        return bool(self._pending)

    def _all(self) -> list[Timeout]:
        return [one for timeouts in self._pending.values() for one in timeouts]

    def set(self, timer: Timer, site: str) -> None:
        is_own = not site and timer.region.call_id is None
        timeout = Timeout(timer, timer.branch.name_next(site), is_own)
        timer.on_end = partial(self._ended, timeout)
        self._pending.setdefault(timer.branch, []).append(timeout)
        self._look_up(timeout, timeout.name)
        if not timeout.is_recorded:
            timer.start(partial(self._is_due, timeout))

    def cover(self, call: Call) -> None:
        """Match the timeouts around a new call with those that the journal has.

        This is tried at every call, since new code may have put other calls before the one that a
        timeout was named after.
        """
        for number, timeout in enumerate(self._around(call)):
            name = (call.use, call.region.within, number)
            if not (timeout.has_covered_a_call or timeout.is_recorded):
                timeout.name = name
            timeout.has_covered_a_call = True
            timeout.affects_control_flow |= timeout.timer.branch is call.branch
            if not timeout.is_recorded:
                self._look_up(timeout, name)

    def has_run_out(self, call: Call) -> bool:
        """Whether a timeout around the call only waits for its turn to fire."""
        return any(one.timer.call and one.timer.call.state == "ready" for one in self._around(call))

    def _around(self, call: Call) -> list[Timeout]:
        branches = call.branch.lineage() if call.branch else ()
        around = (one for branch in branches for one in self._pending.get(branch, ()))
        return [one for one in around if one.timer.region is call.region]

    def _look_up(self, timeout: Timeout, name: tuple[Any, ...]) -> None:
        """If an earlier invocation has recorded a timeout under this name, continue from that."""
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
            self._join_order(timeout, fired.rank)
        else:
            self._sleep_for(timeout)

    def _is_due(self, timeout: Timeout) -> None:
        timer = timeout.timer
        is_watched = timeout in self._pending.get(timer.branch, ()) and not self._lease.has_ended
        if is_watched and self._decides_control_flow(timeout):
            self._join_order(timeout, self._calls.after_the_journal())
        else:
            timer.fire()

    def _decides_control_flow(self, timeout: Timeout) -> bool:
        """Whether the timeout must be recorded. A library's own usually need not be."""
        region, branch = timeout.timer.region, timeout.timer.branch
        is_reacting = self._is_reacting()
        has_calls = region.open_calls if region.call_id else self._calls.count or is_reacting
        awaits_a_call = is_reacting or branch.is_calling or blocked_on(branch.task) != "outside"
        if has_calls and awaits_a_call:
            return True
        if region.call_id or self._lease.is_suspended:
            return False
        return timeout.affects_control_flow or (timeout.has_covered_a_call and awaits_a_call)

    def _join_order(self, timeout: Timeout, rank: Rank) -> None:
        """Make the timeout a ready call, which fires when the sequencer reaches this rank."""
        call = self._call_of(timeout, ("timeout", _key(timeout.name), ""))
        call.state = "ready"
        self._calls.rank(call, rank)
        self._notify()

    def _call_of(self, timeout: Timeout, call_id: CallId) -> Call:
        timer = timeout.timer
        perform = partial(self._send_sleep, timer)
        call = timer.call = Call(call_id, None, perform, call_id, timer.region, timer.branch)
        call.fire = partial(self._fire, timer, call)
        self._notes.asked[call_id] = timer.region.within
        self._calls.add(call)
        return call

    def _fire(self, timer: Timer, call: Call) -> None:
        if timer.call is call:
            if call.id[0] == "timeout":
                self._notes.add("fired", call.id, call.region.within)
            timer.branch.saw_failure(call.id)
            self._calls.remove(call)
            timer.fire()

    def _ended(self, timeout: Timeout) -> None:
        timer = timeout.timer
        self._drop(timeout)
        if call := timer.call:
            if call.id[0] == "wait" and call.state != "ready" and not self._lease.has_ended:
                self._notes.add("abandoned", call.id, timer.region.within)
            timer.call = None
            self._calls.remove(call)
            self._notify()

    def _drop(self, timeout: Timeout) -> None:
        branch = timeout.timer.branch
        if timeout in (timeouts := self._pending.get(branch, [])):
            timeouts.remove(timeout)
            if not timeouts:
                del self._pending[branch]

    # Through a suspension

    def of(self, branches: Container[Branch]) -> list[Timeout]:
        """The timeouts of these branches that a suspension would lose."""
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
        self._notify()
        return call

    async def _send_sleep(self, timer: Timer, call: Call) -> None:
        seconds = min(timer.left_s(), limits.DELAY_S)
        await self._lease.record("sleep", {"key": call.id[1], "seconds": seconds, "stay": True})

    # When a callback or the invocation ends

    def forget(self, region: Region) -> None:
        for timeout in self._all():
            if timeout.timer.region is region and not timeout.timer.call:
                self._drop(timeout)

    def return_to_loop(self) -> None:
        """Let the event loop fire the timeouts, since a `finally` block may still rely on them."""
        for timer in (one.timer for one in self._all()):
            if timer.call:
                self._calls.remove(timer.call)
                timer.call = None
                timer.start(timer.fire)
