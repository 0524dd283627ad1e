"""Keeping the stored snapshots close to the writer's state, a slice at a time.

A snapshot may be newer than the checkpoint, since a start skips the events that it has already. So
nothing has to stand still while a checkpoint is made, and each slice is saved by itself.
"""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cache

from pydantic import TypeAdapter

from tasktrail.commands.engine.storage import Checkpoint, Snapshot, Snapshots
from tasktrail.domain import catalog, limits
from tasktrail.domain.log.chain import GENESIS, Sealed
from tasktrail.domain.log.events import Aggregate, Event
from tasktrail.domain.wire.canonical import fingerprint

LONG_STREAM = 32
"""A stream with at least this many events keeps its snapshot after it ends, to reload quickly."""


@cache
def _codec(kind: type[Aggregate]) -> TypeAdapter[Aggregate]:
    return TypeAdapter(kind)


@cache
def layout() -> str:
    return fingerprint([_codec(kind).json_schema() for kind in catalog.AGGREGATES.values()])


def readable(snapshots: Iterable[Snapshot]) -> Iterator[tuple[str, Aggregate]]:
    """Each snapshot's stream and aggregate. A damaged one is left out, for the log to replace."""
    for stream, _, state in snapshots:
        with suppress(ValueError):
            yield stream, _codec(catalog.aggregate_type(stream)).validate_json(state)


class Checkpoints:
    def __init__(self, snapshots: Snapshots, epoch: int) -> None:
        self._snapshots = snapshots
        self._epoch = epoch
        self.last = Checkpoint(0, GENESIS, "", 0)
        self._next = self.last
        self.changed: dict[str, Aggregate | None] = {}
        """What has changed since the newest checkpoint began. None is for a forgotten stream."""
        self._saving: dict[str, Aggregate | None] = {}
        self.saved: set[str] = set()
        """The live streams that are in memory and have a snapshot."""

    def resume_from(self, checkpoint: Checkpoint) -> None:
        self.last = self._next = checkpoint

    @property
    def is_under_way(self) -> bool:
        return self._next is not self.last

    def is_saved(self, stream: str) -> bool:
        return stream not in self.changed and stream not in self._saving

    def begin(self, seal: Event) -> None:
        """One that is under way becomes a part of this one."""
        self._saving |= self.changed
        self.changed = {}
        self._next = Checkpoint(seal.position, seal.body_as(Sealed).hash, layout(), 0)

    def drop(self, stream: str) -> None:
        """Have the stream's snapshot removed, and save no more of what it was."""
        if not self.is_saved(stream) or stream in self.saved:
            self.changed[stream] = None
        self._saving.pop(stream, None)

    def save_slice(self, dormant: int) -> None:
        """Call it between batches. `dormant` counts the live snapshots that are not in `saved`."""
        changes: dict[str, Snapshot | None] = {}
        size = 0
        while self._saving and len(changes) < limits.SNAPSHOTS_AT_ONCE and size < limits.MIB:
            stream, aggregate = self._saving.popitem()
            # The object may be one that a discarded unit has changed, and then the newer counts.
            aggregate = self.changed.get(stream, aggregate)
            changes[stream] = None
            if aggregate and (aggregate.live or aggregate.version >= LONG_STREAM):
                state = _codec(type(aggregate)).dump_json(aggregate, exclude_defaults=True)
                changes[stream] = Snapshot(stream, aggregate.live, state)
                size += len(state)
            if aggregate and aggregate.live:
                self.saved.add(stream)
            else:
                self.saved.discard(stream)
        if not self._saving:
            self.last = self._next
        counted = replace(self.last, live_count=len(self.saved) + dormant)
        self._snapshots.save(self._epoch, counted, changes)

    def note(self, stream: str, aggregate: Aggregate) -> None:
        """The aggregate has ended. Most never had a snapshot, and need none."""
        if stream in self.saved or stream in self._saving or aggregate.version >= LONG_STREAM:
            self.changed[stream] = aggregate
        else:
            self.changed.pop(stream, None)
