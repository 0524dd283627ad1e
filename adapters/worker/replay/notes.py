"""What a handler has done that no outcome shows: to be recorded, or to be done again.

A handler's path depends on more than the order of its outcomes. It also depends on when it gave up
on a call, and on when it made one after some wait of its own. So those moments are in the journal
too, and a re-entry hands over no later outcome until the handler has reached them.
"""

import heapq
from collections.abc import Iterator

from tasktrail.adapters.client.connection import Fields
from tasktrail.adapters.worker.replay.calls import Call
from tasktrail.adapters.worker.replay.journal import TIMEOUT_KEY, CallId, Entry, Rank
from tasktrail.adapters.worker.replay.lease import Lease
from tasktrail.adapters.worker.replay.scopes import is_attempt_of
from tasktrail.domain import limits
from tasktrail.domain.wire.errors import shorten


class Notes:
    def __init__(self, lease: Lease) -> None:
        self._lease = lease
        self.seen = 0
        """The latest journal entry that the handler has been given."""
        self.asked: dict[CallId, str | None] = {}
        self.given_up: dict[CallId, str | None] = {}
        """The calls that it has made, and those abandoned or refused, each with its `within`."""
        self.unsent: list[Fields] = []
        self._repeated_pauses: dict[str, CallId] = {}
        """The latest of each series, until something happens that may depend on it."""
        self._expected: list[tuple[Rank, int, Entry]] = []

    def add_pause(self, call_id: CallId) -> None:
        _, series, number = call_id
        if number == "1":
            self.asked[call_id] = None
            self.add("fired", call_id, None)
        else:
            self._repeated_pauses.pop(series, None)
            self._repeated_pauses[series] = call_id

    def note_repeated_pauses(self) -> None:
        if self._repeated_pauses:
            pauses, self._repeated_pauses = self._repeated_pauses, {}
            for call_id in pauses.values():
                self.asked[call_id] = None
                self.add("fired", call_id, None)

    def add(self, kind: str, call_id: CallId, within: str | None, **more: object) -> None:
        self.note_repeated_pauses()
        is_known = (kind, call_id) in self._lease.journal.notes
        if kind in ("abandoned", "refused"):
            is_known |= call_id in self.given_up
            self.given_up[call_id] = within
        if not (is_known or self._lease.is_dry):
            call, key, version = call_id
            about = {"call": call, "key": key, "version": version or None, "within": within}
            self.unsent.append({"kind": kind, **about, "seen": self.seen, **more})

    def add_abandonment(self, call: Call) -> None:
        """With a step go its callback's waits, which this entry may not have come to."""
        self.add("abandoned", call.use, call.scope.within)
        journal = self._lease.journal
        for call_id, within in journal.inner.items() if call.runs_callback else ():
            if (
                call_id[0] == "wait"
                and is_attempt_of(within, call.id)
                and call_id not in self.given_up
            ):
                answer = journal.answer(call_id)
                if call_id in journal.open or (answer and answer.fields["entry"] > self.seen):
                    self.add("abandoned", call_id, within)

    def add_refusal(self, call: Call) -> None:
        assert call.refusal
        refusal = call.refusal.to_wire()
        del refusal["retryable"]
        refusal["message"] = shorten(refusal["message"], limits.TEXT_CHARS)
        self.add("refused", call.use, call.scope.within, refusal=refusal)

    def closes_a_wait(self) -> bool:
        noted = ((note["call"], note["key"], note["version"] or "") for note in self.unsent)
        return any(call_id in self._lease.journal.open for call_id in noted)

    async def send(self) -> None:
        while notes := self.unsent[: limits.NOTES_AT_ONCE]:
            await self._lease.record("note", {"notes": notes})
            del self.unsent[: len(notes)]

    # What a re-entry still has to do

    def expect(self, entry: Entry) -> None:
        if self._is_missing(entry):
            heapq.heappush(self._expected, (entry.rank, entry.fields["entry"], entry))

    def is_missing_before(self, rank: Rank) -> bool:
        while self._expected and self._expected[0][0] < rank:
            if self._is_missing(self._expected[0][2]):
                return True
            heapq.heappop(self._expected)
        return False

    def pass_over(self, rank: Rank) -> None:
        """The code no longer does what came before this place. It still may, later."""
        while self._expected and self._expected[0][0] < rank:
            heapq.heappop(self._expected)

    def missing(self, after: int = 0) -> Iterator[Entry]:
        """What an earlier entry has done past this journal entry, and this one has not."""
        for entry in reversed(self._lease.journal.entries):
            if entry.fields["entry"] <= after:
                return
            if entry.call_id not in self.asked and self._is_missing(entry):
                yield entry

    def lost_timeouts(self) -> list[CallId]:
        """The durable sleeps of earlier entries' timeouts that no timeout of this one has taken."""
        return [
            call_id
            for call_id in self._lease.journal.open
            if call_id[1].startswith(TIMEOUT_KEY) and call_id not in self.asked
        ]

    def _is_missing(self, entry: Entry) -> bool:
        fields, call_id = entry.fields, entry.call_id
        # These are no calls of the handler's own, or are made only while a step runs.
        if (
            fields["kind"] in ("closed", "patch")
            or call_id[0] == "patch"
            or not fields["key"]
            or (call_id[0] == "wait" and fields["key"].startswith(TIMEOUT_KEY))
            or (fields["kind"] == "child" and fields.get("batch_id"))
            or fields.get("within")
            or call_id in self._lease.journal.inner
        ):
            return False
        return call_id not in (self.given_up if fields["kind"] == "abandoned" else self.asked)
