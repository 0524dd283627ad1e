"""The stored log, and the aggregates rebuilt from it. The checks rely on nothing else.

It reads each event before a purge can delete it, so it remembers what the store has forgotten.
"""

import sys
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, TypeVar

from infra.simulation.faults import LOG_ID
from tasktrail.adapters.store.database import Store
from tasktrail.adapters.store.log import EventLog
from tasktrail.commands.engine.state import State
from tasktrail.domain.log import chain, forgetting
from tasktrail.domain.log.events import Aggregate, Event

T = TypeVar("T")


def listed_by(listing: Event) -> set[int]:
    body = listing.body_as(forgetting.Listing)
    return _spread(body.positions) | _spread(body.kept or [])


def _spread(ranges: list[tuple[int, int]]) -> set[int]:
    return {position for first, last in ranges for position in range(first, last + 1)}


class History:
    def __init__(self, store: Store) -> None:
        self.log = EventLog(store.log.recorder, store.blobs, store.transactions, LOG_ID)
        self.events: list[Event] = []
        self.snapshots = store.snapshots
        self.state = State(self.log, store.snapshots)
        """Events are staged here and never committed, so no aggregate is evicted."""
        self.forgotten: set[int] = set()
        self.kept: set[int] = set()
        """The forgotten positions whose rows retention keeps for totals, until an erasure."""
        self.forgotten_streams: set[str] = set()
        self.selectors: dict[str, dict[str, Any]] = {}
        """What each erasure was asked for, by its reason. The log does not say."""
        self.sweeps: dict[int, int] = {}
        """The time of each plan of retention, by the log's length then. The clock may step back."""
        self._by_name: dict[str, list[Event]] = defaultdict(list)
        self._by_kind: dict[type, list[Aggregate]] = defaultdict(list)

    def catch_up(self) -> None:
        rows = self.log.recorder.rows(len(self.events), sys.maxsize)
        for row in rows:
            self._add(chain.decode(*row))
        if any(row[1] == forgetting.STREAM for row in rows):
            self.log.find_listings()

    def _add(self, event: Event) -> None:
        self.events.append(event)
        self._by_name[event.name].append(event)
        if isinstance(event.body, forgetting.Listing):
            self.forgotten |= (listed := listed_by(event))
            self.kept -= listed
            self.kept |= _spread(event.body.kept or [])
            events = (self.events[position - 1] for position in listed)
            self.forgotten_streams |= {one.stream for one in events if one.version == 1}
        if event.stream != chain.SEALS:
            aggregate = self.state.stage(event)
            if event.version == 1:
                self._by_kind[type(aggregate)].append(aggregate)

    def named(self, *names: str) -> list[Event]:
        found = [event for name in names for event in self._by_name[name]]
        return sorted(found, key=lambda event: event.position) if len(names) > 1 else found

    def in_rounds(self, *names: str) -> Iterator[tuple[tuple[str, int], Event]]:
        """Yields `((job_id, round), event)` for the events with these names.

        A job starts a new round when it continues as new, and may then use its keys again.
        """
        rounds: dict[str, int] = defaultdict(int)
        for event in self.named("job.continued", *names):
            if event.name == "job.continued":
                rounds[event.subject] += 1
            else:
                yield (event.subject, rounds[event.subject]), event

    def all(self, kind: type[T]) -> list[T]:
        return [one for one in self._by_kind[kind] if isinstance(one, kind)]

    def live(self, kind: type[T]) -> list[T]:
        return [one for one in self.state.awake.values() if isinstance(one, kind)]
