"""The aggregates in the writer's memory, and the events that are staged but not committed.

Memory follows active work. A live aggregate is *awake* while it is in memory. A job, tree, task or
run that has long been idle becomes *dormant*: only its name stays, with its entries in the index,
and it is read back when it is needed. Ended aggregates are cached, and some of those, such as an
idle tree, can become live again. Nothing leaves memory except right after a commit, so uncommitted
changes are never lost.
"""

from collections import OrderedDict
from collections.abc import Collection, Iterable, Iterator, Mapping
from itertools import islice

from tasktrail.commands.engine import checkpoints, folding
from tasktrail.commands.engine.checkpoints import Checkpoints
from tasktrail.commands.engine.storage import Checkpoint, Snapshots
from tasktrail.domain import catalog, limits
from tasktrail.domain.log.chain import SEALS
from tasktrail.domain.log.events import Aggregate, Event
from tasktrail.domain.log.forgetting import Listing
from tasktrail.domain.log.reader import Log, Ref, has_seal
from tasktrail.domain.wire.paging import chunks

_MAY_BE_DORMANT = ("job/", "tree/", "task/", "run/", "rate/")
_STREAMS_AT_ONCE = 1_000

Undone = list[tuple[Aggregate, Aggregate | None]]
"""Aggregates as discarded events had left them, each with what it is again, if it exists."""


def _may_sleep(stream: str, aggregate: Aggregate) -> bool:
    return stream.startswith(_MAY_BE_DORMANT) and getattr(aggregate, "lease", None) is None


class Live(Mapping[str, Aggregate]):
    """Every live aggregate. Asking whether a stream is here is free, and getting one wakes it."""

    def __init__(self, state: "State") -> None:
        self._state = state

    def __contains__(self, stream: object) -> bool:
        return stream in self._state.awake or stream in self._state.dormant

    def __getitem__(self, stream: str) -> Aggregate:
        if (found := self._state.find_live(stream)) is None:
            raise KeyError(stream)
        return found

    def __iter__(self) -> Iterator[str]:
        return iter([*self._state.awake, *self._state.dormant])

    def __len__(self) -> int:
        return len(self._state.awake) + len(self._state.dormant)


