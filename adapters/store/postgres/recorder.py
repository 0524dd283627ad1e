"""The store on PostgreSQL. Each namespace has one schema, with its log and its projections."""

from functools import cache
from typing import Any, cast

import psycopg
from eventsourcing.postgres import PostgresApplicationRecorder, PostgresDatastore
from psycopg.rows import dict_row
from sqlalchemy import create_engine, func, select

from tasktrail.adapters.store.failures import database_failures
from tasktrail.adapters.store.postgres import prepared
from tasktrail.adapters.store.postgres.election import Election
from tasktrail.adapters.store.postgres.sessions import Sessions
from tasktrail.adapters.store.postgres.silence import Session
from tasktrail.adapters.store.postgres.tail import Tail, is_stored
from tasktrail.adapters.store.recorder import LeaseState, LogRecorder
from tasktrail.adapters.store.tables import META
from tasktrail.adapters.store.transactions import EngineTransactions
from tasktrail.commands.engine.storage import Collision
from tasktrail.domain.log.reader import Row
from tasktrail.domain.wire.errors import TasktrailError

_COPY_FROM_ROWS = 9
"""A commit of this many rows or more is faster with COPY than with INSERT."""
_COLUMNS = "notification_id, originator_id, originator_version, topic, state"
_EMPTY_CHANGE = f"UPDATE {META.name} SET value = value WHERE name = 'log_id'"


class _Datastore(PostgresDatastore):
    """The library's pool of connections, opened with every option of our URL."""

    def __init__(self, sessions: Sessions) -> None:
        self._sessions = sessions
        super().__init__(
            "", "", "", "", "", schema=sessions.schema, originator_id_type="text", max_overflow=7
        )
        self.pool.connection_class = Session
        self.pool.kwargs = lambda: {**sessions.options, "row_factory": dict_row}
        sessions.on_distrust.append(self._close_idle)
        # By default the pool doubles its pause between tries for five minutes, and so would be
        # slow to notice that the database is back.
        self.pool.reconnect_timeout = 1
        self.pool.open()

    def _close_idle(self) -> None:
        if not self.pool.closed:
            self.pool.drain()

    def register_type_adapters(self) -> None:
        """Skip the look-up of a composite type that only the library's own inserts use.

        That look-up does not quote the schema's name, so some namespaces would break it.
        """

    def after_connect_func(self) -> Any:
        sessions = self._sessions
        # A plan that is made while the log is small must use the indexes, as it is kept for long.
        settings = ("enable_seqscan = off", "plan_cache_mode = force_generic_plan")
        return lambda connection: sessions.configure(connection, *settings)


def _for_each(items: str, condition: str, order: str) -> str:
    """A statement that does one index look-up for each item of a JSON list."""
    # The ORDER BY keeps the subquery from being flattened into a join over the whole log.
    return (
        f"SELECT found.* FROM {items}(?::json) AS wanted(value), "
        f"LATERAL (SELECT {_COLUMNS} FROM events WHERE {condition} ORDER BY {order}) AS found"
    )


@cache
def _insert_statement(rows: int) -> str:
    return "INSERT INTO events VALUES " + ", ".join(["(?, ?, ?, ?, ?)"] * rows)


def _insert(session: Session, rows: list[Row]) -> None:
    if len(rows) < _COPY_FROM_ROWS:
        prepared.run(session, _insert_statement(len(rows)), sum(rows, ()))
        return
    with session.cursor().copy("COPY events FROM STDIN (FORMAT BINARY)") as copy:
        copy.set_types(["int8", "text", "int8", "text", "bytea"])
        for row in rows:
            copy.write_row(row)


class PostgresLogRecorder(LogRecorder, PostgresApplicationRecorder):
    """Commits on one connection of its own, without the library's table lock and retries.

    The seal already keeps commits in order, and a blind retry would report a commit that
    succeeded as a conflict.
    """

    SELECT = f"SELECT {_COLUMNS} FROM events"
    SELECT_FIRST_ROWS = _for_each(
        "json_array_elements_text",
        "originator_id = wanted.value AND originator_version <= ?",
        "originator_version",
    )
    SELECT_LAST_ROWS = _for_each(
        "json_array_elements_text",
        "originator_id = wanted.value",
        "originator_version DESC LIMIT 1",
    )
    SELECT_BY_VERSION = _for_each(
        "json_array_elements",
        "originator_id = wanted.value->>0 AND originator_version = (wanted.value->>1)::bigint",
        "originator_version",
    )
    SELECT_BY_POSITION = _for_each(
        "json_array_elements_text", "notification_id = wanted.value::bigint", "1"
    )
    SELECT_TOMBSTONES = (
        "SELECT hash, ''::text, listing, ''::text, ''::bytea FROM tombstones "
        "WHERE hash = ANY(translate(?::text, '[]', '{}')::bigint[])"
    )

    def __init__(self, sessions: Sessions) -> None:
        super().__init__(_Datastore(sessions), events_table_name="events")
        self._sessions = sessions
        self._tail = Tail()
        self._election = Election(sessions, self._tail)
        self._connection: Session | None = None
        self._has_lock = False

    @property
    def lease_state(self) -> LeaseState:
        if self._election.is_valid:
            return "held"
        return "lost" if self._election.is_lost else "doubtful"

    def fetch(self, statement: str, *parameters: Any) -> list[Row]:
        with database_failures():
            # The pool's `connection()` would also commit, which a read does not need.
            session = self.datastore.pool.getconn()
            try:
                return prepared.rows(cast(Session, session), statement, parameters)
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
            # After a reconnect, the writer takes its lock again before it commits.
            if self._election.has_won and not (self._has_lock or self.try_writer_lock()):
                raise TasktrailError("unavailable", "the writer's lock is still held elsewhere")
            try:
                _insert(connection, rows)
            except psycopg.errors.UniqueViolation as error:
                if is_stored(connection, rows[-1]):
                    # An earlier try has landed, but maybe not on a synchronous replica. Any new
                    # commit waits until the replica has all that came before it.
                    connection.execute(_EMPTY_CHANGE)
                    self._tail.move_to(rows[-1])
                raise Collision from error
            self._tail.move_to(rows[-1])

    def try_writer_lock(self) -> bool:
        with database_failures():
            connection = self._writing_connection()
            self._has_lock = self._has_lock or self._election.try_lock(connection)
        return self._has_lock

    def close(self) -> None:
        self._election.resign()
        if self._connection:
            self._connection.close()
        self.datastore.close()


def transactions(sessions: Sessions, *, durable: bool) -> EngineTransactions:
    """Durable transactions are for the log's tables. The others are for projections."""
    # Projections can be rebuilt, so their commits do not wait for the disk. The timeout releases
    # the locks of a process that freezes while it projects.
    relaxed = ("synchronous_commit = off", "idle_in_transaction_session_timeout = '2min'")

    def connect() -> Session:
        connection = sessions.open(*(() if durable else relaxed), prepare_threshold=None)
        connection.autocommit = False
        return connection

    engine = create_engine("postgresql+psycopg://", creator=connect, pool_size=8)
    sessions.on_distrust.append(engine.dispose)
    reader = engine.execution_options(isolation_level="REPEATABLE READ")
    lock = select(func.pg_advisory_xact_lock(sessions.lock_id("log" if durable else "projections")))
    return EngineTransactions(engine, reader, engine, lock)
