"""Reporting a database that is unreachable, locked or full as the retryable `unavailable`."""

import sqlite3

import psycopg
import sqlalchemy.exc
from eventsourcing import persistence

from tasktrail.domain.wire.errors import TasktrailError, shorten

_TEMPORARY_ERRORS = (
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
    """The driver's message. SQLAlchemy's own would quote parameters, which are users' data."""
    return shorten(" ".join(str(getattr(error, "orig", error)).split()), 400)


class database_failures:
    """A context manager that turns the database's temporary errors into `unavailable`.

    It wraps every commit, so it is a class: `@contextmanager` takes several times as long.
    """

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if error is None:
            return
        # A rebuild may drop a projection's table while a query runs, and a retry then finds the
        # new table. SQLite reports this as an OperationalError, but PostgreSQL does not.
        cause = getattr(error, "orig", error)
        is_dropped = isinstance(cause, psycopg.errors.UndefinedTable)
        was_too_slow = isinstance(cause, psycopg.errors.IdleInTransactionSessionTimeout)
        if is_dropped or was_too_slow or isinstance(error, _TEMPORARY_ERRORS):
            message = f"the database is unavailable: {cause_of(error)}"
            raise TasktrailError("unavailable", message) from error
