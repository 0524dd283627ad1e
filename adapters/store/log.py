"""The log of one namespace, as an application of the eventsourcing library."""

import heapq
import threading
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import partial
from operator import itemgetter
from typing import Any, TypeVar, cast

from eventsourcing.application import Application
from eventsourcing.persistence import JSONTranscoder, Mapper, Notification, StoredEvent
from eventsourcing.utils import Environment, EnvType

from tasktrail.adapters.store.blobs import Blobs
from tasktrail.adapters.store.failures import database_failures
from tasktrail.adapters.store.forgetting import remnants, tombstones
from tasktrail.adapters.store.forgetting.hidden import Hidden
from tasktrail.adapters.store.recent import RecentEvents
from tasktrail.adapters.store.recorder import LogRecorder
from tasktrail.adapters.store.transactions import EngineTransactions
from tasktrail.domain import (
    catalog,  # noqa: F401 - catalog makes events known
    limits,
)
from tasktrail.domain.log import chain, forgetting
from tasktrail.domain.log.events import Event
from tasktrail.domain.log.positions import Positions
from tasktrail.domain.log.reader import Ref, Remnant, Row
from tasktrail.domain.log.restrictions import Restriction
from tasktrail.domain.wire.errors import TasktrailError
from tasktrail.domain.wire.paging import chunk_sizes

_PAGE_ROWS = 500
_REMNANTS_AT_ONCE = 100_000
K = TypeVar("K")


class EventMapper(Mapper[str]):
    """Turns stored events into `Event` and back, for the library's event store."""

    format_1_restrictions: Mapping[int, Restriction] = {}
    """Who may read the events of format 1, by position. That format did not store it."""

    def to_stored_event(self, domain_event: Any) -> Any:
        """Return a plain row, because the library's `StoredEvent` has no place for the position.

        The writer has encoded the event already, since the commit's seal covers those bytes.
        """
        event: Event = domain_event
        return event.position, event.stream, event.version, event.body.event_name, event.state

    def to_domain_event(self, stored_event: StoredEvent) -> Event:
        assert isinstance(stored_event, Notification), "our recorders always give the position"
        row = (
            stored_event.id,
            str(stored_event.originator_id),
            stored_event.originator_version,
            stored_event.topic,
            stored_event.state,
        )
        return self.decode(row)

    def decode(self, row: Row) -> Event:
        try:
            event = chain.decode(*row)
        except (ValueError, KeyError, TypeError) as error:
            raise _damaged(f"the event at position {row[0]} cannot be read") from error
        if event.position in self.format_1_restrictions:
            event.restriction = self.format_1_restrictions[event.position]
        return event


def _damaged(problem: str) -> TasktrailError:
    message = f"the log is damaged: {problem}; `tasktrail audit verify` finds the place"
    return TasktrailError("internal", message, reason="damaged_log")


