"""What a projection is: some tables, and how each event changes their rows."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from itertools import groupby
from typing import Any, ClassVar

import orjson
from sqlalchemy import BigInteger, Column, Connection, Index, Integer, MetaData, Table, Text

from tasktrail.domain.log import forgetting
from tasktrail.domain.log.events import Event
from tasktrail.domain.log.reader import Log
from tasktrail.domain.log.restrictions import Restriction
from tasktrail.domain.wire.canonical import fingerprint
from tasktrail.domain.wire.paging import batched
from tasktrail.projections.engine import bulk
from tasktrail.projections.engine.hiding import HiddenPositions

Row = dict[str, Any]

# SQLite keys a table by its row id only if the key is spelled INTEGER.
Int64 = BigInteger().with_variant(Integer(), "sqlite")
# Compared as bytes, which is faster than by locale and does not change with the C library.
Key = Text().with_variant(Text(collation="C"), "postgresql")
TABLE_PREFIX = "projected_"
_FORGOTTEN_AT_ONCE = 20_000


def as_json(value: Any) -> str:
    """Values and free text are stored as JSON text, which keeps key order and U+0000."""
    return orjson.dumps(value).decode()


def restriction_text(restriction: Restriction | None) -> str | None:
    """Encode a `restriction` column. Spaces surround each reader, so that SQL can find one."""
    return as_json([f" {' '.join(readers)} " for readers in restriction]) if restriction else None


def restriction_in(text: str | None) -> Restriction | None:
    return tuple(tuple(readers.split()) for readers in orjson.loads(text)) if text else None


_DELETED_AT_ONCE = 500


def tag_ids(tags: Mapping[str, str]) -> list[str]:
    return [_tag_id(name, value) for name, value in tags.items()]


@lru_cache(maxsize=4096)
def _tag_id(name: str, value: str) -> str:
    return fingerprint([name, value])


class RowChanges:
    """Collects the changes of one batch, so that a row that changes often is written once."""

    def __init__(self) -> None:
        self._inserts: dict[Table, dict[Any, Row]] = defaultdict(dict)
        self._updates: dict[Table, dict[Any, Row]] = defaultdict(dict)
        self._deletes: dict[Table, list[Any]] = defaultdict(list)

    def insert(self, table: Table, key: Any, row: Row) -> None:
        """`row` has every column, in the table's order."""
        self._inserts[table][key] = row

    def insert_partial(self, table: Table, key: Any, /, **values: Any) -> None:
        """Insert a row with `key` in its first column, these values, and null elsewhere."""
        names = table.columns.keys()
        self.insert(table, key, dict.fromkeys(names) | {names[0]: key} | values)

    def insert_tags(self, table: Table, event: Event) -> None:
        """Add the event's tags to a table that `Projection.tag_table` has made."""
        for tag in tag_ids(event.tags):
            self.insert(table, (tag, event.position), {"tag": tag, "position": event.position})

    def update(self, table: Table, key: Any, changes: Row) -> None:
        """`key` is the value of the table's one primary key column."""
        row = self._inserts[table].get(key)
        if row is None:
            row = self._updates[table].setdefault(key, {})
        row.update(changes)

    def delete(self, table: Table, key: Any) -> None:
        """Delete a row by its primary key, which must never be used again."""
        if self._inserts[table].pop(key, None) is None:
            self._deletes[table].append(key)

    def write(self, connection: Connection) -> None:
        for table, rows in self._inserts.items():
            if rows:
                bulk.insert(connection, table, [tuple(row.values()) for row in rows.values()])
        for table, rows in self._updates.items():
            [key_column] = table.primary_key
            by_columns: dict[frozenset[str], list[Row]] = defaultdict(list)
            for key, changes in rows.items():
                by_columns[frozenset(changes)].append({str(key_column.name): key, **changes})
            for group in by_columns.values():
                bulk.update(connection, table, group)
        for table, keys in self._deletes.items():
            [key_column] = table.primary_key
            for chunk in batched(keys, _DELETED_AT_ONCE):
                connection.execute(table.delete().where(key_column.in_(chunk)))


class StartAgain(Exception):
    """A projection cannot take a forgotten event out of its rows, and so has to be built anew."""


