"""PostgreSQL: one schema for each namespace, which holds its log and its projections."""

import hashlib
from functools import cache
from typing import Any

import psycopg
from eventsourcing.postgres import PostgresApplicationRecorder, PostgresDatastore
from psycopg import sql
from psycopg.conninfo import conninfo_to_dict
from psycopg.rows import dict_row, tuple_row
from sqlalchemy import create_engine, func, select

from tasktrail.adapters.store.failures import database_failures
from tasktrail.adapters.store.recorder import LogRecorder
from tasktrail.adapters.store.transactions import EngineTransactions
from tasktrail.commands.ports import Collision
from tasktrail.domain.errors import TasktrailError
from tasktrail.domain.log import Row

_COPY_FROM_ROWS = 9
_COLUMNS = "notification_id, originator_id, originator_version, topic, state"


def schema_of(namespace: str) -> str:
    """PostgreSQL cuts names at 63 bytes, so a long namespace ends in its hash."""
    if len(namespace) <= 53:
        return f"tasktrail_{namespace}"
    return f"tasktrail_{namespace[:36]}${hashlib.sha256(namespace.encode()).hexdigest()[:16]}"


def _lock_id(schema: str, purpose: str) -> int:
    return int.from_bytes(hashlib.sha256(f"{purpose} {schema}".encode()).digest()[:8], signed=True)


def connection_options(url: str) -> dict[str, Any]:
    """Every libpq option of the URL, `sslmode` and the rest, over our defaults."""
    try:
        given = conninfo_to_dict(url)
    except psycopg.ProgrammingError as error:
        # libpq's message may quote the URL, and with it the password.
        cause = str(error).strip().replace(url, "…")
        raise TasktrailError("invalid", f"the database URL is not valid: {cause}", "db") from None
    defaults = {"application_name": "tasktrail", "connect_timeout": 5, "keepalives_idle": 10}
    return {**defaults, "client_encoding": "utf8", **given}


def _configure(connection: psycopg.Connection[Any], schema: str, *settings: str) -> None:
    connection.autocommit = True
    connection.execute(sql.SQL("SET search_path = {}").format(sql.Identifier(schema)))
    for setting in ("jit = off", *settings):
        connection.execute(f"SET {setting}".encode())


class _Datastore(PostgresDatastore):
    """The library takes a host and a port. This takes everything that libpq does."""

    def __init__(self, options: dict[str, Any], schema: str) -> None:
        super().__init__(
            "", "", "", "", "", schema=schema, originator_id_type="text", max_overflow=7
        )
        self.pool.kwargs = {**options, "row_factory": dict_row}
        # Left alone, the pool doubles its pause between tries for five minutes.
        self.pool.reconnect_timeout = 1

    def register_type_adapters(self) -> None:
        """Our inserts use no composite type, and the library would not quote the schema's name."""

    def after_connect_func(self) -> Any:
        schema = self.schema
        # Statements are prepared while the log is still small, and their plans must outlast that.
        settings = ("enable_seqscan = off", "plan_cache_mode = force_generic_plan")
        return lambda connection: _configure(connection, schema, *settings)


def _lateral(items: str, condition: str, order: str) -> str:
    # The ORDER BY keeps the subquery from being flattened into a join over the whole log.
    return (
        f"SELECT found.* FROM {items}(?::json) AS wanted(value), "
        f"LATERAL (SELECT {_COLUMNS} FROM events WHERE {condition} ORDER BY {order}) AS found"
    )


@cache
def _insert_statement(rows: int) -> bytes:
    return b"INSERT INTO events VALUES " + b", ".join([b"(%s, %s, %s, %s, %b)"] * rows)


class PostgresLogRecorder(LogRecorder, PostgresApplicationRecorder):
    """Commits on one connection of its own, without the library's table lock and retries.

    The seal already keeps commits in order, and a blind retry would report a commit that
    succeeded as a conflict.
    """

    SELECT = f"SELECT {_COLUMNS} FROM events"
    OPENINGS = _lateral(
        "json_array_elements_text",
        "originator_id = wanted.value AND originator_version <= ?",
        "originator_version",
    )
    NEWEST = _lateral(
        "json_array_elements_text",
        "originator_id = wanted.value",
        "originator_version DESC LIMIT 1",
    )
    RECALL = _lateral(
        "json_array_elements",
        "originator_id = wanted.value->>0 AND originator_version = (wanted.value->>1)::bigint",
        "originator_version",
    )
    AT = _lateral("json_array_elements_text", "notification_id = wanted.value::bigint", "1")

    def __init__(self, options: dict[str, Any], schema: str) -> None:
        super().__init__(_Datastore(options, schema), events_table_name="events")
        self._options = options
        self._connection: psycopg.Connection[Any] | None = None
        self._wants_lock = self._has_lock = False

    def fetch(self, statement: str, *parameters: Any) -> list[Row]:
        with database_failures(), self.datastore.get_connection() as connection:
            cursor = connection.cursor(row_factory=tuple_row, binary=True)
            return cursor.execute(statement.replace("?", "%s"), parameters, prepare=True).fetchall()

    def _writing_connection(self) -> psycopg.Connection[Any]:
        if self._connection is None or self._connection.closed:
            self._has_lock = False
            connection = psycopg.connect(**self._options)
            _configure(connection, self.datastore.schema)
            # An acknowledged command must be on disk, whatever the server's default is.
            connection.execute(
                "SELECT set_config('synchronous_commit', 'on', false) "
                "WHERE current_setting('synchronous_commit') = 'off'"
            )
            self._connection = connection
        if self._wants_lock and not self._has_lock:
            lock_id = _lock_id(self.datastore.schema, "writer")
            taken = self._connection.execute("SELECT pg_try_advisory_lock(%s)", [lock_id])
            self._has_lock = taken.fetchone() == (True,)
        return self._connection

    def insert_rows(self, rows: list[Row]) -> None:
        with database_failures():
            connection = self._writing_connection()
            try:
                if len(rows) < _COPY_FROM_ROWS:
                    fields = [field for row in rows for field in row]
                    connection.execute(_insert_statement(len(rows)), fields, prepare=True)
                    return
                with connection.cursor().copy("COPY events FROM STDIN (FORMAT BINARY)") as copy:
                    copy.set_types(["int8", "text", "int8", "text", "bytea"])
                    for row in rows:
                        copy.write_row(row)
            except psycopg.errors.UniqueViolation as error:
                raise Collision from error

    def lock_out_other_writers(self) -> bool:
        self._wants_lock = True
        with database_failures():
            self._writing_connection()
        return self._has_lock

    def close(self) -> None:
        if self._connection:
            self._connection.close()
        self.datastore.close()


def transactions(options: dict[str, Any], schema: str, *, durable: bool) -> EngineTransactions:
    def connect() -> psycopg.Connection[Any]:
        connection = psycopg.connect(**options, prepare_threshold=None)
        _configure(connection, schema, *([] if durable else ["synchronous_commit = off"]))
        connection.autocommit = False
        return connection

    engine = create_engine("postgresql+psycopg://", creator=connect, pool_size=8)
    reader = engine.execution_options(isolation_level="REPEATABLE READ")
    lock = select(func.pg_advisory_xact_lock(_lock_id(schema, "log" if durable else "projections")))
    return EngineTransactions(engine, reader, engine, lock)
