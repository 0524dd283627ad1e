"""Transactions on a SQLAlchemy engine. A temporary failure is raised as `unavailable`."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from sqlalchemy import Connection, Engine, Executable

from tasktrail.adapters.store.failures import database_failures


@dataclass
class EngineTransactions:
    engine: Engine
    reader: Engine
    writer: Engine
    alteration_lock: Executable | None = None
    """The lock that `altering` takes. SQLite needs none, since it has one writer at a time."""

    @property
    def has_own_process(self) -> bool:
        return self.engine.dialect.name != "sqlite"

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        with database_failures(), self.reader.connect() as connection:
            # Begin now: SQLAlchemy does not see the statements that go straight to the driver.
            connection.begin()
            yield connection

    @contextmanager
    def writing(self) -> Iterator[Connection]:
        with database_failures(), self.writer.begin() as connection:
            yield connection

    @contextmanager
    def altering(self) -> Iterator[Connection]:
        """A writing transaction that only one process can be in at a time."""
        with self.writing() as connection:
            if self.alteration_lock is not None:
                connection.execute(self.alteration_lock)
            yield connection

    @contextmanager
    def opening(self) -> Iterator[Connection]:
        """As `altering`, for a server that starts. If it is cut off, the lock soon comes free.

        Nobody else would end its session, since it is not the writer.
        """
        with self.writing() as connection:
            if self.alteration_lock is not None:
                connection.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = '5s'")
                connection.execute(self.alteration_lock)
            yield connection

    def write_back(self) -> None:
        """Move SQLite's write-ahead log into its file, so that no commit has to do much of that."""
        if not self.has_own_process:
            with database_failures(), self.engine.connect() as connection:
                connection.connection.cursor().execute("PRAGMA wal_checkpoint(PASSIVE)")

    def close(self) -> None:
        self.engine.dispose()
