"""The record of a declared query, and running it against the live projections."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from tasktrail.domain.access.endpoints import Endpoint
from tasktrail.domain.log.events import Body
from tasktrail.domain.log.forgetting import Missing
from tasktrail.domain.wire.errors import TasktrailError
from tasktrail.projections.engine import bulk
from tasktrail.projections.engine.generations import (
    GENERATIONS,
    Generations,
    newer_version,
    tables_of,
)
from tasktrail.projections.engine.projection import Projection
from tasktrail.projections.engine.query_context import AlsoReads, QueryContext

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


class LongPoll(NamedTuple):
    """How a query waits: it is run again after each of `events` in `stream`, until `is_met`."""

    stream: Callable[[Any], str]
    events: tuple[type[Body], ...]
    is_met: Callable[[dict[str, Any]], bool]


@dataclass(frozen=True)
class Lookup(Endpoint):
    """A query that is answered from the projections or the log."""

    handler: Callable[[QueryContext, Any], dict[str, Any]]
    reads: Sequence[type[Projection]] = ()
    """The query waits until these have seen every command that was acknowledged before it."""
    also_reads: AlsoReads | None = None
    """Gives further projections, which only some messages need."""
    long_poll: LongPoll | None = None
    """If set, the message has a `timeout_s`."""
    tries_memory: bool = False
    """Whether a server first runs it on its `memories` alone. `who` must then need no role."""
    sees_hidden: bool = False
    """Whether it also reads the rows of forgotten events that are still stored."""

    def projections(self, query: Any) -> tuple[type[Projection], ...]:
        return (*self.reads, *(self.also_reads(query) if self.also_reads else ()))


def run_lookup(
    generations: Generations, lookup: Lookup, message: Any, context: QueryContext
) -> tuple[dict[str, Any], int]:
    """Run a query, and return its answer with the position that the answer reflects.

    Unless the query is `stale`, it is refused if a projection is behind `context.position`.
    """
    try:
        return _run(generations, lookup, message, context)
    except Missing as missing:
        raise missing.explained(context.log.forgotten(missing.streams)) from None


def _run(
    generations: Generations, lookup: Lookup, message: Any, context: QueryContext
) -> tuple[dict[str, Any], int]:
    if lookup.who.role:
        context.caller.require(lookup.who.role, lookup.name)
    if not (kinds := lookup.projections(message)):
        return lookup.handler(context, message), context.position
    with generations.transactions.reading() as connection:
        live = {row[0]: _Pointer(*row) for row in bulk.fetch(connection, _POINTERS, state="live")}
        for kind in kinds:
            row = live.get(kind.name)
            if row and row.version > kind.version:
                raise newer_version(kind)
            if row is None or row.version < kind.version:
                raise lagging({kind.name: context.position})
            if row.position < context.position and not message.stale:
                raise lagging({kind.name: context.position - row.position})
            tables = tables_of(kind, row.generation)
            may_hide = context.log.has_forgotten and not lookup.sees_hidden
            if may_hide and tables.hidden and tables.hidden.has_any(connection):
                tables = tables_of(kind, row.generation, views=True)
            context.opened[kind] = tables
        context.position = min(live[kind.name].position for kind in kinds)
        context.transaction = connection
        return lookup.handler(context, message), context.position
