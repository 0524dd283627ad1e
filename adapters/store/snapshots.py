"""The writer's snapshots and checkpoint. If they are lost, the next start is only slower.

The eventsourcing library's snapshot store cannot serve here: `docs/eventsourcing.md` says why.
"""

import logging
from collections.abc import Collection, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from threading import Event

from pydantic import TypeAdapter, ValidationError
from sqlalchemy import Connection, select

from tasktrail.adapters.store.tables import CHECKPOINT, SNAPSHOTS
from tasktrail.adapters.store.transactions import EngineTransactions
from tasktrail.commands.engine.storage import Checkpoint, Snapshot
from tasktrail.domain.wire.errors import TasktrailError
from tasktrail.domain.wire.paging import chunks
from tasktrail.projections.engine import bulk

logger = logging.getLogger(__name__)
_LONGEST_WAIT_S = 5
_STREAMS_AT_ONCE = 500
_CHECKPOINT = TypeAdapter(Checkpoint)


class StoredSnapshots:
    """The writer's `Snapshots`, kept in the log's database and saved by a thread of their own."""

    def __init__(self, transactions: EngineTransactions, between_appends: Event) -> None:
        self._transactions = transactions
        self._between_appends = between_appends
        self._saver = ThreadPoolExecutor(1, "tasktrail-snapshots")
        self._unsaved: dict[str, Snapshot | None] = {}
        self._failed: tuple[int, Checkpoint] | None = None

    def take_over(self, epoch: int) -> Checkpoint | None:
        with self._transactions.writing() as connection:
            if connection.execute(CHECKPOINT.update().values(epoch=epoch)).rowcount == 0:
                connection.execute(CHECKPOINT.insert().values(epoch=epoch))
            stored = connection.scalar(select(CHECKPOINT.c.checkpoint))
        try:
            return _CHECKPOINT.validate_json(stored or b"")
        except ValidationError:
            return None

    def position(self) -> int:
        """The position that the stored snapshots are up to date with."""
        with self._transactions.reading() as connection:
            stored = connection.scalar(select(CHECKPOINT.c.checkpoint))
        return _CHECKPOINT.validate_json(stored).position if stored else 0

    def live(self) -> Iterator[Snapshot]:
        with self._transactions.reading() as connection:
            streamed = connection.execution_options(yield_per=1000)
            for row in streamed.execute(SNAPSHOTS.select().filter_by(live=True)):
                yield Snapshot(*row)

    def get(self, streams: Collection[str]) -> Sequence[Snapshot]:
        try:
            with self._transactions.reading() as connection:
                return [
                    Snapshot(*row)
                    for chunk in chunks(streams, _STREAMS_AT_ONCE)
                    for row in connection.execute(
                        SNAPSHOTS.select().where(SNAPSHOTS.c.stream.in_(chunk))
                    )
                ]
        except TasktrailError:
            return []  # The caller then reads the streams from their events.

    def clear(self) -> None:
        with self._transactions.writing() as connection:
            connection.execute(CHECKPOINT.update().values(checkpoint=None))
            connection.execute(SNAPSHOTS.delete())

    def save(
        self, epoch: int, checkpoint: Checkpoint, changed: Mapping[str, Snapshot | None]
    ) -> None:
        self._saver.submit(self._save, epoch, checkpoint, changed)

    def flush(self) -> None:
        self._saver.submit(lambda: None).result()
        if self._failed:
            self._save(*self._failed, {})
        if self._failed:
            raise TasktrailError("unavailable", "the writer's snapshots cannot be saved")

    def _save(
        self, epoch: int, checkpoint: Checkpoint, changed: Mapping[str, Snapshot | None]
    ) -> None:
        if not self._transactions.has_own_process:
            # SQLite has one lock for writing, and no queue for it. A run of saves would starve a
            # commit, which only tries again now and then.
            self._between_appends.wait(_LONGEST_WAIT_S)
        self._unsaved |= changed
        encoded = _CHECKPOINT.dump_json(checkpoint)
        move = CHECKPOINT.update().filter_by(epoch=epoch).values(checkpoint=encoded)
        try:
            with self._transactions.writing() as connection:
                # No row matches once a later writer has taken over, and then nothing is saved.
                if connection.execute(move).rowcount:
                    self._write(connection)
        except Exception as error:
            if self._failed is None:
                logger.warning("the writer's checkpoint waits for the next try: %s", error)
            self._failed = epoch, checkpoint
        else:
            self._unsaved, self._failed = {}, None

    def _write(self, connection: Connection) -> None:
        replaced = bulk.is_among(connection, SNAPSHOTS.c.stream, self._unsaved)
        connection.execute(SNAPSHOTS.delete().where(replaced))
        if rows := [tuple(snapshot) for snapshot in self._unsaved.values() if snapshot]:
            bulk.insert(connection, SNAPSHOTS, rows)

    def close(self) -> None:
        self._saver.shutdown()
