"""`tasktrail outbox …`"""

import asyncio
from enum import StrEnum
from typing import Annotated

import typer

from tasktrail.adapters.cli import output
from tasktrail.adapters.cli.input import options as o
from tasktrail.adapters.cli.processes import logs
from tasktrail.adapters.cli.processes.stopping import run_until_signalled
from tasktrail.adapters.cli.target import nats_url
from tasktrail.adapters.nats.link import DEFAULT_URL
from tasktrail.adapters.outbox import rows, table
from tasktrail.adapters.outbox.relay import DEFAULT_POLL_S, relay_once, relaying
from tasktrail.adapters.sdk.remote import connect
from tasktrail.domain.wire.errors import TasktrailError

app = typer.Typer(help="Relay the spawns of an app's own transactions.", no_args_is_help=True)

_RETRY_S = 10

AppDb = Annotated[
    str,
    typer.Option(metavar="URL", envvar="TASKTRAIL_APP_DB", help="The app's own database."),
]


class Dialect(StrEnum):
    postgresql = "postgresql"
    sqlite = "sqlite"


@app.command()
def create(app_db: AppDb) -> None:
    """Create the outbox's table, unless the database has it."""
    rows.create_table(app_db)
    output.print_line(f"The database has the table {table.NAME}.")


@app.command()
def sql(
    dialect: Annotated[Dialect, typer.Argument(metavar="DIALECT", help="postgresql or sqlite.")],
) -> None:
    """Print the SQL that creates the table, for your own migrations."""
    for statement in table.statements(dialect):
        print(f"{statement};")


@app.command()
def relay(
    app_db: AppDb,
    nats: o.Nats = None,
    namespace: o.Namespace = "default",
    principal: o.Principal = "local",
    poll_s: Annotated[
        float, typer.Option(min=0.001, max=3600, metavar="SECONDS", help="How often to look.")
    ] = DEFAULT_POLL_S,
    once: Annotated[bool, typer.Option("--once", help="Send what is due, and exit.")] = False,
    log_format: logs.LogFormat = logs.Format.text,
) -> None:
    """Turn the outbox's rows into jobs. Several relays may run at once."""
    logs.begin(log_format)
    url = nats_url(nats) or DEFAULT_URL

    async def work() -> None:
        retry_for = _RETRY_S if once else None
        async with connect(
            url, namespace=namespace, principal=principal, retry_for=retry_for
        ) as client:
            if once:
                logs.announce(f"Rows relayed: {await relay_once(client, app_db)}")
                return
            async with relaying(client, app_db, poll_s=poll_s):
                logs.announce(f"Relaying the outbox as {principal}", namespace=namespace)
                await asyncio.Event().wait()

    run_until_signalled(work())


@app.command("list")
def list_rows(
    app_db: AppDb,
    refused: Annotated[bool, typer.Option("--refused", help="Only the refused rows.")] = False,
    limit: Annotated[
        int, typer.Option(min=1, max=10**6, metavar="N", help="The most to list.")
    ] = 50,
    cursor: Annotated[
        int, typer.Option(min=0, max=2**63 - 1, metavar="ID", help="Where the last list stopped.")
    ] = 0,
    as_json: o.AsJson = False,
) -> None:
    """List the rows that have no job yet, oldest first."""
    found = rows.list_rows(app_db, refused=refused, after=cursor, limit=limit + 1)
    shown = found[:limit]
    page = {
        "items": [row.model_dump() for row in shown],
        "next": str(shown[-1].id) if len(found) > limit else None,
    }
    output.print_page(page, as_json, lambda _: _print_rows(shown))


def _print_rows(shown: list[rows.OutboxRow]) -> None:
    lines = [
        (row.id, row.handler, row.status, row.key, row.sender, row.error and row.error.message)
        for row in shown
    ]
    headings = ("ID", "HANDLER", "STATUS", "KEY", "SENDER", "ERROR")
    output.print_table(headings, lines, spare=("SENDER", "KEY"))


@app.command()
def retry(
    app_db: AppDb,
    ids: Annotated[
        list[int] | None,
        typer.Argument(min=1, max=2**63 - 1, metavar="[ID]...", help="As `outbox list` shows it."),
    ] = None,
    every: Annotated[bool, typer.Option("--all", help="Every refused row.")] = False,
    as_json: o.AsJson = False,
) -> None:
    """Have the relay send refused rows again."""
    if bool(ids) == every:
        raise TasktrailError("invalid", "give either the ids of rows or --all")
    count = rows.retry_refused(app_db, ids or None)
    output.print_result({"retried_count": count}, as_json, f"Rows to be sent again: {count}")


@app.command()
def drop(
    app_db: AppDb,
    ids: Annotated[
        list[int],
        typer.Argument(min=1, max=2**63 - 1, metavar="ID...", help="As `outbox list` shows it."),
    ],
    as_json: o.AsJson = False,
) -> None:
    """Delete refused rows, so that their jobs are never spawned."""
    count = rows.drop_refused(app_db, ids)
    output.print_result({"dropped_count": count}, as_json, f"Rows dropped: {count}")
