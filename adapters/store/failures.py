"""Turning a database that is away, locked or full into one retryable error."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager

import psycopg
import sqlalchemy.exc
from eventsourcing import persistence

from tasktrail.domain.errors import TasktrailError, shorten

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


def _unavailable(error: BaseException) -> TasktrailError:
    return TasktrailError("unavailable", f"the database is unavailable: {cause_of(error)}")


@contextmanager
def database_failures() -> Iterator[None]:
    try:
        yield
    except _PASSING as error:
        raise _unavailable(error) from error
    except (sqlalchemy.exc.ProgrammingError, psycopg.ProgrammingError) as error:
        # A projection's table may be dropped under a query, as SQLite reports with the above.
        if isinstance(getattr(error, "orig", error), psycopg.errors.UndefinedTable):
            raise _unavailable(error) from error
        raise