class Projection(ABC):
    """One generation of a projection's tables. It keeps no state: `apply` sees only the event."""

    name: ClassVar[str]
    version: ClassVar[int]
    """Raise it when the tables or their meaning change, and the projection rebuilds by itself."""
    follows: ClassVar[frozenset[str] | None] = None
    """The kinds of stream whose events it is given, such as `job`. None means all.

    `verify` gives it every event, and so finds a kind that is missing here.
    """
    keeps: ClassVar[frozenset[str]] = frozenset()
    """The types of event that retention must leave in the log, for this projection's totals."""
    sees_kept: ClassVar[bool] = False
    """Whether it is given the events that retention has kept of forgotten streams."""
    hides: ClassVar[bool] = False
    """Whether it hides forgotten rows at first, and deletes them when the log deletes its own.

    Set it if it has many rows. No later event may then use the key of a forgotten row.
    """

    def __init__(self, generation: str, *, temporary: bool = False, views: bool = False) -> None:
        """With `views`, its tables stand for the views that leave out hidden rows."""
        self.metadata = MetaData()
        self._generation = generation
        self._prefixes = ["TEMPORARY"] if temporary else []
        self._is_views = views
        self.tables: dict[str, Table] = {}
        self._made_at: list[Column[Any]] = []
        self.hidden = None
        if self.hides:
            name = self._full_name(f"hidden_{self.name}")
            self.hidden = HiddenPositions(name, self.metadata, self._prefixes)
        self.define()

    def _full_name(self, name: str) -> str:
        return f"{TABLE_PREFIX}{name}_{self._generation}"

    def table(
        self,
        name: str,
        *columns: Column[Any],
        indexes: Sequence[Sequence[str]] = (),
        ranges: Sequence[str] = (),
        made_at: str | None = "position",
    ) -> Table:
        """Define one of the projection's tables.

        `ranges` names columns whose values rise with the log. PostgreSQL has a cheaper index for
        those.

        `made_at` is the column with the position of the event that has inserted the row. When that
        event is forgotten, the row is deleted. It needs an index.
        """
        view_name = self._full_name(f"visible_{name}")
        full_name = view_name if self._is_views else self._full_name(name)
        table = self.tables[name] = Table(
            full_name, self.metadata, *columns, prefixes=self._prefixes
        )
        if made_at:
            self._made_at.append(table.c[made_at])
        if self._prefixes or self._is_views:
            return table
        if self.hidden and made_at:
            self.hidden.add_view(view_name, table.c[made_at])
        for number, names in enumerate(indexes):
            Index(f"{full_name}_{number}", *(table.c[column] for column in names))
        for column in ranges:
            Index(
                f"{full_name}_{column}",
                table.c[column],
                postgresql_using="brin",
                postgresql_with={"autosummarize": "on"},
            )
        return table

    def tag_table(self, name: str) -> Table:
        """Define an index from tags to positions, which `with_tags` can search."""
        return self.table(
            name,
            Column("tag", Key, primary_key=True),
            Column("position", Int64, primary_key=True),
            indexes=[["position"]],
        )

    @abstractmethod
    def define(self) -> None:
        """Make the tables, with `self.table`."""

    def apply(self, rows: RowChanges, event: Event) -> None:
        """Say how one event changes the rows. To read rows as well, override `project` instead."""
        raise NotImplementedError

    def changes(self, events: Sequence[Event], log: Log) -> list[Callable[[Connection], None]]:
        """The functions that write a batch, in order. What a listing forgets goes at its place."""
        writes: list[Callable[[Connection], None]] = []
        for is_forgetting, group in groupby(events, lambda one: one.stream == forgetting.STREAM):
            run = [event for event in group if self.sees_kept or not event.kept]
            if is_forgetting:
                writes += self._forgetting(run, log)
            if run:
                writes.append(self.prepare(run))
        return writes

    def _forgetting(self, events: Sequence[Event], log: Log) -> list[Callable[[Connection], None]]:
        """Readers wait for these, so the listings of an erasure share their statements."""
        listings = {
            event.version: body.listed(with_kept=not self.sees_kept)
            for event in events
            if isinstance(body := event.body, forgetting.Listing)
        }
        purged = [one.body.listing for one in events if isinstance(one.body, forgetting.Purged)]

        def write(connection: Connection) -> None:
            if self.hidden is None:
                gone = [position for positions in listings.values() for position in positions]
            else:
                if listings:
                    self.hidden.add(connection, listings)
                gone = self.hidden.take(connection, purged) if purged else []
            for some in batched(sorted(gone), _FORGOTTEN_AT_ONCE):
                self.forget(connection, some, log)

        return [write]

    def forget(self, connection: Connection, positions: list[int], log: Log) -> None:
        for column in self._made_at:
            assert column.table is not None
            connection.execute(
                column.table.delete().where(bulk.is_among(connection, column, positions))
            )

    def prepare(self, events: Sequence[Event]) -> Callable[[Connection], None]:
        """Return a function that writes the batch. Override it to do slow work beforehand."""
        return lambda connection: self.project(connection, events)

    def project(self, connection: Connection, events: Sequence[Event]) -> None:
        rows = RowChanges()
        for event in events:
            self.apply(rows, event)
        rows.write(connection)
