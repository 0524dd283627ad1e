"""Reading the committed state of some streams from the log."""

from collections.abc import Collection

from tasktrail.commands.engine.checkpoints import LONG_STREAM, readable
from tasktrail.commands.engine.storage import Snapshots
from tasktrail.domain import catalog
from tasktrail.domain.log.events import Aggregate
from tasktrail.domain.log.forgetting import MAY_HAVE_GAPS, Restating
from tasktrail.domain.log.reader import Log


def read(log: Log, snapshots: Snapshots, streams: Collection[str]) -> dict[str, Aggregate]:
    """The aggregate of each stream that exists."""
    found: dict[str, Aggregate] = {}
    if log.has_forgotten:
        shared = [one for one in streams if one.startswith(MAY_HAVE_GAPS)]
        found = _with_gaps(log, snapshots, shared) if shared else {}
        streams = [one for one in streams if not one.startswith(MAY_HAVE_GAPS)]
    return found | _whole(log, snapshots, streams) if streams else found


def _whole(log: Log, snapshots: Snapshots, streams: Collection[str]) -> dict[str, Aggregate]:
    found: dict[str, Aggregate] = {}
    for event in log.openings(streams, LONG_STREAM):
        if event.version == 1:
            found[event.stream] = catalog.aggregate_type(event.stream)()
        found[event.stream].apply(event)
    if long := [stream for stream, one in found.items() if one.version == LONG_STREAM]:
        found.update(readable(snapshots.get(long)))
        _bring_up_to_date(log, {stream: found[stream] for stream in long})
    return found


def _bring_up_to_date(log: Log, aggregates: dict[str, Aggregate]) -> None:
    for stream, last in log.newest(aggregates).items():
        if (aggregate := aggregates[stream]).version < last.version:
            for event in log.stream(stream, aggregate.version):
                aggregate.apply(event)


def _with_gaps(log: Log, snapshots: Snapshots, streams: Collection[str]) -> dict[str, Aggregate]:
    """A snapshot from before a gap may hold what is gone, so it is not used."""
    found: dict[str, Aggregate] = {}
    newest = log.newest(streams)
    saved = dict(readable(snapshots.get(newest)))
    for stream, last in newest.items():
        aggregate = saved.get(stream)
        is_behind = aggregate and aggregate.version < last.version
        events = list(log.stream(stream, aggregate.version)) if aggregate and is_behind else []
        if aggregate is None or any(isinstance(event.body, Restating) for event in events):
            aggregate = catalog.aggregate_type(stream)()
            events = [last] if last.version == 1 else list(log.stream(stream))
        for event in events:
            aggregate.apply(event)
        found[stream] = aggregate
    return found
