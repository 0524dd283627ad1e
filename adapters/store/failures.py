"""Turning a database that is away, locked or full into one retryable error."""

import sqlite3

import psycopg
import sqlalchemy.exc
from eventsourcing import persistence

from tasktrail.domain.wire.errors import TasktrailError, shorten

_PASSING = (
    persistence.OperationalError,
    persistence.InterfaceError,
    psycopg.OperationalError,
    psycopg.InterfaceError,
    sqlite3.OperationalError,
    sqlalchemy.exc.OperationalError,
    sqlalchemy.exc.InterfaceError,
    sqlalchemy.exc.TimeoutError,
)


def cause_of(error: BaseException) -> str:
    # SQLAlchemy's own message quotes the statement and its parameters, which are users' data.
    return shorten(" ".join(str(getattr(error, "orig", error)).split()), 400)


class database_failures:
    """A class, since it wraps each commit and a generator would cost several times as much."""

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if error is None:
            return
        # A projection's table may be dropped under a query, which SQLite counts as passing too.
        is_dropped = isinstance(getattr(error, "orig", error), psycopg.errors.UndefinedTable)
        if is_dropped or isinstance(error, _PASSING):
            message = f"the database is unavailable: {cause_of(error)}"
            raise TasktrailError("unavailable", message) from error
