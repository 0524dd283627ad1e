"""Running a query against the live projections."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

from sqlalchemy import (
    ColumnElement,
    Connection,
    FromClause,
    Select,
    Table,
    Text,
    and_,
    case,
    exists,
    or_,
    true,
    type_coerce,
)
from sqlalchemy import Row as StoredRow

from tasktrail.domain.access.callers import Caller
from tasktrail.domain.access.endpoints import Endpoint
from tasktrail.domain.log.events import Body
from tasktrail.domain.log.reader import Log
from tasktrail.domain.wire.errors import TasktrailError
from tasktrail.domain.wire.paging import chunk_sizes
from tasktrail.projections.engine import bulk
from tasktrail.projections.engine.generations import (
    GENERATIONS,
    Generations,
    newer_version,
    tables_of,
)
from tasktrail.projections.engine.projection import Projection, restriction_in, tag_ids

P = TypeVar("P", bound=Projection)
_CHUNK_ROWS = 256
_POINTERS = (
    f"SELECT name, generation, version, position FROM {GENERATIONS.name} WHERE state = :state"
)


class _Pointer(NamedTuple):
    name: str
    generation: str
    version: int
    position: int


def lagging(lags: dict[str, int]) -> TasktrailError:
    behind = ", ".join(
        f"the {name} projection is {lag} events behind" for name, lag in lags.items()
    )
    message = f'{behind}; try again, or send "stale": true to read what is there'
    return TasktrailError("unavailable", message, reason="projection_lag")


@dataclass
class Reading:
    caller: Caller
    log: Log
    log_id: str
    position: int
    now: int
    workers: Callable[[str], Mapping[str, int]] | None = None
    """How many workers offer each version of a handler. Only a running server knows."""
    _connection: Connection | None = None
    _projections: dict[type[Projection], Projection] = field(default_factory=dict)

    @property
    def connection(self) -> Connection:
        assert self._connection, "this query names no projection that it reads"
        return self._connection

    def projection(self, kind: type[P]) -> P:
        found = self._projections[kind]
        assert isinstance(found, kind)
        return found

    def may_read(self, owner: str, restriction: str | None) -> bool:
        return self.caller.may_read(owner, restriction_in(restriction))

    def visible(self, table: FromClause) -> ColumnElement[bool]:
        """For lists: the rows of the caller and its teams that no restriction hides from it."""
        if self.caller.has("auditor"):
            return true()
        is_owned = table.c.owner.in_(sorted(self.caller.parties))
        if (restriction := table.c.get("restriction")) is None:
            return is_owned
        return and_(is_owned, or_(restriction.is_(None), self._passes(restriction)))

    def readable(self, table: FromClause) -> ColumnElement[bool]:
        """For rows that are asked for by id: also another owner's that list the caller."""
        if self.caller.has("auditor"):
            return true()
        is_owned, restriction = table.c.owner.in_(sorted(self.caller.parties)), table.c.restriction
        return case((restriction.is_(None), is_owned), else_=self._passes(restriction))

    def _passes(self, restriction: ColumnElement[str]) -> ColumnElement[bool]:
        """`Caller.may_read`, in SQL."""
        lists = bulk.each(self.connection, restriction)

        def has(name: str) -> ColumnElement[bool]:
            return type_coerce(lists.c.value, Text).contains(f" {name} ", autoescape=True)

        is_listed = map(has, sorted(self.caller.reader_names))
        is_implied = (and_(*map(has, readers)) for readers in self.caller.restriction or ())
        shuts_out = exists().select_from(lists).where(~or_(*is_listed, *is_implied))
        return ~shuts_out.correlate_except(lists)

    def scan(
        self, query: Select[Any], order: ColumnElement[Any], after: Any, *, backwards: bool = False
    ) -> Iterator[StoredRow[Any]]:
        """The rows past `after`, fetched as they are needed. `order` is unique and selected."""
        query = query.order_by(order.desc() if backwards else order)
        for size in chunk_sizes(_CHUNK_ROWS):
            chunk = query.limit(size)
            if after is not None:
                chunk = chunk.where(order < after if backwards else order > after)
            rows = self.connection.execute(chunk).all()
            yield from rows
            if len(rows) < size:
                return
            after = rows[-1]._mapping[order]


def with_tags(wanted: Select[Any], index: Table, tags: Mapping[str, str] | None) -> Select[Any]:
    """Scan the result by its own `position`: that is a tag's, so a rare tag finds its rows fast."""
    if not tags:
        return wanted
    (first, *rest), leading = tag_ids(tags), index.alias()
    position = wanted.selected_columns.position
    for tag in rest:
        wanted = wanted.where(exists().where(index.c.tag == tag, index.c.position == position))
    # The sum keeps the planner from starting at the other table and sorting all that it finds.
    wanted = wanted.where(leading.c.tag == first, position == leading.c.position + 0)
    others = [one for one in wanted.selected_columns if one is not position]
    return wanted.with_only_columns(*others, leading.c.position)


class LongPoll(NamedTuple):
    """How a query waits: it is asked again after each of these `events` in its `stream`."""

    stream: Callable[[Any], str]
    events: tuple[type[Body], ...]
    is_met: Callable[[dict[str, Any]], bool]


AlsoReads = Callable[[Any], Sequence[type[Projection]]]


@dataclass(frozen=True)
class Lookup(Endpoint):
    """A query that is answered from the projections or the log."""

    handler: Callable[[Reading, Any], dict[str, Any]]
    reads: Sequence[type[Projection]] = ()
    """The query waits until these have seen every command that was acknowledged before it."""
    also_reads: AlsoReads | None = None
    """Gives further projections, which only some messages need."""
    long_poll: LongPoll | None = None
    """If set, the message has a `timeout_s`."""

    def projections(self, query: Any) -> tuple[type[Projection], ...]:
        return (*self.reads, *(self.also_reads(query) if self.also_reads else ()))


def run(
    generations: Generations, lookup: Lookup, message: Any, reading: Reading
) -> tuple[dict[str, Any], int]:
    """The answer and its position: `reading.position` or later, unless the query is stale."""
    if lookup.who.role:
        reading.caller.require(lookup.who.role, lookup.name)
    if not (kinds := lookup.projections(message)):
        return lookup.handler(reading, message), reading.position
    with generations.transactions.reading() as connection:
        live = {row[0]: _Pointer(*row) for row in bulk.fetch(connection, _POINTERS, state="live")}
        for kind in kinds:
            row = live.get(kind.name)
            if row and row.version > kind.version:
                raise newer_version(kind)
            if row is None or row.version < kind.version:
                raise lagging({kind.name: reading.position})
            if row.position < reading.position and not message.stale:
                raise lagging({kind.name: reading.position - row.position})
            reading._projections[kind] = tables_of(kind, row.generation)
        reading.position = min(live[kind.name].position for kind in kinds)
        reading._connection = connection
        return lookup.handler(reading, message), reading.position
