"""Generations of projection tables, and their checkpoints.

A generation is one copy of a projection's tables, whose names end in its id. Queries read the
`live` generation, while a rebuild fills a `building` one beside it. One table lists the
generations, with the position in the log that each has reached. A position moves by
compare-and-set, in the same transaction as the rows, so no event is ever applied twice.
"""

import secrets
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from functools import lru_cache
from itertools import compress
from typing import Any, Literal, Protocol

from sqlalchemy import (
    Column,
    Connection,
    MetaData,
    Table,
    Text,
    UniqueConstraint,
    bindparam,
    inspect,
    select,
)
from sqlalchemy import Row as StoredRow
from sqlalchemy.schema import DropTable, DropView

from tasktrail.domain.log import forgetting
from tasktrail.domain.log.chain import GENESIS, Sealed
from tasktrail.domain.log.events import Event
from tasktrail.domain.log.reader import Log, has_seal
from tasktrail.domain.wire.errors import TasktrailError
from tasktrail.projections.engine.projection import TABLE_PREFIX, Int64, Projection

State = Literal["live", "building"]
Progress = Callable[[int, int], None]
"""A callback that gets the amount done and the total."""

GENERATIONS = Table(
    "projection_generations",
    MetaData(),
    Column("generation", Text, primary_key=True),
    Column("name", Text, nullable=False),
    Column("state", Text, nullable=False),
    Column("version", Int64, nullable=False),
    Column("position", Int64, nullable=False),
    Column("seal_hash", Text, nullable=False),
    Column("error", Text),
    UniqueConstraint("name", "state"),
)
KEPT_TYPES = Table(
    "projection_kept_types",
    MetaData(),
    Column("name", Text, primary_key=True),
    Column("type", Text, primary_key=True),
)
_MOVE = (
    GENERATIONS.update()
    .where(GENERATIONS.c.generation.in_(bindparam("ids", expanding=True)))
    .where(GENERATIONS.c.position == bindparam("start"))
    .values(error=None)
)


class Transactions(Protocol):
    """The database that holds the projections."""

    @property
    def has_own_process(self) -> bool: ...

    def reading(self) -> AbstractContextManager[Connection]:
        """Open a transaction on one snapshot. It may write temporary tables, and is rolled back."""

    def writing(self) -> AbstractContextManager[Connection]: ...

    def altering(self) -> AbstractContextManager[Connection]:
        """As `writing`, but for one process at a time. Use it to create and drop tables."""

    def write_back(self) -> None:
        """Do the disk work that earlier commits have put off. It holds up no other transaction."""


@lru_cache(maxsize=64)
def tables_of(kind: type[Projection], generation: str, *, views: bool = False) -> Projection:
    return kind(generation, views=views)


@dataclass
class Generation:
    kind: type[Projection]
    id: str
    position: int

    @property
    def projection(self) -> Projection:
        return tables_of(self.kind, self.id)


def newer_version(kind: type[Projection]) -> TasktrailError:
    message = f"a newer Tasktrail has rebuilt the {kind.name} projection; upgrade this one"
    return TasktrailError("unavailable", message, reason="newer_projection")


def _has_newer(kind: type[Projection], rows: Iterable[StoredRow[Any]]) -> bool:
    return any(row.version > kind.version for row in rows)


def _followed_events(
    events: Sequence[Event], kinds: Sequence[type[Projection]]
) -> list[Sequence[Event]]:
    """Return, for each projection, the events that it follows."""
    stream_kinds = [event.stream.partition("/")[0] for event in events]
    present = set(stream_kinds)

    def of_kinds(followed: frozenset[str] | None) -> Sequence[Event]:
        if followed is None:
            return events
        if forgetting.STREAM in present:
            followed |= {forgetting.STREAM}
        if followed.isdisjoint(present):
            return ()
        return list(compress(events, map(followed.__contains__, stream_kinds)))

    return [of_kinds(kind.follows) for kind in kinds]


