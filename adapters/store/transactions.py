"""Transactions on a SQLAlchemy engine, with the database's failures as `unavailable`."""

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
    """Needed where a writing transaction does not already exclude all others."""

    @property
    def has_own_process(self) -> bool:
        return self.engine.dialect.name != "sqlite"

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        with database_failures(), self.reader.connect() as connection:
            connection.begin()  # A statement that goes straight to the driver would not.
            yield connection

    @contextmanager
    def writing(self) -> Iterator[Connection]:
        with database_failures(), self.writer.begin() as connection:
            yield connection

    @contextmanager
    def altering(self) -> Iterator[Connection]:
        with self.writing() as connection:
            if self.alteration_lock is not None:
                connection.execute(self.alteration_lock)
            yield connection

    def close(self) -> None:
        self.engine.dispose()
