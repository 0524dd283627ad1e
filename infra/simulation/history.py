"""The stored log, and the aggregates rebuilt from it. The checks rely on nothing else."""

import sys
from collections import defaultdict
from collections.abc import Iterator
from typing import TypeVar

from infra.simulation.faults import LOG_ID
from tasktrail.adapters.store.database import Store
from tasktrail.adapters.store.log import EventLog
from tasktrail.commands.engine.state import State
from tasktrail.domain.log import chain
from tasktrail.domain.log.events import Aggregate, Event

T = TypeVar("T")


class History:
    def __init__(self, store: Store) -> None:
        self.log = EventLog(store.log.recorder, store.blobs, LOG_ID)
        self.events: list[Event] = []
        self.state = State(self.log, store.snapshots)
        """Events are staged here and never committed, so no aggregate is evicted."""
        self._by_name: dict[str, list[Event]] = defaultdict(list)
        self._by_kind: dict[type, list[Aggregate]] = defaultdict(list)

    def catch_up(self) -> None:
        for row in self.log.recorder.rows(len(self.events), sys.maxsize):
            self._add(chain.decode(*row))

    def _add(self, event: Event) -> None:
        self.events.append(event)
        self._by_name[event.name].append(event)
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
        return [one for one in self.state.live.values() if isinstance(one, kind)]