class Generations:
    def __init__(self, transactions: Transactions, log: Log) -> None:
        self.transactions = transactions
        self.log = log

    def rows(self, connection: Connection) -> Sequence[StoredRow[Any]]:
        if not inspect(connection).has_table(GENERATIONS.name):
            return []
        return connection.execute(GENERATIONS.select()).all()

    def find_usable(
        self, kinds: Sequence[type[Projection]], state: State
    ) -> dict[type[Projection], Generation]:
        """Return the generations that can be used as they are. Unlike `open`, it takes no lock."""
        with self.transactions.reading() as connection:
            rows = self.rows(connection)
            tables = inspect(connection).get_table_names()
        found = {}
        for kind in kinds:
            own = {row.state: row for row in rows if row.name == kind.name}
            row = own.get(state)
            if row and not _has_newer(kind, own.values()) and self._is_usable(kind, row, tables):
                found[kind] = Generation(kind, row.generation, row.position)
        return found

    def open(self, kind: type[Projection], state: State = "live") -> Generation:
        """Return the generation in this state. If it is missing or unusable, make an empty one."""
        with self._altering() as connection:
            rows = {row.state: row for row in self.rows(connection) if row.name == kind.name}
            if _has_newer(kind, rows.values()):
                raise newer_version(kind)
            row = rows.get(state)
            if row and self._is_usable(kind, row, inspect(connection).get_table_names()):
                return Generation(kind, row.generation, row.position)
            if row:
                connection.execute(GENERATIONS.delete().filter_by(generation=row.generation))
            generation = Generation(kind, secrets.token_hex(4), 0)
            generation.projection.metadata.create_all(connection, checkfirst=False)
            fresh = {"generation": generation.id, "name": kind.name, "version": kind.version}
            start = {"state": state, "position": 0, "seal_hash": GENESIS}
            connection.execute(GENERATIONS.insert().values(fresh | start))
            self._note_kept(connection, kind)
        self._drop_orphans()
        return generation

    def _note_kept(self, connection: Connection, kind: type[Projection]) -> None:
        KEPT_TYPES.create(connection, checkfirst=True)
        connection.execute(KEPT_TYPES.delete().filter_by(name=kind.name))
        for event_type in kind.keeps:
            connection.execute(KEPT_TYPES.insert().values(name=kind.name, type=event_type))

    def kept_types(self, kinds: Sequence[type[Projection]]) -> frozenset[str]:
        """What retention must keep for these projections, and for any that are not loaded now."""
        others = KEPT_TYPES.c.name.not_in([kind.name for kind in kinds])
        with self.transactions.reading() as connection:
            stored = connection.scalars(select(KEPT_TYPES.c.type).where(others)).all()
        return frozenset(stored).union(*(kind.keeps for kind in kinds))

    def discard(self, generation_ids: Collection[str]) -> None:
        """Drop these generations. Whoever needs one makes it anew."""
        with self._altering() as connection:
            connection.execute(
                GENERATIONS.delete().where(GENERATIONS.c.generation.in_(generation_ids))
            )
        self._drop_orphans()

    def drop_orphans_now(self) -> None:
        """Drop the tables of replaced generations, or raise if a reader delays that."""
        with self._altering() as connection:
            if connection.dialect.name == "postgresql":
                connection.exec_driver_sql("SET LOCAL lock_timeout = '2s'")
            known = {row.generation for row in self.rows(connection)}
            found = inspect(connection)
            for drop, names in (
                (DropView, found.get_view_names()),
                (DropTable, found.get_table_names()),
            ):
                for name in names:
                    if name.startswith(TABLE_PREFIX) and name.rpartition("_")[2] not in known:
                        connection.execute(drop(Table(name, MetaData())))

    def _is_usable(self, kind: type[Projection], row: StoredRow[Any], existing: list[str]) -> bool:
        """Whether the generation has this version and all its tables, and is of this log."""
        tables = tables_of(kind, row.generation).metadata.tables
        if row.version != kind.version or not set(tables) <= set(existing):
            return False
        return row.position == 0 or has_seal(self.log, row.position, row.seal_hash)

    def advance(self, generations: Sequence[Generation], events: Sequence[Event]) -> bool:
        """Apply whole commits, in one transaction, to generations that are at the same position.

        Returns False and changes nothing if another projector has moved or replaced any of them.
        """
        seal = events[-1]
        move = {
            "ids": [generation.id for generation in generations],
            "start": generations[0].position,
            "position": seal.position,
            "seal_hash": seal.body_as(Sealed).hash,
        }
        followed_events = _followed_events(events, [generation.kind for generation in generations])
        writes = [
            write
            for generation, selected in zip(generations, followed_events, strict=True)
            if selected
            for write in generation.projection.changes(selected, self.log)
        ]
        with self.transactions.writing() as connection:
            if connection.execute(_MOVE, move).rowcount != len(generations):
                connection.rollback()
                return False
            for write in writes:
                write(connection)
        for generation in generations:
            generation.position = seal.position
        return True

    def report_error(self, kind: type[Projection], error: str) -> None:
        report = GENERATIONS.update().filter_by(name=kind.name, state="live", version=kind.version)
        with self.transactions.writing() as connection:
            connection.execute(report.values(error=error))

    def promote(self, generation: Generation) -> None:
        """Make a building generation the live one, unless another rebuild just has."""
        with self._altering() as connection:
            building = {row.generation for row in self.rows(connection) if row.state == "building"}
            if generation.id in building:
                connection.execute(
                    GENERATIONS.delete().filter_by(name=generation.kind.name, state="live")
                )
                pointer = GENERATIONS.update().filter_by(generation=generation.id)
                connection.execute(pointer.values(state="live"))
        self._drop_orphans()

    @contextmanager
    def _altering(self) -> Iterator[Connection]:
        with self.transactions.altering() as connection:
            GENERATIONS.create(connection, checkfirst=True)
            yield connection

    def _drop_orphans(self) -> None:
        """If a reader delays that, leave it for later."""
        with suppress(TasktrailError):
            self.drop_orphans_now()
