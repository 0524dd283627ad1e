"""Adding a row to the outbox, on the app's own connection and in its transaction."""

from typing import TYPE_CHECKING, Any, Unpack

import orjson
import psycopg
from psycopg.pq import TransactionStatus
from sqlalchemy import Connection
from sqlalchemy.orm import Session, scoped_session

from tasktrail.adapters.client import tracing
from tasktrail.adapters.client.connection import Fields, new_command_id
from tasktrail.adapters.client.jobs import SpawnOptions
from tasktrail.adapters.outbox.table import NAME, OUTBOX
from tasktrail.commands.jobs.spawning import Spawn, own_checks
from tasktrail.domain.wire.errors import TasktrailError
from tasktrail.domain.wire.messages import parse
from tasktrail.domain.wire.schemas import violation

if TYPE_CHECKING:
    # Importing these needs greenlet, which an app that is not async may lack.
    from sqlalchemy.ext.asyncio import AsyncConnection, AsyncSession

_INSERT = f"INSERT INTO {NAME} (handler, key, request) VALUES (%(handler)s, %(key)s, %(request)s)"


class OutboxOptions(SpawnOptions, total=False):
    debounce_key: str | None
    max_delay_s: float | None


def spawn(
    connection: Connection | Session | scoped_session[Any] | psycopg.Connection[Any],
    handler: str,
    *,
    key: str | None = None,
    **options: Unpack[OutboxOptions],
) -> None:
    """Have a job spawned if the connection's transaction commits."""
    row = _row(handler, key, options)
    if isinstance(connection, psycopg.Connection):
        _require_transaction(connection.autocommit, connection)
        # The connection's own kind of cursor may take other placeholders.
        with psycopg.Cursor(connection) as cursor:
            cursor.execute(_INSERT, row)
    elif isinstance(connection, Connection | Session | scoped_session):
        _insert(connection, row)
    else:
        raise _unusable(connection, "spawn", "Connection or Session", "Connection", "spawn_async")


async def spawn_async(
    connection: "AsyncConnection | AsyncSession | psycopg.AsyncConnection[Any]",
    handler: str,
    *,
    key: str | None = None,
    **options: Unpack[OutboxOptions],
) -> None:
    """As `spawn`, on an async connection."""
    row = _row(handler, key, options)
    if isinstance(connection, psycopg.AsyncConnection):
        _require_transaction(connection.autocommit, connection)
        async with psycopg.AsyncCursor(connection) as cursor:
            await cursor.execute(_INSERT, row)
    elif hasattr(connection, "run_sync"):
        await connection.run_sync(_insert, row)
    else:
        raise _unusable(
            connection, "spawn_async", "AsyncConnection or AsyncSession", "AsyncConnection", "spawn"
        )


def _row(handler: str, key: str | None, options: OutboxOptions) -> Fields:
    """Refuse all that can be refused without the server, while the app can still roll back."""
    command = parse(Spawn, {"handler": handler, "key": key, **options})
    for check in own_checks(command):
        if problem := violation(*check):
            raise problem
    fields = command.model_dump(exclude_defaults=True) | {"command_id": new_command_id()}
    # The job belongs to the trace of the app's request, and not to the relay's.
    with tracing.request("command.job.spawn") as traceparent:
        if traceparent:
            fields["traceparent"] = traceparent
    return {"handler": handler, "key": key, "request": orjson.dumps(fields).decode()}


def _insert(target: Connection | Session | scoped_session[Any], row: Fields) -> None:
    connection = target if isinstance(target, Connection) else target.connection()
    dialect = connection.dialect
    if dialect.name not in ("postgresql", "sqlite"):
        message = f"an outbox needs PostgreSQL or SQLite, and this is {dialect.name}"
        raise TasktrailError("invalid", message, "connection")
    if not connection.in_transaction():
        # The insert would do this too. An app's own hook may answer it with a BEGIN.
        connection.begin()
    pooled = connection.connection
    assert pooled.dbapi_connection is not None
    autocommits = dialect.detect_autocommit_setting(pooled.dbapi_connection)
    _require_transaction(autocommits, pooled.driver_connection)
    connection.execute(OUTBOX.insert().inline(), row)


def _require_transaction(autocommits: bool, driver_connection: Any) -> None:
    """A connection in autocommit mode is fine as long as the app has begun a transaction on it."""
    if not autocommits:
        return
    if hasattr(driver_connection, "info"):
        has_begun = driver_connection.info.transaction_status != TransactionStatus.IDLE
    else:
        has_begun = getattr(driver_connection, "in_transaction", False)
    if not has_begun:
        message = (
            "the connection is in autocommit mode, so the job would be spawned whatever becomes "
            "of your other changes; begin a transaction first"
        )
        raise TasktrailError("invalid", message, "connection")


def _unusable(
    given: object, name: str, of_sqlalchemy: str, of_psycopg: str, other: str
) -> TasktrailError:
    message = (
        f"outbox.{name} takes SQLAlchemy's {of_sqlalchemy}, or psycopg's {of_psycopg}, and not "
        f"{type(given).__module__}.{type(given).__name__}; see also outbox.{other}"
    )
    return TasktrailError("invalid", message, "connection")
