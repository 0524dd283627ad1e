"""Holding back an effect of which the journal knows nothing, until the past has been repeated.

Work outside a step can be slow and lose a race, and then be quick on a re-entry. The call that
follows it must not start before the race is decided again. So it is not opened yet, as if that work
had taken longer. If it is cancelled meanwhile, it leaves no trace.
"""

import time
from collections.abc import Callable

from tasktrail.adapters.worker.replay.branches import Wakeup
from tasktrail.adapters.worker.replay.calls import Call
from tasktrail.adapters.worker.replay.lease import Lease
from tasktrail.adapters.worker.replay.notes import Notes
from tasktrail.adapters.worker.replay.open_calls import OpenCalls, has_an_entry
from tasktrail.domain import limits

_NOTES_OF_A_CALL = ("begun", "abandoned", "refused")


class EarlyCalls:
    """Calls are held at most once in an invocation, so a changed handler is not delayed twice."""

    def __init__(self, lease: Lease, notes: Notes, calls: OpenCalls) -> None:
        self._lease, self._notes, self._calls = lease, notes, calls
        self.held: list[Wakeup] = []
        self._is_over = not lease.claim["journal_end"]
        self._deadline = 0.0

    def may_be_one(self, call: Call) -> bool:
        """Whether it is a new call of the handler's own code, made before the past is over."""
        if self._is_over or self._lease.is_suspended or call.region.call_id or self._is_known(call):
            return False
        self._is_over = not (self.held or any(self._notes.missing(after=self._calls.replayed)))
        return not self._is_over

    def _is_known(self, call: Call) -> bool:
        journal = self._lease.journal
        return (
            call.id in journal.outcomes
            or call.id in journal.open
            or ("placed", call.id) in journal.notes
            or any((kind, call.use) in journal.notes for kind in _NOTES_OF_A_CALL)
        )

    def hold(self, wakeup: Wakeup) -> Wakeup:
        self._deadline = self._deadline or time.monotonic() + limits.REPLAY_PATIENCE_S
        self.held.append(wakeup)
        return wakeup

    def is_due(self, is_busy: Callable[[], bool]) -> bool:
        """Whether no more of the past is to come, or it has had its time."""
        calls = self._calls
        if time.monotonic() > self._deadline:
            return True
        if not self._notes.is_missing_before(calls.after_the_journal()):
            return True
        due = calls.first()
        rank = due.rank if due and due.inner is None else None
        is_past = rank and has_an_entry(rank) and rank[0] <= self._lease.claim["journal_end"]
        return not (is_past or is_busy())

    def release(self) -> None:
        for wakeup in self.held:
            wakeup.wake()
        self.held, self._is_over = [], True
