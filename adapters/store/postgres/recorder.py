"""PostgreSQL: one schema for each namespace, which holds its log and its projections."""

from functools import cache
from typing import Any

import psycopg
from eventsourcing.postgres import PostgresApplicationRecorder, PostgresDatastore
from psycopg.rows import dict_row
from sqlalchemy import create_engine, func, select

from tasktrail.adapters.store.failures import database_failures
from tasktrail.adapters.store.postgres import prepared
from tasktrail.adapters.store.postgres.election import Election
from tasktrail.adapters.store.postgres.sessions import Session, Sessions
from tasktrail.adapters.store.recorder import LogRecorder, Tenure
from tasktrail.adapters.store.transactions import EngineTransactions
from tasktrail.commands.engine.storage import Collision
from tasktrail.domain.log.reader import Row
from tasktrail.domain.wire.errors import TasktrailError

_COPY_FROM_ROWS = 9
_COLUMNS = "notification_id, originator_id, originator_version, topic, state"


class _Datastore(PostgresDatastore):
    """The library takes a host and a port. This takes everything that libpq does."""

    def __init__(self, sessions: Sessions) -> None:
        self._sessions = sessions
        super().__init__(
            "", "", "", "", "", schema=sessions.schema, originator_id_type="text", max_overflow=7
        )
        self.pool.kwargs = {**sessions.options, "row_factory": dict_row}
        # Left alone, the pool doubles its pause between tries for five minutes.
        self.pool.reconnect_timeout = 1
        self.pool.open()

    def register_type_adapters(self) -> None:
        """Our inserts use no composite type, and the library would not quote the schema's name."""

    def after_connect_func(self) -> Any:
        sessions = self._sessions
        # Statements are prepared while the log is still small, and their plans must outlast that.
        settings = ("enable_seqscan = off", "plan_cache_mode = force_generic_plan")
        return lambda connection: sessions.configure(connection, *settings)


def _lateral(items: str, condition: str, order: str) -> str:
    # The ORDER BY keeps the subquery from being flattened into a join over the whole log.
    return (
        f"SELECT found.* FROM {items}(?::json) AS wanted(value), "
        f"LATERAL (SELECT {_COLUMNS} FROM events WHERE {condition} ORDER BY {order}) AS found"
    )


@cache
def _insert_statement(rows: int) -> str:
    return "INSERT INTO events VALUES " + ", ".join(["(?, ?, ?, ?, ?)"] * rows)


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

    def __init__(self, sessions: Sessions) -> None:
        super().__init__(_Datastore(sessions), events_table_name="events")
        self._sessions = sessions
        self._election = Election(sessions)
        self._connection: Session | None = None
        self._has_lock = False

    @property
    def tenure(self) -> Tenure:
        election = self._election
        return "held" if election.is_valid else "lost" if election.is_lost else "doubtful"

    def fetch(self, statement: str, *parameters: Any) -> list[Row]:
        with database_failures():
            # The pool's `connection()` would also commit, which a read has no need of.
            session = self.datastore.pool.getconn()
            try:
                return prepared.rows(session, statement, parameters)
            finally:
                self.datastore.pool.putconn(session)

    def _writing_connection(self) -> Session:
        if self._connection is None or self._connection.closed:
            self._has_lock = False
            connection = self._sessions.open()
            # An acknowledged command must be on disk, whatever the server's default is.
            connection.execute(
                "SELECT set_config('synchronous_commit', 'on', false) "
                "WHERE current_setting('synchronous_commit') = 'off'"
            )
            self._connection = connection
        return self._connection

    def insert_rows(self, rows: list[Row]) -> None:
        with database_failures():
            connection = self._writing_connection()
            if self._election.has_won and not (self._has_lock or self.lock_out_other_writers()):
                raise TasktrailError("unavailable", "the writer's lock is still held elsewhere")
            try:
                if len(rows) < _COPY_FROM_ROWS:
                    prepared.run(connection, _insert_statement(len(rows)), sum(rows, ()))
                    return
                with connection.cursor().copy("COPY events FROM STDIN (FORMAT BINARY)") as copy:
                    copy.set_types(["int8", "text", "int8", "text", "bytea"])
                    for row in rows:
                        copy.write_row(row)
            except psycopg.errors.UniqueViolation as error:
                raise Collision from error

    def lock_out_other_writers(self) -> bool:
        with database_failures():
            connection = self._writing_connection()
            self._has_lock = self._has_lock or self._election.contend(connection)
        return self._has_lock

    def close(self) -> None:
        self._election.resign()
        if self._connection:
            self._connection.close()
        self.datastore.close()


def transactions(sessions: Sessions, *, durable: bool) -> EngineTransactions:
    # A process that freezes while it projects must not keep the others from the checkpoints.
    relaxed = ("synchronous_commit = off", "idle_in_transaction_session_timeout = '2min'")

    def connect() -> Session:
        connection = sessions.open(*(() if durable else relaxed), prepare_threshold=None)
        connection.autocommit = False
        return connection

    engine = create_engine("postgresql+psycopg://", creator=connect, pool_size=8)
    reader = engine.execution_options(isolation_level="REPEATABLE READ")
    lock = select(func.pg_advisory_xact_lock(sessions.lock_id("log" if durable else "projections")))
    return EngineTransactions(engine, reader, engine, lock)
