"""The aggregates in the writer's memory, and the events that are staged but not committed.

Live aggregates always stay in memory. Ended ones are cached, and read back from the log on demand.
Some of those, such as an idle tree, can become live again. The cache evicts only right after a
commit, so uncommitted changes are never lost.
"""

from collections import OrderedDict
from collections.abc import Collection, Iterable
from functools import cache

from pydantic import TypeAdapter

from tasktrail.commands.engine.storage import Checkpoint, Snapshot, Snapshots
from tasktrail.domain import catalog, limits
from tasktrail.domain.log.chain import SEALS, Sealed
from tasktrail.domain.log.events import Aggregate, Event
from tasktrail.domain.log.forgetting import MAY_HAVE_GAPS, Restating
from tasktrail.domain.log.reader import Log, Ref, has_seal
from tasktrail.domain.wire.canonical import fingerprint
from tasktrail.domain.wire.paging import chunks

LONG_STREAM = 32
"""A stream with at least this many events keeps its snapshot after it ends, to reload quickly."""
_STREAMS_AT_ONCE = 1_000


@cache
def _codec(kind: type[Aggregate]) -> TypeAdapter[Aggregate]:
    return TypeAdapter(kind)


@cache
def _layout() -> str:
    return fingerprint([_codec(kind).json_schema() for kind in catalog.AGGREGATES.values()])


def _from_snapshot(snapshot: Snapshot) -> Aggregate:
    return _codec(catalog.aggregate_type(snapshot.stream)).validate_json(snapshot.state)


