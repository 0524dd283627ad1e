"""`tasktrail projections …`. With `--db` they work whether or not a server is running."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated

import typer

from tasktrail.adapters.cli import output
from tasktrail.adapters.cli.input import loading
from tasktrail.adapters.cli.input import options as o
from tasktrail.adapters.cli.processes import logs
from tasktrail.adapters.cli.processes.stopping import run_until_signalled
from tasktrail.adapters.cli.target import Target, open_store, with_target
from tasktrail.domain.wire.errors import TasktrailError

if TYPE_CHECKING:
    from tasktrail.adapters.store.database import Store
    from tasktrail.projections.engine.projection import Projection

app = typer.Typer(help="Check and rebuild the tables that queries read.", no_args_is_help=True)

_POLL_S = 0.02
Names = Annotated[
    list[str] | None, typer.Argument(metavar="NAME", help="Projections. The default is all.")
]


def _chosen(target: Target, store: "Store", names: Names = None) -> list["type[Projection]"]:
    kinds = target.projections(names)
    with store.generations.transactions.reading() as connection:
        stored = {row.name for row in store.generations.rows(connection)}
    if not names and (unknown := sorted(stored - {kind.name for kind in kinds})):
        output.print_notice(
            f"Left out: {', '.join(unknown)}. Set TASKTRAIL_PROJECTIONS or TASKTRAIL_EMBEDDINGS "
            "as for the server."
        )
    return kinds


def _without_older(store: "Store", kinds: list["type[Projection]"]) -> list["type[Projection]"]:
    older = store.projections_of_older_release() & {kind.name for kind in kinds}
    if older:
        output.print_notice(
            f"Left out: {', '.join(sorted(older))}. An older release made them, and the first "
            "writer of this one rebuilds them."
        )
    return [kind for kind in kinds if kind.name not in older]


@app.command()
@with_target
def status(target: Target, as_json: o.AsJson = False) -> None:
    """Show how far each projection is. Exits with 1 if one has an error."""
    if target.db:
        from tasktrail.projections.engine import inspection

        with target.store() as store:
            statuses = inspection.status(store.generations, _chosen(target, store))
    else:
        statuses = target.run(lambda client: client.projections.status())
    if as_json:
        output.print_json({"items": [one.model_dump() for one in statuses], "next": None})
    else:
        headings = ("projection", "version", "position", "lag", "rebuilding", "error")
        rows = [(s.name, s.version, s.position, s.lag, s.rebuilding, s.error) for s in statuses]
        output.print_table(headings, rows)
    raise typer.Exit(any(one.error for one in statuses))


@app.command()
@with_target
def rebuild(target: Target, names: Names = None, as_json: o.AsJson = False) -> None:
    """Rebuild the tables from the log. The live ones serve meanwhile. It can be interrupted."""
    with output.progress_bar("Rebuilding") as progress:
        if target.db:
            from tasktrail.projections.engine import projector

            with target.store() as store:
                position = projector.rebuild(
                    store.generations, _chosen(target, store, names), progress
                )
        else:
            position = target.run(
                lambda client: client.projections.rebuild(names, progress=progress)
            )
    if as_json:
        output.print_json({"position": position})
    else:
        output.print_line(
            f"Rebuilt {', '.join(names or ['all projections'])} from {position:,} events."
        )


@app.command()
@with_target
def verify(target: Target, names: Names = None, as_json: o.AsJson = False) -> None:
    """Compare the live tables with a fresh rebuild. Exits with 1 if a row differs."""
    with output.progress_bar("Verifying") as progress:
        if target.db:
            from tasktrail.projections.engine import inspection

            with target.store() as store:
                kinds = _without_older(store, _chosen(target, store, names))
                report = inspection.verify(store.generations, kinds, progress)
        else:
            report = target.run(lambda client: client.projections.verify(names, progress=progress))
    if as_json:
        output.print_json(report.model_dump())
    elif report.ok:
        output.print_line("Every row follows from the log.")
    else:
        rows = [
            (d.projection, d.table, output.as_json(d.key), d.problem, ", ".join(d.columns))
            for d in report.differences
        ]
        output.print_table(("projection", "table", "row", "problem", "columns"), rows)
        output.print_line(
            f"Rows that differ: {report.difference_count:,}. `projections rebuild` mends them."
        )
    raise typer.Exit(not report.ok)


@app.command()
def run(
    db: o.Db = None,
    namespace: o.Namespace = "default",
    projection: o.OwnProjections = None,
    log_format: logs.LogFormat = logs.Format.text,
) -> None:
    """Keep the projections up with the log, for `serve --no-projecting`."""
    from tasktrail.adapters.server.reading.projector_thread import ProjectorThread
    from tasktrail.projections import catalog, own

    async def follow() -> None:
        threads = [ProjectorThread(store.generations, kinds) for kinds in groups if kinds]
        try:
            for thread in threads:
                thread.start(0)
            logs.announce(f"Projecting {store.place}", namespace=namespace)
            while True:
                await asyncio.sleep(_POLL_S)
                # If the database is down, the threads already log that.
                with suppress(TasktrailError):
                    head = await asyncio.to_thread(store.log.size)
                    for thread in threads:
                        thread.hint(head)
        finally:
            for thread in threads:
                thread.stop(10)

    users = own.kinds_of(loading.load_projections(projection), catalog.RESERVED_NAMES)
    groups: list[Sequence[type[Projection]]] = [catalog.PROJECTIONS, users]
    logs.begin(log_format)
    with open_store(db, namespace) as store:
        run_until_signalled(follow())
