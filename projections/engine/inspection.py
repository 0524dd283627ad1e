"""The state of the projections: how far they are, and whether their rows follow from the log."""

import secrets
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from sqlalchemy import Connection, Select, Table, except_, inspect, select, union

from tasktrail.domain.log import forgetting
from tasktrail.domain.projections.views import Difference, ProjectionsReport, ProjectionStatus
from tasktrail.domain.wire.errors import TasktrailError
from tasktrail.projections.engine.generations import Generations, Progress, newer_version, tables_of
from tasktrail.projections.engine.projection import Projection, StartAgain
from tasktrail.projections.engine.projector import Projector

LISTED_DIFFERENCES = 1000


def status(generations: Generations, kinds: Sequence[type[Projection]]) -> list[ProjectionStatus]:
    with generations.transactions.reading() as connection:
        rows = {(row.name, row.state): row for row in generations.rows(connection)}
        existing = set(inspect(connection).get_table_names())
    seal = generations.log.head()
    statuses = []
    for kind in kinds:
        live = rows.get((kind.name, "live"))
        building = rows.get((kind.name, "building"))
        position, error = (live.position, live.error) if live else (0, None)
        if live and live.version > kind.version:
            error = newer_version(kind).message
        elif live and not set(tables_of(kind, live.generation).metadata.tables) <= existing:
            position, error = 0, "its tables are missing; rebuild it"
        statuses.append(
            ProjectionStatus(
                name=kind.name,
                version=live.version if live else kind.version,
                position=position,
                lag=max(0, seal.position - position) if seal else 0,
                error=error,
                rebuilding=building.position if building else None,
            )
        )
    return statuses


def verify(
    generations: Generations, kinds: Sequence[type[Projection]], progress: Progress | None = None
) -> ProjectionsReport:
    """Rebuild into temporary tables, up to the live tables' seal, and compare in one snapshot."""
    log = generations.log
    before = log.newest([forgetting.STREAM])
    if not log.unpurged():
        with suppress(StartAgain):
            report = _compare(generations, kinds, progress)
            if report.ok or before == log.newest([forgetting.STREAM]):
                return report
    message = "an erasure has changed the log during the comparison; try again once it has finished"
    raise TasktrailError("conflict", message, reason="erasure_under_way")


def _compare(
    generations: Generations, kinds: Sequence[type[Projection]], progress: Progress | None
) -> ProjectionsReport:
    Projector(generations, kinds).catch_up()
    listed: list[Difference] = []
    count, reached = 0, []
    for number, kind in enumerate(kinds):
        with generations.transactions.reading() as connection:
            rows = {(row.name, row.state): row for row in generations.rows(connection)}
            row = rows.get((kind.name, "live"))
            if row is None:
                raise TasktrailError("unavailable", f"the {kind.name} projection is being replaced")
            live = tables_of(kind, row.generation)
            for table in live.tables.values():
                # From here on, a rebuild that ends cannot drop the table under the comparison.
                connection.execute(table.select().limit(1)).all()
            scratch = kind(secrets.token_hex(4), temporary=True)
            scratch.metadata.create_all(connection, checkfirst=False)
            position = 0
            while position < row.position:
                events = generations.log.commits(position, row.position)
                for write in scratch.changes(events, generations.log):
                    write(connection)
                position = events[-1].position
                if progress:
                    progress(number * row.position + position, len(kinds) * row.position)
            reached.append(position)
            for name, table in live.tables.items():
                for key in _differing_keys(connection, table, scratch.tables[name]):
                    count += 1
                    if count <= LISTED_DIFFERENCES:
                        listed.append(_explain(connection, live, scratch, name, key))
    return ProjectionsReport(
        ok=not count, position=min(reached, default=0), difference_count=count, differences=listed
    )


def _differing_keys(
    connection: Connection, live: Table, rebuilt: Table
) -> Iterator[dict[str, Any]]:
    names = [column.name for column in live.primary_key]

    def keys_only_in(table: Table, other: Table) -> Select[Any]:
        rows = except_(table.select(), other.select()).subquery()
        return select(*(rows.c[name] for name in names))

    keys = union(keys_only_in(live, rebuilt), keys_only_in(rebuilt, live)).order_by(*names)
    for key in connection.execute(keys):
        yield dict(zip(names, key, strict=True))


def _explain(
    connection: Connection, live: Projection, scratch: Projection, table: str, key: dict[str, Any]
) -> Difference:
    actual, expected = (
        connection.execute(side.tables[table].select().filter_by(**key)).mappings().first()
        for side in (live, scratch)
    )
    difference = partial(Difference, projection=live.name, table=table, key=key)
    if actual and expected:
        columns = [name for name in actual if actual[name] != expected[name]]
        return difference(problem="changed", columns=columns)
    return difference(problem="extra" if actual else "missing", columns=[])