class State:
    def __init__(self, log: Log, snapshots: Snapshots) -> None:
        self._log = log
        self._snapshots = snapshots
        self.live: dict[str, Aggregate] = {}
        self._ended: OrderedDict[str, Aggregate] = OrderedDict()
        self._absent: set[str] = set()
        self.forgotten: dict[str, Event] = {}
        """The listing of each stream that this batch has looked for, and that is forgotten."""
        self.staged: list[Event] = []
        self._in_batch: dict[Ref, Event] = {}
        # The streams that have changed since the last checkpoint. None is for a forgotten one.
        self._changed: dict[str, Aggregate | None] = {}
        # The live streams that have a snapshot.
        self._saved: set[str] = set()
        self.checkpointed = 0

    def recover(self, checkpoint: Checkpoint | None, head: int) -> None:
        """Start from the checkpoint if it is sound, and complete it from the log's tail."""
        if checkpoint and self._restore(checkpoint):
            self.checkpointed = checkpoint.position
            if any(one.position > checkpoint.position for one in self._log.unpurged()):
                self._read_again()
        else:
            self._snapshots.clear()
        position = self.checkpointed
        while position < head:
            events = self._log.commits(position, head)
            for event in events:
                if event.stream != SEALS and not event.kept:
                    self._replay(event)
            position = events[-1].position
            self.committed()

    def _read_again(self) -> None:
        """Replace the snapshots by the log's own state, since they are older than an erasure."""
        streams, self.live, self._saved = list(self.live), {}, set()
        self._snapshots.clear()
        for some in chunks(streams, _STREAMS_AT_ONCE):
            for stream, aggregate in self._read(some).items():
                self._place(stream, aggregate)

    def _replay(self, event: Event) -> None:
        # `find` may load the whole stream from the log, in which case this event is already
        # applied.
        found = self.find(event.stream) if event.version > 1 else None
        if found and found.version >= event.version:
            self._place(event.stream, found)
        else:
            self._apply(event)

    def _restore(self, checkpoint: Checkpoint) -> bool:
        of_this_log = has_seal(self._log, checkpoint.position, checkpoint.seal_hash)
        if checkpoint.layout != _layout() or not of_this_log:
            return False
        try:
            live = {
                snapshot.stream: _from_snapshot(snapshot) for snapshot in self._snapshots.live()
            }
        except ValueError:
            return False
        if len(live) != checkpoint.live_count:
            return False
        self.live, self._saved = live, set(live)
        return True

    def find(self, stream: str) -> Aggregate | None:
        found = self.live.get(stream) or self._ended.get(stream)
        if found is None and stream not in self._absent:
            self.load([stream])
            return self._ended.get(stream)
        return found

    def load(self, streams: Iterable[str]) -> None:
        """Load the streams that are not in memory, all in one round trip."""
        unknown = {
            stream
            for stream in streams
            if stream not in self.live and stream not in self._ended and stream not in self._absent
        }
        if unknown:
            found = self._read(unknown)
            self._ended.update(found)
            absent = unknown - found.keys()
            self._absent |= absent
            if absent and self._log.has_forgotten:
                self.forgotten |= self._log.forgotten(absent)

    def _read(self, streams: Collection[str]) -> dict[str, Aggregate]:
        """The committed state of each stream that exists."""
        found: dict[str, Aggregate] = {}
        if self._log.has_forgotten:
            found = self._read_shared([one for one in streams if one.startswith(MAY_HAVE_GAPS)])
            streams = [one for one in streams if not one.startswith(MAY_HAVE_GAPS)]
        return found | self._read_whole(streams) if streams else found

    def _read_shared(self, streams: Collection[str]) -> dict[str, Aggregate]:
        """Read streams that may have gaps. A snapshot from before a gap may hold what is gone."""
        found: dict[str, Aggregate] = {}
        existing = list(self._log.newest(streams)) if streams else []
        saved = {one.stream: _from_snapshot(one) for one in self._snapshots.get(existing)}
        for stream in existing:
            aggregate = saved.get(stream)
            later = list(self._log.stream(stream, aggregate.version)) if aggregate else []
            if aggregate is None or any(isinstance(event.body, Restating) for event in later):
                aggregate = catalog.aggregate_type(stream)()
            for event in self._log.stream(stream) if not aggregate.version else later:
                aggregate.apply(event)
            found[stream] = aggregate
        return found

    def _read_whole(self, streams: Collection[str]) -> dict[str, Aggregate]:
        found: dict[str, Aggregate] = {}
        for event in self._log.openings(streams, LONG_STREAM):
            if event.version == 1:
                found[event.stream] = catalog.aggregate_type(event.stream)()
            found[event.stream].apply(event)
        if long := [stream for stream, one in found.items() if one.version == LONG_STREAM]:
            found |= {
                snapshot.stream: _from_snapshot(snapshot) for snapshot in self._snapshots.get(long)
            }
            for stream in long:
                for event in self._log.stream(stream, found[stream].version):
                    found[stream].apply(event)
        return found

    def event(self, stream: str, version: int) -> Event:
        if (stream, version) not in self._in_batch:
            self.load_events([(stream, version)])
        return self._in_batch[stream, version]

    def events(self, refs: Collection[Ref]) -> list[Event]:
        """Those of these events that exist."""
        self.load_events(refs)
        return [self._in_batch[ref] for ref in refs if ref in self._in_batch]

    def load_events(self, refs: Iterable[Ref]) -> None:
        if missing := [ref for ref in refs if ref not in self._in_batch]:
            self._in_batch |= self._log.recall(missing)

    def version(self, stream: str) -> int:
        """The version of a stream that is in memory, or 0 for a new one. It never reads the log."""
        aggregate = self.live.get(stream) or self._ended.get(stream)
        return aggregate.version if aggregate else 0

    def stage(self, event: Event) -> Aggregate:
        self.staged.append(event)
        self._in_batch[event.stream, event.version] = event
        return self._apply(event)

    def _apply(self, event: Event) -> Aggregate:
        stream = event.stream
        if event.version == 1:
            aggregate = catalog.aggregate_type(stream)()
        else:
            aggregate = self.live.get(stream) or self._ended[stream]
        aggregate.apply(event)
        self._place(stream, aggregate)
        return aggregate

    def _place(self, stream: str, aggregate: Aggregate) -> None:
        self._ended.pop(stream, None)
        if aggregate.live:
            self.live[stream] = self._changed[stream] = aggregate
            return
        self.live.pop(stream, None)
        self._ended[stream] = aggregate
        if stream in self._saved or aggregate.version >= LONG_STREAM:
            self._changed[stream] = aggregate
        else:
            self._changed.pop(stream, None)

    def discard(self, keep: int) -> None:
        """Unstage all but the first `keep` events.

        Staging copies nothing, so that the usual path stays fast. Instead, the touched aggregates
        are read back as committed, and the events that stay are applied to them again.
        """
        dropped = self.staged[keep:]
        del self.staged[keep:]
        touched = {event.stream for event in dropped}
        for event in dropped:
            del self._in_batch[event.stream, event.version]
        for stream in touched:
            for place in (self.live, self._ended, self._changed):
                place.pop(stream, None)
        for stream, aggregate in self._read(touched).items():
            self._place(stream, aggregate)
        for event in self.staged:
            if event.stream in touched:
                self._apply(event)

    def committed(self) -> None:
        self.staged = []
        self._in_batch = {}
        self._absent.clear()
        self.forgotten.clear()
        while len(self._ended) > limits.CACHED_AGGREGATES:
            self._ended.popitem(last=False)

    def evict(self, streams: Iterable[str]) -> None:
        """Drop what is known of streams that have lost events. A live one has been restated."""
        for stream in streams:
            if stream not in self.live:
                self._ended.pop(stream, None)
                if stream in self._changed:
                    self._changed[stream] = None

    def checkpoint(self, seal: Event) -> tuple[Checkpoint, dict[str, Snapshot | None]]:
        """The changes that bring the snapshots up to `seal`. None means: remove that snapshot."""
        changes: dict[str, Snapshot | None] = {}
        for stream, aggregate in self._changed.items():
            changes[stream] = None
            if aggregate and (aggregate.live or aggregate.version >= LONG_STREAM):
                state = _codec(type(aggregate)).dump_json(aggregate, exclude_defaults=True)
                changes[stream] = Snapshot(stream, aggregate.live, state)
            if aggregate and aggregate.live:
                self._saved.add(stream)
            else:
                self._saved.discard(stream)
        self._changed = {}
        self.checkpointed = seal.position
        seal_hash = seal.body_as(Sealed).hash
        return Checkpoint(seal.position, seal_hash, _layout(), len(self.live)), changes
