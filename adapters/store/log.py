"""The log of one namespace, as an application of the eventsourcing library."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, TypeVar, cast

from eventsourcing.application import Application
from eventsourcing.persistence import JSONTranscoder, Mapper, Notification, StoredEvent
from eventsourcing.utils import Environment, EnvType

from tasktrail.adapters.store.blobs import Blobs
from tasktrail.adapters.store.failures import database_failures
from tasktrail.adapters.store.recent import RecentEvents
from tasktrail.adapters.store.recorder import LogRecorder
from tasktrail.domain import (
    catalog,  # noqa: F401 - catalog makes events known
    limits,
)
from tasktrail.domain.log import chain
from tasktrail.domain.log.events import Event
from tasktrail.domain.log.reader import Ref, Row
from tasktrail.domain.log.restrictions import Restriction
from tasktrail.domain.wire.errors import TasktrailError
from tasktrail.domain.wire.paging import chunk_sizes

_PAGE_ROWS = 500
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

    def __init__(self, recorder: LogRecorder, blobs: Blobs, log_id: str) -> None:
        self.recorder = recorder
        self._blobs = blobs
        self._recent = RecentEvents()
        self.log_id = log_id
        super().__init__()

    def construct_env(self, name: str, env: EnvType | None = None) -> Environment:
        # Ignore variables such as PERSISTENCE_MODULE: they are for the user's own application.
        return Environment(name, {})

    def construct_mapper(self) -> EventMapper:
        return EventMapper(JSONTranscoder())

    def construct_recorder(self) -> LogRecorder:
        return self.recorder

    def append(self, events: Sequence[Event], blobs: Mapping[str, bytes]) -> None:
        if blobs:
            self._blobs.store(blobs)
        self.events.put(events)

    def remember(self, commit: Sequence[Event]) -> None:
        self._recent.add(commit)

    def size(self) -> int:
        with database_failures():
            return self.recorder.max_notification_id() or 0

    def head(self) -> Event | None:
        rows = self.recorder.last_rows([chain.SEALS])
        return self.mapper.decode(rows[0]) if rows else None

    def commits(self, after: int, upto: int | None = None) -> Sequence[Event]:
        # Read until the batch is full, and from there only as far as the next seal.
        events: list[Event] = []
        size = 0
        position = after
        while position != upto:
            is_full = len(events) >= limits.BATCH_EVENTS or size >= limits.BATCH_BYTES
            more = self._recent.commit_after.get(position) or self._page(position, upto)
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
        return events

    def _page(self, after: int, upto: int | None) -> Sequence[Event]:
        stored = self.notification_log.select(after, _PAGE_ROWS, upto, inclusive_of_start=False)
        if stored and stored[-1].id != after + len(stored):
            raise _damaged(f"an event is missing between positions {after} and {stored[-1].id}")
        return [self.mapper.to_domain_event(one) for one in stored]

    def rows(self, after: int | None = None) -> Iterator[Row]:
        sizes = chunk_sizes(_PAGE_ROWS)
        while rows := self.recorder.rows(after, next(sizes)):
            yield from rows
            after = rows[-1][0]

    def stream(self, stream: str, after: int = 0) -> Iterator[Event]:
        for size in chunk_sizes(_PAGE_ROWS):
            while event := self._recent.by_ref.get((stream, after + 1)):
                yield event
                after += 1
            end_of_page = after + size
            for event in cast(Iterator[Event], self.events.get(stream, gt=after, limit=size)):
                yield event
                after = event.version
            if after < end_of_page:
                return

    def openings(self, streams: Collection[str], length: int) -> Sequence[Event]:
        return [self.mapper.decode(row) for row in self.recorder.first_rows(streams, length)]

    def newest(self, streams: Collection[str]) -> dict[str, Event]:
        found, missing = _split(streams, self._recent.newest_in_stream)
        if missing:
            for event in map(self.mapper.decode, self.recorder.last_rows(missing)):
                found[event.stream] = event
        return found

    def recall(self, refs: Collection[Ref]) -> dict[Ref, Event]:
        found, missing = _split(refs, self._recent.by_ref)
        if missing:
            for event in map(self.mapper.decode, self.recorder.rows_by_version(missing)):
                found[event.stream, event.version] = event
        return found

    def at(self, positions: Collection[int]) -> Sequence[Event]:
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
