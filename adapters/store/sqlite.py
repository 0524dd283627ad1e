"""SQLite: the log in one file, and the projections in a second, so they never hold its lock."""

import fcntl
import sqlite3
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

from eventsourcing import persistence
from eventsourcing.sqlite import (
    SQLiteApplicationRecorder,
    SQLiteConnection,
    SQLiteConnectionPool,
    SQLiteDatastore,
)
from sqlalchemy import URL, Connection, Engine, ExceptionContext, create_engine, event

from tasktrail.adapters.store.failures import database_failures
from tasktrail.adapters.store.recorder import LogRecorder
from tasktrail.adapters.store.transactions import EngineTransactions
from tasktrail.commands.engine.storage import Collision
from tasktrail.domain.log.reader import Row
from tasktrail.domain.wire.errors import TasktrailError

_BUSY_TIMEOUT_S = 30
_COLUMNS = "notification_id, originator_id, originator_version, topic, CAST(state AS BLOB)"
_JOIN = f"SELECT {_COLUMNS} FROM json_each(?) AS wanted CROSS JOIN events ON"
# On macOS a plain fsync leaves the data in the drive's cache. Every connection needs this, since
# the last to close, even a reader, moves the write-ahead log into the database and deletes it.
_FULL_FSYNC = "PRAGMA fullfsync = ON"


def _create(file: Path, log_path: Path) -> None:
    """A new log is its owner's alone, and a file beside a log is no more open than the log.

    SQLite gives its own -wal and -shm files the mode of their database.
    """
    # Closing a file that exists would drop this process's locks on it. If the file cannot be
    # made, whoever opens it next says why.
    with suppress(OSError):
        file.touch(log_path.stat().st_mode & 0o666 if log_path.exists() else 0o600, exist_ok=False)


class _DurablePool(SQLiteConnectionPool):
    def _create_connection(self) -> SQLiteConnection:
        connection = super()._create_connection()
        for pragma in ("PRAGMA synchronous = FULL", _FULL_FSYNC):
            connection.cursor().execute(pragma)
        return connection


class SQLiteLogRecorder(LogRecorder, SQLiteApplicationRecorder):
    SELECT = f"SELECT {_COLUMNS} FROM events"
    OPENINGS = f"{_JOIN} originator_id = wanted.value AND originator_version <= ?"
    NEWEST = (
        f"{_JOIN} originator_id = wanted.value AND originator_version = "
        "(SELECT max(originator_version) FROM events WHERE originator_id = wanted.value)"
    )
    RECALL = (
        f"{_JOIN} originator_id = json_extract(wanted.value, '$[0]') "
        "AND originator_version = json_extract(wanted.value, '$[1]')"
    )
    AT = f"{_JOIN} notification_id = wanted.value"

    def __init__(self, path: Path) -> None:
        datastore = SQLiteDatastore(path.as_uri(), originator_id_type="text")
        datastore.pool = _DurablePool(db_name=path.as_uri(), lock_timeout=_BUSY_TIMEOUT_S)
        super().__init__(datastore, "events")
        self._path = path
        self._lock: IO[bytes] | None = None

    def fetch(self, statement: str, *parameters: Any) -> list[Row]:
        with database_failures(), self.datastore.transaction(commit=False) as cursor:
            cursor.execute(statement, parameters)
            return list(map(tuple, cursor.fetchall()))

    def insert_rows(self, rows: list[Row]) -> None:
        with database_failures(), self.datastore.get_connection(commit=True) as connection:
            try:
                with connection.transaction(commit=True) as cursor:
                    cursor.executemany("INSERT INTO events VALUES (?, ?, ?, ?, ?)", rows)
            except persistence.IntegrityError as error:
                raise Collision from error
            except persistence.OperationalError:
                # A COMMIT that fails can leave its transaction open.
                connection.rollback()
                raise

    def lock_out_other_writers(self) -> bool:
        if self._lock is None:
            file = self._path.with_name(f"{self._path.name}-writer")
            _create(file, self._path)
            self._lock = file.open("ab")
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        return True

    def close(self) -> None:
        self.datastore.close()
        if self._lock:
            self._lock.close()


def transactions(log_path: Path, *, durable: bool) -> EngineTransactions:
    """On the log's file if they are `durable`, and otherwise on that of the projections."""
    path = log_path if durable else projections_path(log_path)
    engine = create_engine(
        URL.create("sqlite", database=str(path)),
        connect_args={"timeout": _BUSY_TIMEOUT_S},
        pool_size=8,
    )

    @event.listens_for(engine, "do_connect")
    def create(*_: object) -> None:
        _create(path, log_path)

    @event.listens_for(engine, "connect")
    def configure(connection: sqlite3.Connection, _: object) -> None:
        # The driver would begin no transaction for a SELECT or a CREATE, so `begin` below does.
        connection.isolation_level = None
        connection.execute(_FULL_FSYNC)
        connection.execute("PRAGMA journal_mode = WAL")
        connection.execute(f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}")
        if not durable:
            # A batch touches index pages all over, and each checkpoint writes them all again.
            connection.execute("PRAGMA wal_autocheckpoint = 10000")
            # Some builds overwrite a dropped table with zeros, though the log has all that it held.
            connection.execute("PRAGMA secure_delete = FAST")

    @event.listens_for(engine, "begin")
    def begin(connection: Connection) -> None:
        # A transaction that reads and then writes could fail at once with "database is locked".
        writes = connection.get_execution_options().get("writes")
        connection.exec_driver_sql("BEGIN IMMEDIATE" if writes else "BEGIN")

    @event.listens_for(engine, "handle_error")
    def explain_damage(context: ExceptionContext) -> None:
        if type(error := context.original_exception) is sqlite3.DatabaseError:
            advice = "" if durable else "; it holds only projections, so delete it and start again"
            raise TasktrailError("invalid", f"cannot read {path}: {error}{advice}", "db")

    writer: Engine = engine.execution_options(writes=True)
    return EngineTransactions(engine, engine, writer)


def projections_path(log_path: Path) -> Path:
    return log_path.with_name(f"{log_path.name}-projections")
