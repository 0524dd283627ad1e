"""The store on SQLite.

The log is in one file and the projections are in a second, so projecting never blocks a commit.
"""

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
from tasktrail.adapters.store.forgetting.sqlite_scrubbing import SCRUBBABLE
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
# What is deleted is overwritten, so that an erasure leaves nothing in free pages.
_SECURE_DELETE = "PRAGMA secure_delete = ON"


def _create_file(file: Path, log_path: Path) -> None:
    """Create `file` with the log's permissions. A new log is readable by its owner only.

    SQLite gives its own -wal and -shm files the permissions of their database.
    """
    # An error is ignored here, because opening the file afterwards reports it.
    with suppress(OSError):
        mode = log_path.stat().st_mode & 0o666 if log_path.exists() else 0o600
        # A file that exists must not be opened: closing it would drop SQLite's locks on it.
        file.touch(mode, exist_ok=False)


class _DurablePool(SQLiteConnectionPool):
    """The library's pool, with connections that flush every commit to the drive."""

    def _create_connection(self) -> SQLiteConnection:
        connection = super()._create_connection()
        for pragma in ("PRAGMA synchronous = FULL", _FULL_FSYNC, _SECURE_DELETE):
            connection.cursor().execute(pragma)
        return connection


class SQLiteLogRecorder(LogRecorder, SQLiteApplicationRecorder):
    SELECT = f"SELECT {_COLUMNS} FROM events"
    SELECT_FIRST_ROWS = f"{_JOIN} originator_id = wanted.value AND originator_version <= ?"
    SELECT_LAST_ROWS = (
        f"{_JOIN} originator_id = wanted.value AND originator_version = "
        "(SELECT max(originator_version) FROM events WHERE originator_id = wanted.value)"
    )
    SELECT_BY_VERSION = (
        f"{_JOIN} originator_id = json_extract(wanted.value, '$[0]') "
        "AND originator_version = json_extract(wanted.value, '$[1]')"
    )
    SELECT_BY_POSITION = f"{_JOIN} notification_id = wanted.value"
    SELECT_TOMBSTONES = (
        "SELECT hash, '', listing, '', x'' FROM json_each(?) CROSS JOIN tombstones ON hash = value"
    )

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

    def try_writer_lock(self) -> bool:
        if self._lock is None:
            file = self._path.with_name(f"{self._path.name}-writer")
            _create_file(file, self._path)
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


def projections_file(log_path: Path) -> Path:
    return log_path.with_name(f"{log_path.name}-projections")


def transactions(log_path: Path, *, durable: bool) -> EngineTransactions:
    """Durable transactions are on the log's file. The others are on the projections' file."""
    path = log_path if durable else projections_file(log_path)
    engine = create_engine(
        URL.create("sqlite", database=str(path)),
        connect_args={"timeout": _BUSY_TIMEOUT_S},
        pool_size=8,
    )

    @event.listens_for(engine, "do_connect")
    def create(*_: object) -> None:
        _create_file(path, log_path)

    @event.listens_for(engine, "connect")
    def configure(connection: sqlite3.Connection, _: object) -> None:
        # The driver begins no transaction for a SELECT or a CREATE, so leave that to `begin` below.
        connection.isolation_level = None
        connection.execute(_FULL_FSYNC)
        connection.execute(_SECURE_DELETE)
        connection.execute("PRAGMA journal_mode = WAL")
        if connection.execute("PRAGMA page_count").fetchone()[0] <= 1:
            connection.execute(f"PRAGMA user_version = {SCRUBBABLE}")
        connection.execute(f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}")
        if not durable:
            # Checkpoint seldom: every batch changes many index pages, which a checkpoint rewrites.
            connection.execute("PRAGMA wal_autocheckpoint = 10000")

    @event.listens_for(engine, "begin")
    def begin(connection: Connection) -> None:
        # A writer takes its lock first. If it read first, its first write could fail at once with
        # "database is locked", without waiting for the lock.
        writes = connection.get_execution_options().get("writes")
        connection.exec_driver_sql("BEGIN IMMEDIATE" if writes else "BEGIN")

    @event.listens_for(engine, "handle_error")
    def explain_damage(context: ExceptionContext) -> None:
        if type(error := context.original_exception) is sqlite3.DatabaseError:
            advice = "" if durable else "; it holds only projections, so delete it and start again"
            raise TasktrailError("invalid", f"cannot read {path}: {error}{advice}", "db")

    writer: Engine = engine.execution_options(writes=True)
    return EngineTransactions(engine, engine, writer)
