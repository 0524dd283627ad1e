"""A handler's `asyncio.sleep`, where it runs beside something else and so may win a race.

Its end takes a turn among the outcomes, and is noted as a timeout's is. A loop that polls would
fill the log with such notes, so of a series of pauses at one place only the first and the latest
are kept. A re-entry ends each pause of the series at the place of the next one that has a note.
"""

from bisect import bisect_left
from collections.abc import Callable
from functools import partial

from tasktrail.adapters.worker.replay.branches import Branches
from tasktrail.adapters.worker.replay.calls import Call
from tasktrail.adapters.worker.replay.journal import PAUSE_KEY, CallId, Rank
from tasktrail.adapters.worker.replay.lease import Lease
from tasktrail.adapters.worker.replay.notes import Notes
from tasktrail.adapters.worker.replay.open_calls import OpenCalls
from tasktrail.adapters.worker.replay.timers import Timer
from tasktrail.domain.wire.values import fingerprint


async def _nothing(call: Call) -> None:
    pass


class Pauses:
    def __init__(
        self,
        lease: Lease,
        notes: Notes,
        calls: OpenCalls,
        branches: Branches,
        tell: Callable[[], None],
    ) -> None:
        self._lease, self._notes, self._calls = lease, notes, calls
        self._branches, self._tell = branches, tell
        self._ready: set[Timer] = set()

    def set(self, timer: Timer, site: str, *, has_rivals: bool) -> bool:
        """False if it cannot bear on the order, and may be left to the loop."""
        *series, number = timer.branch.name_next(f"{site} sleeps")
        key = PAUSE_KEY + fingerprint(repr(series))
        noted = self._lease.journal.pauses.get(key, [])
        place = bisect_left(noted, number, key=lambda entry: int(entry.call_id[2]))
        call_id = ("timeout", key, str(number))
        timer.on_end = partial(self._ended, timer)
        if place < len(noted):
            if noted[place].call_id == call_id:
                self._notes.asked[call_id] = None
            self._take_turn(timer, call_id, noted[place].rank, is_recorded=True)
        elif has_rivals:
            timer.start(partial(self._is_due, timer, call_id))
        return has_rivals or timer.call is not None

    def _is_due(self, timer: Timer, call_id: CallId) -> None:
        lease, branch = self._lease, timer.branch
        # A task that nothing awaits may be a timer to look at, but in a loop it is housekeeping.
        counts = (branch.is_own and call_id[2] == "1") or self._branches.matters(branch)
        if counts and not (lease.over or lease.has_lapsed):
            self._take_turn(timer, call_id, self._calls.after_the_journal(), is_recorded=False)
        else:
            timer.fire()

    def _take_turn(self, timer: Timer, call_id: CallId, rank: Rank, *, is_recorded: bool) -> None:
        call = timer.call = Call(call_id, None, _nothing, call_id, timer.scope, timer.branch)
        call.fire = partial(self._fire, timer, call, is_recorded=is_recorded)
        self._calls.add(call)
        call.state, timer.branch.awaits_its_turn = "ready", True
        self._calls.rank(call, rank)
        self._ready.add(timer)
        self._tell()

    def _fire(self, timer: Timer, call: Call, *, is_recorded: bool) -> None:
        if timer.call is call:
            if not is_recorded:
                self._notes.add_pause(call.id)
            timer.branch.saw_mishap(("timeout", call.id[1], ""))
            self._ended(timer)
            timer.fire()

    def _ended(self, timer: Timer) -> None:
        if timer.call:
            self._calls.remove(timer.call)
            self._ready.remove(timer)
            timer.call, timer.branch.awaits_its_turn = None, False

    def give_back(self) -> None:
        """The invocation has ended, and no more turns are given."""
        for timer in list(self._ready):
            self._ended(timer)
            timer.start(timer.fire)
