"""The calls that a handler has open: which may start, and whose outcome is next."""

import heapq
from collections import OrderedDict
from itertools import count

from tasktrail.adapters.worker.replay.calls import Call
from tasktrail.adapters.worker.replay.journal import CallId, Rank
from tasktrail.adapters.worker.replay.lease import Lease
from tasktrail.adapters.worker.replay.notes import Notes
from tasktrail.domain import limits
from tasktrail.domain.wire.errors import TasktrailError

FIRST: Rank = (0, 0)
_LAST_AT_A_PLACE = 2**62


def has_an_entry(rank: Rank) -> bool:
    """False for a rank from `after_the_journal`, whose event is not recorded yet."""
    return rank[1] != _LAST_AT_A_PLACE


class OpenCalls:
    def __init__(self, lease: Lease, notes: Notes) -> None:
        self._lease, self._notes = lease, notes
        self.by_id: dict[CallId, list[Call]] = {}
        self.count = 0
        """The number of open calls. Timers are in `by_id` too, but are not counted."""
        self.performing: dict[Call, None] = {}
        self.replayed = 0
        """The latest entry from before this claim that has been handed over."""
        self._absorbed = self._callbacks = 0
        self._ranked: list[tuple[Rank, int, Call]] = []
        self._order = count()
        self._new: OrderedDict[Call, None] = OrderedDict()
        self._new_callbacks: OrderedDict[Call, None] = OrderedDict()

    def all(self) -> list[Call]:
        return [call for calls in self.by_id.values() for call in calls]

    def add(self, call: Call) -> None:
        self.by_id.setdefault(call.id, []).append(call)
        self.count += call.fire is None
        notes = self._lease.journal.notes
        if notes and ("abandoned", call.use) in notes:
            call.state = "abandoned"
        elif notes and (refused := notes.get(("refused", call.use))):
            assert refused.text
            call.text = refused.text
            call.refusal = TasktrailError.from_wire(call.value())
            call.state, call.rank = "ready", refused.rank
        else:
            self._look_up(call)

    def remove(self, call: Call) -> None:
        if call.state == "performing":
            self._stops_performing(call)
        self._dequeue(call)
        call.state = "over"
        self.count -= call.fire is None
        if len(calls := self.by_id.pop(call.id)) > 1:
            calls.remove(call)
            self.by_id[call.id] = calls

    # Following the journal

    def _look_up(self, call: Call) -> None:
        """Set the call's state and rank from what the journal has about it."""
        journal = self._lease.journal
        placed = journal.notes.get(("placed", call.id)) if journal.notes else None
        # A patch is decided in the middle of a replay, so the number of its entry says nothing
        # about when the handler needs it. It always goes first.
        call.rank = FIRST if call.id[0] == "patch" else placed.rank if placed else None
        if entry := journal.answer(call.id):
            call.state, call.entry, call.rank = "ready", entry, call.rank or entry.rank
            call.text = entry.text
        elif call.id in journal.open:
            call.state, call.rank = "waiting", None
        else:
            call.state = "new"

    def absorb(self) -> None:
        """Update the open calls from the entries that are new in the journal."""
        journal = self._lease.journal
        for entry in journal.entries[self._absorbed :]:
            self._notes.expect(entry)
            for call in self.by_id.get(entry.call_id, ()):
                if call.state == "performing" and call.rank is None:
                    # Its reply is on the way, and no later outcome may overtake it.
                    if entry is journal.answer(call.id):
                        self.rank(call, entry.rank)
                elif call.state in ("new", "waiting"):
                    before = call.state
                    self._look_up(call)
                    if call.state != before:
                        self._dequeue(call)
                        self.enqueue(call)
        self._absorbed = len(journal.entries)

    # Starting

    def enqueue(self, call: Call) -> None:
        """Queue a call to be started or handed over, whichever its state asks for."""
        if call.state in ("new", "waiting"):
            self._look_up(call)
        if call.rank:
            self.rank(call, call.rank)
        if call.state == "new" and call.fire is None:
            is_limited = call.runs_callback and call.region.call_id is None
            (self._new_callbacks if is_limited else self._new)[call] = None

    @property
    def has_new(self) -> bool:
        return bool(self._new or self._new_callbacks)

    def new_signal_waits(self) -> list[Call]:
        return [call for call in self._new if call.signal and self.can_start(call)]

    def has_startable(self) -> bool:
        queued = (*self._new, *self._new_callbacks)
        return any(call.state == "new" and self.can_start(call) for call in queued)

    def can_start(self, call: Call) -> bool:
        lease = self._lease
        if lease.is_dry:
            return lease.can_simulate(call.id)
        if not call.runs_callback or call.region.call_id:
            return True
        return not (lease.paused or lease.draining) and self._callbacks < limits.PARALLEL_STEPS

    def start(self, call: Call) -> None:
        self._dequeue(call)
        if call.state == "new":
            call.state, self.performing[call] = "performing", None
            self._callbacks += call.runs_callback
            call.wake()

    def _dequeue(self, call: Call) -> None:
        if call.wakeup:
            self._new.pop(call, None)
            self._new_callbacks.pop(call, None)

    def start_new(self) -> bool:
        """Start every new call that may start. Returns True if there was any."""
        before = len(self.performing)
        for queue in (self._new, self._new_callbacks):
            while queue and self.can_start(call := next(iter(queue))):
                self.start(call)
        return len(self.performing) > before

    def has_performed(self, call: Call) -> None:
        self._stops_performing(call)
        if call.refusal:
            call.state, call.rank = "ready", self.after_the_journal()
        else:
            self._look_up(call)

    def _stops_performing(self, call: Call) -> None:
        del self.performing[call]
        self._callbacks -= call.runs_callback

    # Handing over

    def after_the_journal(self) -> Rank:
        """The rank of something that happens now, and has no entry yet."""
        return max(self._lease.journal.end, self._lease.answered), _LAST_AT_A_PLACE

    def rank(self, call: Call, rank: Rank) -> None:
        call.rank = rank
        heapq.heappush(self._ranked, (rank, next(self._order), call))

    def first(self) -> Call | None:
        """The call whose outcome is next. It may not have that outcome yet."""
        while self._ranked:
            rank, _, call = self._ranked[0]
            if call.state != "over" and call.rank == rank and not call.is_cancelled:
                return call
            heapq.heappop(self._ranked)
        return None

    async def load(self, call: Call) -> None:
        """Fetch a call's value in advance, so that download times cannot change the order."""
        assert call.entry
        call.text = await self._lease.load(call.entry)

    def hand_over(self, call: Call) -> None:
        assert call.rank
        notes, (place, within_place) = self._notes, call.rank
        if not within_place:
            notes.note_repeated_sleeps()
        if call.refusal:
            notes.add_refusal(call)
        elif not within_place:
            notes.seen = max(notes.seen, place)
            if place <= self._lease.claim["journal_end"]:
                self.replayed = max(self.replayed, place)
        call.state = "over"
        call.wake()
