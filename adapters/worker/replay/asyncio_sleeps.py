"""Replaying a handler's `asyncio.sleep`, when it runs beside other work and so may win a race.

The end of such a sleep is ordered among the outcomes and noted, as a timeout is. A loop that polls
would fill the log with these notes. So of a series of sleeps at one place in the code, only the
first and the latest are noted. A re-entry ends each sleep of the series at the rank of the next one
that has a note.
"""

from bisect import bisect_left
from collections.abc import Callable
from functools import partial

from tasktrail.adapters.worker.replay.branches import Branches
from tasktrail.adapters.worker.replay.calls import Call
from tasktrail.adapters.worker.replay.journal import SLEEP_KEY, CallId, Rank
from tasktrail.adapters.worker.replay.lease import Lease
from tasktrail.adapters.worker.replay.notes import Notes
from tasktrail.adapters.worker.replay.open_calls import OpenCalls
from tasktrail.adapters.worker.replay.timers import Timer
from tasktrail.domain.wire.canonical import fingerprint


async def _nothing(call: Call) -> None:
    pass


class AsyncioSleeps:
    def __init__(
        self,
        lease: Lease,
        notes: Notes,
        calls: OpenCalls,
        branches: Branches,
        notify: Callable[[], None],
    ) -> None:
        self._lease, self._notes, self._calls = lease, notes, calls
        self._branches, self._notify = branches, notify
        self._ready: set[Timer] = set()

    def set(self, timer: Timer, site: str, *, can_race: bool) -> bool:
        """Take charge of a sleep. Returns False if it cannot affect the order."""
        *series, number = timer.branch.name_next(f"{site} sleeps")
        if not (can_race or self._lease.journal.sleeps):
            return False
        key = SLEEP_KEY + fingerprint(repr(series))
        noted = self._lease.journal.sleeps.get(key, [])
        place = bisect_left(noted, number, key=lambda entry: int(entry.call_id[2]))
        call_id = ("timeout", key, str(number))
        timer.on_end = partial(self._ended, timer)
        if place < len(noted):
            if noted[place].call_id == call_id:
                self._notes.asked[call_id] = None
            self._join_order(timer, call_id, noted[place].rank, is_recorded=True)
        elif can_race:
            timer.start(partial(self._is_due, timer, call_id))
        return can_race or timer.call is not None

    def _is_due(self, timer: Timer, call_id: CallId) -> None:
        lease, branch = self._lease, timer.branch
        # The handler may use the first sleep of an unawaited task as a timer. Repeated sleeps in
        # such a task are only background work.
        counts = (branch.is_own and call_id[2] == "1") or self._branches.is_relevant(branch)
        if counts and not (lease.has_ended or lease.is_suspended):
            self._join_order(timer, call_id, self._calls.after_the_journal(), is_recorded=False)
        else:
            timer.fire()

    def _join_order(self, timer: Timer, call_id: CallId, rank: Rank, *, is_recorded: bool) -> None:
        """Make the sleep a ready call, which ends when the sequencer reaches this rank."""
        call = timer.call = Call(call_id, None, _nothing, call_id, timer.region, timer.branch)
        call.fire = partial(self._fire, timer, call, is_recorded=is_recorded)
        self._calls.add(call)
        call.state, timer.branch.awaits_sequencer = "ready", True
        self._calls.rank(call, rank)
        self._ready.add(timer)
        self._notify()

    def _fire(self, timer: Timer, call: Call, *, is_recorded: bool) -> None:
        if timer.call is call:
            if not is_recorded:
                self._notes.add_sleep(call.id)
            timer.branch.saw_failure(("timeout", call.id[1], ""))
            self._ended(timer)
            timer.fire()

    def _ended(self, timer: Timer) -> None:
        if timer.call:
            self._calls.remove(timer.call)
            self._ready.remove(timer)
            timer.call, timer.branch.awaits_sequencer = None, False

    def return_to_loop(self) -> None:
        """The invocation has ended, so let the event loop end the sleeps that are still waiting."""
        for timer in list(self._ready):
            self._ended(timer)
            timer.start(timer.fire)
