"""Notes: journal entries for what a handler has done that no outcome shows.

A handler's path depends on more than the order of its outcomes. It also depends on when it gave up
on a call, and on when it made one after a wait of its own. So those moments are recorded too, and a
re-entry hands over no later outcome until the handler has reached them again.
"""

import heapq
from collections.abc import Iterator

from tasktrail.adapters.client.connection import Fields
from tasktrail.adapters.worker.replay.calls import Call
from tasktrail.adapters.worker.replay.journal import TIMEOUT_KEY, CallId, Entry, Rank
from tasktrail.adapters.worker.replay.lease import Lease
from tasktrail.adapters.worker.replay.regions import is_attempt_of
from tasktrail.domain import limits
from tasktrail.domain.wire.errors import shorten


def _subject(note: Fields) -> CallId:
    return note["call"], note["key"], note["version"] or ""


class Notes:
    """Collects an invocation's notes, and tracks the earlier entries that it has yet to reach."""

    def __init__(self, lease: Lease) -> None:
        self._lease = lease
        self.seen = 0
        """The latest journal entry that the handler has been given."""
        self.asked: dict[CallId, str | None] = {}
        self.given_up: dict[CallId, str | None] = {}
        """`asked` has the calls made, and `given_up` those abandoned or refused. Each maps to the
        `Region.within` of the code that made it.
        """
        self.unsent: list[Fields] = []
        self.noted_until: Rank = (0, 0)
        """The rank of the latest timer that an earlier claim has noted as fired."""
        self._repeated_sleeps: dict[str, CallId] = {}
        """The latest sleep of each series. It is noted only when something may depend on it."""
        self._expected: list[tuple[Rank, int, Entry]] = []

    def add_sleep(self, call_id: CallId) -> None:
        _, series, number = call_id
        if number == "1":
            self.asked[call_id] = None
            self.add("fired", call_id, None)
        else:
            self._repeated_sleeps.pop(series, None)
            self._repeated_sleeps[series] = call_id

    def note_repeated_sleeps(self) -> None:
        if self._repeated_sleeps:
            sleeps, self._repeated_sleeps = self._repeated_sleeps, {}
            for call_id in sleeps.values():
                self.asked[call_id] = None
                self.add("fired", call_id, None)

    def add(self, kind: str, call_id: CallId, within: str | None, **more: object) -> None:
        self.note_repeated_sleeps()
        is_known = (kind, call_id) in self._lease.journal.notes
        if kind in ("abandoned", "refused"):
            is_known |= call_id in self.given_up
            self.given_up[call_id] = within
        if not (is_known or self._lease.is_dry):
            call, key, version = call_id
            about = {"call": call, "key": key, "version": version or None, "within": within}
            self.unsent.append({"kind": kind, **about, "seen": self.seen, **more})

    def add_abandonment(self, call: Call) -> None:
        """Note that the handler has cancelled a call.

        Cancelling a step also abandons the waits of its callback, including those that only an
        earlier invocation has reached.
        """
        self.add("abandoned", call.use, call.region.within)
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

    def withdraw(self, call: Call) -> None:
        """Give up a call that was never started, and leave no trace of it."""
        if call.use not in self.given_up:
            self.given_up[call.use] = call.region.within
            self.unsent[:] = [note for note in self.unsent if _subject(note) != call.use]

    def add_refusal(self, call: Call) -> None:
        assert call.refusal
        refusal = call.refusal.to_wire()
        del refusal["retryable"]
        refusal["message"] = shorten(refusal["message"], limits.TEXT_CHARS)
        self.add("refused", call.use, call.region.within, refusal=refusal)

    def closes_a_wait(self) -> bool:
        return any(_subject(note) in self._lease.journal.open for note in self.unsent)

    async def send(self) -> None:
        while notes := self.unsent[: limits.NOTES_AT_ONCE]:
            await self._lease.record("note", {"notes": notes})
            del self.unsent[: len(notes)]

    # What a re-entry still has to do

    def expect(self, entry: Entry) -> None:
        fields = entry.fields
        if fields["kind"] == "fired" and fields["entry"] <= self._lease.claim["journal_end"]:
            self.noted_until = max(self.noted_until, entry.rank)
        if self._is_missing(entry):
            heapq.heappush(self._expected, (entry.rank, entry.fields["entry"], entry))

    def is_missing_before(self, rank: Rank) -> bool:
        # A call that is alone gets its outcome without the sequencer, which has to catch up here.
        self.pass_over((self.seen, 0))
        while self._expected and self._expected[0][0] < rank:
            if self._is_missing(self._expected[0][2]):
                return True
            heapq.heappop(self._expected)
        return False

    def pass_over(self, rank: Rank) -> None:
        """Stop waiting for the entries before this rank, which the code no longer makes first."""
        while self._expected and self._expected[0][0] < rank:
            heapq.heappop(self._expected)

    def missing(self, after: int = 0) -> Iterator[Entry]:
        """The entries after this number that this invocation has not reached yet, newest first."""
        for entry in reversed(self._lease.journal.entries):
            if entry.fields["entry"] <= after:
                return
            if entry.call_id not in self.asked and self._is_missing(entry):
                yield entry

    def lost_timeouts(self) -> list[CallId]:
        """The durable sleeps that stand for earlier timeouts, and match no timeout of this run."""
        return [
            call_id
            for call_id in self._lease.journal.open
            if call_id[1].startswith(TIMEOUT_KEY) and call_id not in self.asked
        ]

    def _is_missing(self, entry: Entry) -> bool:
        fields, call_id = entry.fields, entry.call_id
        # A re-entry does not repeat these: the handler did not make them itself, or made them
        # inside a step, whose callback is skipped.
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