class EventLog(Application[str]):
    """The engine's `Log`, whose protocol describes each method.

    Commits and streams go through the library's event store and notification log. Look-ups of
    many streams at once go to the recorder, since the library reads one stream at a time.
    """

    log_section_size = _PAGE_ROWS
    mapper: EventMapper
    recorder: LogRecorder

    def __init__(
        self, recorder: LogRecorder, blobs: Blobs, transactions: EngineTransactions, log_id: str
    ) -> None:
        self.recorder = recorder
        self._blobs = blobs
        self._transactions = transactions
        self._recent = RecentEvents()
        self._hidden = Hidden()
        self._tombstone_key: bytes | None = None
        self.has_forgotten = False
        self.log_id = log_id
        self.between_appends = threading.Event()
        self.between_appends.set()
        super().__init__()

    def construct_env(self, name: str, env: EnvType | None = None) -> Environment:
        # Ignore variables such as PERSISTENCE_MODULE: they are for the user's own application.
        return Environment(name, {})

    def construct_mapper(self) -> EventMapper:
        return EventMapper(JSONTranscoder())

    def construct_recorder(self) -> LogRecorder:
        return self.recorder

    def append(self, events: Sequence[Event], blobs: Mapping[str, bytes]) -> None:
        self.between_appends.clear()
        try:
            new = self._blobs.store(blobs, events[0].position) if blobs else None
            self.events.put(events)
            if new:
                self._blobs.keep(new)
        finally:
            self.between_appends.set()

    def remember(self, commit: Sequence[Event]) -> None:
        if own := [event for event in commit if event.stream == forgetting.STREAM]:
            self.has_forgotten, self._hidden = True, self._hidden.after(own)
            if any(type(event.body) is forgetting.Listing for event in own):
                self._recent = RecentEvents()
                return
        self._recent.add(commit)

    def find_listings(self) -> None:
        """Listings are purged in order, so read back only to the last one that was."""
        found: list[Event] = []
        purged, newest = None, None
        for size in chunk_sizes(_PAGE_ROWS):
            with database_failures():
                page = self.events.get(
                    forgetting.STREAM, gt=purged, lte=newest, desc=True, limit=size
                )
                events = list(cast(Iterator[Event], page))
            found += events
            bodies = (event.body for event in found)
            purged = next((one.listing for one in bodies if type(one) is forgetting.Purged), None)
            if len(events) < size:
                break
            newest = events[-1].version - 1
        self.has_forgotten = bool(found)
        self._hidden = Hidden().after(one for one in found[::-1] if one.version > (purged or 0))

    def unpurged(self) -> Sequence[Event]:
        return self._hidden.listings

    def forgotten(self, streams: Collection[str]) -> dict[str, Event]:
        if not self.has_forgotten:
            return {}
        # In this order, since a purge writes the tombstone when it deletes the stream's last row.
        hidden = self._hidden
        rows = self.recorder.last_rows(streams) if hidden.listings else ()
        found = {row[1]: listing for row in rows if (listing := hidden.listing_of(row[0]))}
        names = [one for one in streams if one.startswith(forgetting.NEVER_REUSED)]
        if names and (key := self._key()):
            by_hash = {tombstones.hash_of(key, name): name for name in names}
            versions = self.recorder.tombstones(by_hash)
            listings = self.recall({(forgetting.STREAM, version) for _, version in versions})
            found |= {by_hash[one]: listings[forgetting.STREAM, at] for one, at in versions}
        return found

    def _key(self) -> bytes | None:
        if self._tombstone_key is None:
            with self._transactions.reading() as connection:
                self._tombstone_key = tombstones.stored_key(connection)
        return self._tombstone_key

    def size(self) -> int:
        with database_failures():
            return self.recorder.max_notification_id() or 0

    def head(self) -> Event | None:
        rows = self.recorder.last_rows([chain.SEALS])
        return self.mapper.decode(rows[0]) if rows else None

    def commits(self, after: int, upto: int | None = None) -> Sequence[Event]:
        # Read until the batch is full, and from there only as far as the next seal.
        hidden = self._hidden
        events: list[Event] = []
        size = 0
        position = after
        is_full = False
        while position != upto:
            is_full = is_full or len(events) >= limits.BATCH_EVENTS or size >= limits.BATCH_BYTES
            more = self._recent.commit_after.get(position) or self._page(position, upto)
            if not more and upto and position < upto and self._are_forgotten(position, upto):
                upto, is_full = None, True
                continue
            if is_full:
                more = _through_first_seal(more)
            if not more:
                break
            events += more
            size += sum([len(event.state) for event in more])
            position = more[-1].position
            if is_full and more[-1].stream == chain.SEALS:
                break
        ends_inside_a_commit = events and events[-1].stream != chain.SEALS
        ends_too_early = not events and upto and after < upto
        if ends_inside_a_commit or ends_too_early:
            raise _damaged(f"no seal follows position {position}")
        return hidden.in_log(events)

    def _page(self, after: int, upto: int | None) -> Sequence[Event]:
        stored = self.notification_log.select(after, _PAGE_ROWS, upto, inclusive_of_start=False)
        last = stored[-1].id if stored else after
        has_gaps = last != after + len(stored)
        if has_gaps and not self._are_forgotten(after, last, [one.id for one in stored]):
            raise _damaged(f"an event is missing between positions {after} and {last}")
        return [self.mapper.to_domain_event(one) for one in stored]

    def _are_forgotten(self, after: int, upto: int, apart_from: Sequence[int] = ()) -> bool:
        """Whether each position in between has a remnant. `verify` checks that it may have one."""
        known = [(position, position) for position in apart_from]
        known += [(one.first, one.last) for one in self._remnants(after, upto)]
        return Positions([(after + 1, upto)]).first_outside(Positions(known)) is None

    def _remnants(self, after: int, upto: int) -> Iterator[Remnant]:
        # Another process may have forgotten the first thing since this one has opened the store.
        if not (self.has_forgotten or self.recorder.last_rows([forgetting.STREAM])):
            return
        for start in range(after, upto, _REMNANTS_AT_ONCE):
            with self._transactions.reading() as connection:
                found = remnants.between(connection, start, min(start + _REMNANTS_AT_ONCE, upto))
            yield from found

    def stored(self, after: int = 0) -> Iterator[Row | Remnant]:
        waiting: list[Row] = []
        sizes = chunk_sizes(_PAGE_ROWS)
        while page := self.recorder.rows(waiting[-1][0] if waiting else after or None, next(sizes)):
            # Whole commits at a time, since a purge may reduce one to its hash meanwhile.
            seals = [number for number, row in enumerate(page, 1) if row[1] == chain.SEALS]
            if not seals:
                waiting += page
                continue
            rows, waiting = waiting + page[: seals[-1]], page[seals[-1] :]
            yield from self._with_remnants(rows, after)
            after = rows[-1][0]
        yield from waiting

    def _with_remnants(self, rows: list[Row], after: int) -> Iterator[Row | Remnant]:
        last = rows[-1][0]
        if last == after + len(rows):
            yield from rows
            return
        covered = after
        both: list[Iterable[Row | Remnant]] = [self._remnants(after, last), rows]
        for one in heapq.merge(*both, key=itemgetter(0)):
            if isinstance(one, Remnant):
                covered = one.last
            elif after < one[0] <= covered and not self.recorder.rows_by_position([one[0]]):
                continue  # It was purged after it was read.
            yield one

    def rows(self, after: int | None = None) -> Iterator[Row]:
        sizes, gone = chunk_sizes(_PAGE_ROWS), self._hidden.gone
        while rows := self.recorder.rows(after, next(sizes)):
            yield from (
                (one for one in rows if one[0] not in gone or one[1] == chain.SEALS)
                if gone
                else rows
            )
            after = rows[-1][0]

    def stream(self, stream: str, after: int = 0) -> Iterator[Event]:
        hidden = self._hidden
        for size in chunk_sizes(_PAGE_ROWS):
            while event := self._recent.by_ref.get((stream, after + 1)):
                yield event
                after += 1
            page = list(cast(Iterator[Event], self.events.get(stream, gt=after, limit=size)))
            yield from hidden.in_streams(page)
            if len(page) < size:
                return
            after = page[-1].version

    def _in_streams(self, read: Callable[[K], list[Row]], keys: K) -> Sequence[Event]:
        hidden = self._hidden
        return hidden.in_streams([self.mapper.decode(row) for row in read(keys)])

    def openings(self, streams: Collection[str], length: int) -> Sequence[Event]:
        return self._in_streams(partial(self.recorder.first_rows, length=length), streams)

    def newest(self, streams: Collection[str]) -> dict[str, Event]:
        found, missing = _split(streams, self._recent.newest_in_stream)
        if missing:
            for event in self._in_streams(self.recorder.last_rows, missing):
                found[event.stream] = event
        return found

    def recall(self, refs: Collection[Ref]) -> dict[Ref, Event]:
        found, missing = _split(refs, self._recent.by_ref)
        if missing:
            for event in self._in_streams(self.recorder.rows_by_version, missing):
                found[event.stream, event.version] = event
        return found

    def at(self, positions: Collection[int]) -> Sequence[Event]:
        return self._hidden.in_log(self.hidden_at(positions))

    def hidden_at(self, positions: Collection[int]) -> Sequence[Event]:
        found, missing = _split(positions, self._recent.by_position)
        if missing:
            for event in map(self.mapper.decode, self.recorder.rows_by_position(missing)):
                found[event.position] = event
        return [found[position] for position in sorted(found)]

    def blob(self, digest: str) -> bytes | None:
        return self._blobs.whole(digest)


def _split(keys: Collection[K], recent: Mapping[K, Event]) -> tuple[dict[K, Event], list[K]]:
    """Return the events that are in memory, and the keys to ask the database for."""
    found = {key: event for key in keys if (event := recent.get(key))}
    return found, [key for key in keys if key not in found]


def _through_first_seal(events: Sequence[Event]) -> Sequence[Event]:
    for count, event in enumerate(events, 1):
        if event.stream == chain.SEALS:
            return events[:count]
    return events
