"""What a query's handler works with: the caller, the log and the live projections."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

from sqlalchemy import ColumnElement, Connection, FromClause, Select, Table, exists
from sqlalchemy import Row as StoredRow

from tasktrail.domain.access.callers import Caller
from tasktrail.domain.jobs.job import unforgotten_id
from tasktrail.domain.log.events import Event
from tasktrail.domain.log.reader import Log
from tasktrail.domain.wire.paging import chunk_sizes
from tasktrail.projections.engine import conditions
from tasktrail.projections.engine.memory import Memory, NotInMemory
from tasktrail.projections.engine.projection import Projection, restriction_in, tag_ids

P = TypeVar("P", bound=Projection)
M = TypeVar("M", bound=Memory)
_CHUNK_ROWS = 256
FIRST_ROWS = 32
"""A short page takes one statement. Rows can be large, so a longer one is read as it fills."""


@dataclass
class QueryContext:
    caller: Caller
    log: Log
    log_id: str
    position: int
    now: int
    workers: Callable[[str], Mapping[str, int]] | None = None
    """How many workers offer each version of a handler. Only a running server knows."""
    transaction: Connection | None = None
    """`run_lookup` sets this and `opened`, if the query reads any projection."""
    opened: dict[type[Projection], Projection] = field(default_factory=dict)
    rest: Callable[[], None] = lambda: None
    """Long work calls this between its pieces, so that it can be made to give way."""
    memories: Mapping[type[Memory], Memory] = field(default_factory=dict)
    """Only a running server has them."""
    is_in_memory: bool = False
    """If set, `log` and `projection` raise `NotInMemory`."""

    @property
    def connection(self) -> Connection:
        if self.is_in_memory:
            raise NotInMemory
        assert self.transaction, "this query names no projection that it reads"
        return self.transaction

    def projection(self, kind: type[P]) -> P:
        if self.is_in_memory:
            raise NotInMemory
        found = self.opened[kind]
        assert isinstance(found, kind)
        return found

    def memory(self, kind: type[M]) -> M | None:
        found = self.memories.get(kind)
        return found if isinstance(found, kind) else None

    def event(self, stream: str, version: int = 1) -> Event:
        """Read an event that is known to exist. This does not check that the caller may see it."""
        return self.log.recall([(stream, version)])[stream, version]

    def find_event(self, stream: str, version: int = 1) -> Event | None:
        """As `event`, for one that may not exist."""
        return self.log.recall([(stream, version)]).get((stream, version))

    def id_for_key(self, first_id: str, stream_of: Callable[[str], str]) -> str:
        """The id that the key of a tree or a task stands for now."""
        return unforgotten_id(first_id, lambda one: self.log.forgotten([stream_of(one)]))

    def may_read(self, owner: str, restriction: str | None) -> bool:
        return self.caller.may_read(owner, restriction_in(restriction))

    def visible(self, table: FromClause) -> ColumnElement[bool]:
        """The condition for lists: the caller or its team owns the row, and may read it."""
        return conditions.visible(table, self.caller, self.connection.dialect.name)

    def readable(self, table: FromClause) -> ColumnElement[bool]:
        """The condition for a row asked for by id. It also admits outsiders on an `acl`."""
        return conditions.readable(table, self.caller, self.connection.dialect.name)

    def scan(
        self,
        query: Select[Any],
        order: ColumnElement[Any],
        after: Any,
        *,
        backwards: bool = False,
        chunk: int = _CHUNK_ROWS,
    ) -> Iterator[StoredRow[Any]]:
        """Yield the rows past `after`, in chunks. `order` must be a unique, selected column."""
        query = query.order_by(order.desc() if backwards else order)
        for size in chunk_sizes(chunk, FIRST_ROWS):
            limited = query.limit(size)
            if after is not None:
                limited = limited.where(order < after if backwards else order > after)
            rows = self.connection.execute(limited).all()
            yield from rows
            if len(rows) < size:
                return
            after = rows[-1]._mapping[order]


def without_index(column: ColumnElement[str]) -> ColumnElement[str]:
    """The column's text, in a form that keeps the planner from choosing an index on it."""
    return column + ""


def with_tags(wanted: Select[Any], index: Table, tags: Mapping[str, str] | None) -> Select[Any]:
    """Keep the rows that have all these tags.

    Scan the result by its own `position` column. That column comes from the tag index, so the few
    rows of a rare tag are found quickly.
    """
    if not tags:
        return wanted
    first, *rest = tag_ids(tags)
    leading = index.alias()
    position = wanted.selected_columns.position
    for tag in rest:
        wanted = wanted.where(exists().where(index.c.tag == tag, index.c.position == position))
    # Adding 0 keeps the planner from starting at the other table and sorting all that it finds.
    wanted = wanted.where(leading.c.tag == first, position == leading.c.position + 0)
    others = [column for column in wanted.selected_columns if column is not position]
    return wanted.with_only_columns(*others, leading.c.position)


AlsoReads = Callable[[Any], Sequence[type[Projection]]]