class State:
    def __init__(self, log: Log, snapshots: Snapshots, epoch: int = 0) -> None:
        self._log = log
        self._snapshots = snapshots
        self.checkpoints = Checkpoints(snapshots, epoch)
        self.awake: dict[str, Aggregate] = {}
        self.dormant: set[str] = set()
        self.live = Live(self)
        self._may_stay_awake = 0
        """More than the limit, while too few of them could be put to sleep."""
        self._ended: OrderedDict[str, Aggregate] = OrderedDict()
        self._absent: set[str] = set()
        self.forgotten: dict[str, Event] = {}
        """The listing of each stream that this batch has looked for, and that is forgotten."""
        self.staged: list[Event] = []
        self._in_batch: dict[Ref, Event] = {}

    @property
    def checkpointed(self) -> int:
        return self.checkpoints.last.position

    # Starting

    def recover(self, checkpoint: Checkpoint | None, head: int) -> None:
        """Start from the checkpoint if it is sound, and complete it from the log's tail."""
        if checkpoint and self._restore(checkpoint):
            self.checkpoints.resume_from(checkpoint)
            self._leave_out_forgotten()
        else:
            self.awake, self.dormant = {}, set()
            self._snapshots.clear()
        position = self.checkpointed
        while position < head:
            events = self._log.commits(position, head)
            self.load({event.stream for event in events} & self.dormant)
            for event in events:
                if event.stream != SEALS and not event.kept:
                    self._replay(event)
            position = events[-1].position
            # Only what has a snapshot can become dormant.
            if len(self.checkpoints.changed) > limits.AWAKE_AGGREGATES:
                self.checkpoints.begin(events[-1])
                self.save_checkpoint(whole=True)
                self._snapshots.flush()
            self.committed()

    def _restore(self, checkpoint: Checkpoint) -> bool:
        of_this_log = has_seal(self._log, checkpoint.position, checkpoint.seal_hash)
        if checkpoint.layout != checkpoints.layout() or not of_this_log:
            return False
        self.awake, self.dormant = {}, set()
        for snapshot in self._snapshots.live():
            is_crowded = len(self.awake) >= limits.AWAKE_AGGREGATES
            if is_crowded and snapshot.stream.startswith(_MAY_BE_DORMANT):
                self.dormant.add(snapshot.stream)
            else:
                self.awake.update(checkpoints.readable([snapshot]))
        is_whole = len(self.live) == checkpoint.live_count
        self.checkpoints.saved = set(self.awake) if is_whole else set()
        return is_whole

    def _leave_out_forgotten(self) -> None:
        """Read anew what has lost events since the checkpoint. Nothing of that is purged yet."""
        for listing in self._log.unpurged():
            if listing.position > self.checkpointed:
                listed = listing.body_as(Listing).listed(with_kept=True)
                streams = {event.stream for event in self._log.hidden_at(listed)}
                self._read_anew([stream for stream in streams if stream in self.live])

    def _read_anew(self, live: Collection[str]) -> None:
        found = folding.read(self._log, self._snapshots, live)
        for stream in live:
            self.checkpoints.saved.add(stream)
            self.dormant.discard(stream)
            if stream in found:
                self._place(stream, found[stream])
            else:
                self.awake.pop(stream, None)
                self.checkpoints.drop(stream)

    def _replay(self, event: Event) -> None:
        # `find` may load the whole stream from the log, and a snapshot may be newer than the
        # checkpoint. Then this event is already applied.
        is_known = event.version > 1 or event.stream in self.awake
        found = self.find(event.stream) if is_known else None
        if found and found.version >= event.version:
            self._place(event.stream, found)
        else:
            self._apply(event)

    def everything_live(self) -> Iterator[list[Aggregate]]:
        """Every live aggregate, some at a time. Those that are dormant stay so, unless they run."""
        unseen = set(self.dormant)
        yield list(self.awake.values())
        if unseen:
            self._snapshots.flush()
            wanted = (one for one in self._snapshots.live() if one.stream in unseen)
            for some in chunks(wanted, _STREAMS_AT_ONCE):
                yield self._seen(dict(checkpoints.readable(some)), unseen)
        for streams in chunks(list(unseen), _STREAMS_AT_ONCE):
            yield self._seen(folding.read(self._log, self._snapshots, streams), unseen)

    def _seen(self, found: dict[str, Aggregate], unseen: set[str]) -> list[Aggregate]:
        unseen.difference_update(found)
        for stream, aggregate in found.items():
            if stream in self.dormant and not _may_sleep(stream, aggregate):
                self._wake(stream, aggregate)
        if not self.staged:
            self._trim_ended()
        return list(found.values())

    # Reading

    def find(self, stream: str) -> Aggregate | None:
        found = self.awake.get(stream) or self._ended.get(stream)
        if found is None and stream not in self._absent:
            self.load([stream])
            return self.awake.get(stream) or self._ended.get(stream)
        return found

    def find_live(self, stream: str) -> Aggregate | None:
        if stream in self.dormant:
            self.load([stream])
        return self.awake.get(stream)

    def load(self, streams: Iterable[str]) -> None:
        """Load the streams that are not in memory, all in one round trip."""
        unknown = {
            stream
            for stream in streams
            if stream not in self.awake and stream not in self._ended and stream not in self._absent
        }
        if not unknown:
            return
        found = folding.read(self._log, self._snapshots, unknown)
        for stream, aggregate in found.items():
            if stream in self.dormant:
                self._wake(stream, aggregate)
            else:
                self._ended[stream] = aggregate
        absent = unknown - found.keys()
        self._absent |= absent
        if absent and self._log.has_forgotten:
            self.forgotten |= self._log.forgotten(absent)

    def _wake(self, stream: str, aggregate: Aggregate) -> None:
        self.checkpoints.saved.add(stream)
        self.awake[stream] = aggregate
        self.dormant.remove(stream)
        if not aggregate.live:  # During a start, the log is ahead of the snapshots.
            self._place(stream, aggregate)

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
        """The version of a stream that has been looked for, or 0 for a new one."""
        aggregate = self.awake.get(stream) or self._ended.get(stream)
        return aggregate.version if aggregate else 0

    # Writing

    def stage(self, event: Event) -> Aggregate:
        self.staged.append(event)
        self._in_batch[event.stream, event.version] = event
        return self._apply(event)

    def _apply(self, event: Event) -> Aggregate:
        stream = event.stream
        if event.version == 1:
            aggregate = catalog.aggregate_type(stream)()
        else:
            aggregate = self.awake.get(stream) or self._ended[stream]
        aggregate.apply(event)
        self._place(stream, aggregate)
        return aggregate

    def _place(self, stream: str, aggregate: Aggregate) -> None:
        self._ended.pop(stream, None)
        if aggregate.live:
            self.awake[stream] = self.checkpoints.changed[stream] = aggregate
        else:
            self.awake.pop(stream, None)
            self._ended[stream] = aggregate
            self.checkpoints.note(stream, aggregate)

    def discard(self, keep: int) -> Undone:
        """Unstage all but the first `keep` events.

        Staging copies nothing, so that the usual path stays fast. Instead, the touched aggregates
        are read back as committed, and the events that stay are applied to them again.
        """
        dropped = self.staged[keep:]
        del self.staged[keep:]
        for event in dropped:
            del self._in_batch[event.stream, event.version]
        touched = {}
        for stream in dict.fromkeys(event.stream for event in dropped):
            touched[stream] = self.awake.pop(stream, None) or self._ended.pop(stream, None)
            self.checkpoints.changed.pop(stream, None)
        for stream, aggregate in folding.read(self._log, self._snapshots, touched).items():
            self._place(stream, aggregate)
        for event in self.staged:
            if event.stream in touched:
                self._apply(event)
        return [
            (changed, self.awake.get(stream) or self._ended.get(stream))
            for stream, changed in touched.items()
            if changed
        ]

    # Between batches

    def committed(self) -> None:
        self.staged = []
        self._in_batch = {}
        self._absent.clear()
        self.forgotten.clear()
        self._trim_ended()
        if len(self.awake) > max(limits.AWAKE_AGGREGATES, self._may_stay_awake):
            self._put_to_sleep()

    def _trim_ended(self) -> None:
        while len(self._ended) > limits.CACHED_AGGREGATES:
            self._ended.popitem(last=False)

    def _put_to_sleep(self) -> None:
        """Those that have been awake longest go first, unless they have changed of late."""
        slack = limits.AWAKE_AGGREGATES // 20
        excess = len(self.awake) - limits.AWAKE_AGGREGATES + slack
        for stream in list(islice(self.awake, min(excess, limits.BATCH_EVENTS * 2))):
            if _may_sleep(stream, self.awake[stream]) and self.checkpoints.is_saved(stream):
                self.dormant.add(stream)
                self.checkpoints.saved.remove(stream)
                del self.awake[stream]
            else:
                self.awake[stream] = self.awake.pop(stream)
        self._may_stay_awake = len(self.awake) + slack

    def evict(self, streams: Iterable[str]) -> None:
        """Drop what is known of streams that have lost events. A live one has been restated."""
        for stream in streams:
            if stream not in self.live:
                self._ended.pop(stream, None)
                self.checkpoints.drop(stream)

    def save_checkpoint(self, *, whole: bool = False) -> None:
        """Save a slice of the checkpoint that is under way, or all of it."""
        self.checkpoints.save_slice(len(self.dormant))
        while whole and self.checkpoints.is_under_way:
            self.checkpoints.save_slice(len(self.dormant))
        self._may_stay_awake = 0
