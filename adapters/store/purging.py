"""Deleting the rows that one listing has forgotten. Doing it twice changes nothing."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from sqlalchemy import Connection, func, select, text

from tasktrail.adapters.store.blobs import mark_loose
from tasktrail.adapters.store.database import Store
from tasktrail.adapters.store.forgetting import remnants, tombstones
from tasktrail.adapters.store.tables import EVENTS, SNAPSHOTS
from tasktrail.domain.log import chain
from tasktrail.domain.log.events import Event
from tasktrail.domain.log.forgetting import NEVER_REUSED, Listing
from tasktrail.domain.log.positions import Positions
from tasktrail.domain.log.reader import Remnant
from tasktrail.domain.wire.paging import batched
from tasktrail.projections.engine import bulk
from tasktrail.projections.engine.projection import as_json

_ROWS_AT_ONCE = 200
_POSITION = EVENTS.c.notification_id


@dataclass
class _Batch:
    """What the rows say. They are read before the transaction, which holds up other writes."""

    remnants: list[Remnant] = field(default_factory=list)
    kept: list[int] = field(default_factory=list)
    streams: set[str] = field(default_factory=set)
    begun_streams: set[str] = field(default_factory=set)
    blobs: set[str] = field(default_factory=set)


def purge(store: Store, listing: Event) -> None:
    """The writer's checkpoint must have passed the listing, so that no snapshot comes back."""
    batch = _read(store, listing.body_as(Listing))
    positions = [one.last for one in batch.remnants]
    with store.transactions.altering() as connection:
        is_listed = bulk.is_among(connection, _POSITION, [*positions, *batch.kept])
        if not connection.scalar(select(func.count()).select_from(EVENTS).where(is_listed)):
            return
        if connection.execute(
            EVENTS.delete().where(bulk.is_among(connection, _POSITION, positions))
        ).rowcount:
            edit = remnants.Edit(connection)
            edit.add(batch.remnants)
            _reduce_commits(connection, edit, store.log.log_id, positions)
            edit.save()
        _set_apart(connection, batch.kept)
        tombstones.add(connection, batch.begun_streams, listing.version)
        # The snapshot of a live stream stays. It has been restated, and the checkpoint counts it.
        is_theirs = bulk.is_among(connection, SNAPSHOTS.c.stream, batch.streams)
        connection.execute(SNAPSHOTS.delete().where(is_theirs, ~SNAPSHOTS.c.live))
        mark_loose(connection, batch.blobs)


def _read(store: Store, listing: Listing) -> _Batch:
    batch, kept = _Batch(), Positions(listing.kept or ())
    for some in batched([*Positions(listing.positions), *kept], _ROWS_AT_ONCE):
        for row in store.log.recorder.rows_by_position(some):
            position, stream, version, _, state = row
            if stream == chain.SEALS:
                continue
            batch.streams.add(stream)
            if version == 1 and stream.startswith(NEVER_REUSED):
                batch.begun_streams.add(stream)
            if position in kept:
                batch.kept.append(position)
            else:
                batch.remnants.append(Remnant(position, position, chain.digest_of_row(*row)))
                batch.blobs.update(chain.named_blobs(state))
    return batch


def _set_apart(connection: Connection, positions: Collection[int]) -> None:
    if positions:
        stream = EVENTS.c.originator_id
        wanted = bulk.is_among(connection, _POSITION, positions), ~stream.startswith(chain.KEPT)
        connection.execute(EVENTS.update().where(*wanted).values(originator_id=chain.KEPT + stream))


def _reduce_commits(
    connection: Connection, edit: remnants.Edit, log_id: str, deleted: Sequence[int]
) -> None:
    """Replace each commit that has now lost its last event by its hash."""
    seals = {seal.position: seal for seal in _bare_seals(connection, deleted)}
    events = {
        position: range(position - len(seal.body_as(chain.Sealed).marks) // 8, position)
        for position, seal in seals.items()
    }
    edit.load(position for span in events.values() for position in (*span, span.stop))
    reduced = []
    for position, span in events.items():
        # An event that is missing and was never listed keeps its commit as it is, for `verify`.
        if span and all(one in edit.by_last for one in span):
            seal = seals[position]
            digests = [edit.by_last.pop(one).digest for one in span]
            epoch = seal.body_as(chain.Sealed).epoch
            commit = chain.commit_hash(log_id, epoch, seal.version, position, seal.at, digests)
            edit.by_last[position] = Remnant(span.start, position, commit)
            reduced.append(position)
    connection.execute(EVENTS.delete().where(bulk.is_among(connection, _POSITION, reduced)))


def _bare_seals(connection: Connection, deleted: Sequence[int]) -> list[Event]:
    """The seals that follow the deleted positions, and that have no event left before them."""
    statement = f"""
        SELECT notification_id, originator_id, originator_version, topic, state FROM events AS seal
        WHERE notification_id IN (
            SELECT (
                SELECT min(notification_id) FROM events
                WHERE notification_id > CAST(value AS BIGINT)
            ) FROM {bulk.each_in_parameter(connection, "ends")}
        )
        AND topic = :sealed
        AND :sealed = coalesce((
            SELECT topic FROM events WHERE notification_id < seal.notification_id
            ORDER BY notification_id DESC LIMIT 1
        ), :sealed)"""
    ends = as_json([last for _, last in Positions.of(deleted).ranges])
    rows = connection.execute(text(statement), {"ends": ends, "sealed": chain.Sealed.event_name})
    return [chain.decode(*row) for row in rows]
