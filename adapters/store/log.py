"""The log of one namespace, as an application of the eventsourcing library."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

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


class EventMapper(Mapper[str]):
    """Events are encoded when they are staged, since the seal covers their bytes."""

    derived: Mapping[int, Restriction] = {}
    """By position, the restrictions that format 1 did not store."""

    def to_stored_event(self, domain_event: Any) -> Any:
        """A plain row, which the recorders take as it is, since it also carries the position."""
        event: Event = domain_event
        return event.position, event.stream, event.version, event.body.event_name, event.state

    def to_domain_event(self, stored_event: StoredEvent) -> Event:
        stored = stored_event
        assert isinstance(stored, Notification)
        stream = str(stored.originator_id)
        return self.decode(
            (stored.id, stream, stored.originator_version, stored.topic, stored.state)
        )

    def decode(self, row: Row) -> Event:
        try:
            event = chain.decode(*row)
        except (ValueError, KeyError, TypeError) as error:
            raise _damaged(f"the event at position {row[0]} cannot be read") from error
        if event.position in self.derived:
            event.restriction = self.derived[event.position]
        return event


def _damaged(problem: str) -> TasktrailError:
    message = f"the log is damaged: {problem}; `tasktrail audit verify` finds the place"
    return TasktrailError("internal", message, reason="damaged_log")


class EventLog(Application[str]):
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
        # The process's variables may configure the user's own eventsourcing application.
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
        rows = self.recorder.newest([chain.SEALS])
        return self.mapper.decode(rows[0]) if rows else None

    def commits(self, after: int, upto: int | None = None) -> Sequence[Event]:
        events: list[Event] = []
        size = 0
        position = after
        while position != upto:
            full = len(events) >= limits.BATCH_EVENTS or size >= limits.BATCH_BYTES
            more = self._recent.after.get(position) or self._page(position, upto)
            if full:
                more = _through_first_seal(more)
            if not more:
                break
            events += more
            size += sum([len(event.state) for event in more])
            position = more[-1].position
            if full and more[-1].stream == chain.SEALS:
                break
        if (events and events[-1].stream != chain.SEALS) or (upto and after < upto and not events):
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
            rows = self.recorder.stream(stream, after, size)
            yield from map(self.mapper.decode, rows)
            if len(rows) < size:
                return
            after = rows[-1][2]

    def openings(self, streams: Collection[str], length: int) -> Sequence[Event]:
        return [self.mapper.decode(row) for row in self.recorder.openings(streams, length)]

    def newest(self, streams: Collection[str]) -> dict[str, Event]:
        found = {stream: event for stream in streams if (event := self._recent.newest.get(stream))}
        if missing := [stream for stream in streams if stream not in found]:
            found |= {row[1]: self.mapper.decode(row) for row in self.recorder.newest(missing)}
        return found

    def recall(self, refs: Collection[Ref]) -> dict[Ref, Event]:
        found = {ref: event for ref in refs if (event := self._recent.by_ref.get(ref))}
        if missing := [ref for ref in refs if ref not in found]:
            found |= {
                (row[1], row[2]): self.mapper.decode(row) for row in self.recorder.recall(missing)
            }
        return found

    def at(self, positions: Collection[int]) -> Sequence[Event]:
        found = {one: event for one in positions if (event := self._recent.by_position.get(one))}
        if missing := [one for one in positions if one not in found]:
            found |= {row[0]: self.mapper.decode(row) for row in self.recorder.at(missing)}
        return [found[position] for position in sorted(found)]

    def blob(self, digest: str) -> bytes | None:
        return self._blobs.whole(digest)


def _through_first_seal(events: Sequence[Event]) -> Sequence[Event]:
    for count, event in enumerate(events, 1):
        if event.stream == chain.SEALS:
            return events[:count]
    return events
