"""Opening the app's database, for the relay and for those who look after its outbox."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Self

import psycopg
from sqlalchemy import URL, Connection, Engine, create_engine, inspect
from sqlalchemy.exc import DBAPIError

from tasktrail.adapters.outbox.table import NAME
from tasktrail.adapters.store.failures import cause_of, database_failures
from tasktrail.adapters.store.postgres.sessions import connection_options
from tasktrail.domain.wire.errors import TasktrailError


class AppDatabase:
    def __init__(self, db: str | Engine, *, create: bool = False) -> None:
        """Without `create`, a database that has no outbox is an error."""
        self._is_ours = not isinstance(db, Engine)
        self._engine = db if isinstance(db, Engine) else _engine_for(db, create)
        try:
            with self.transaction() as connection:
                if not (create or inspect(connection).has_table(NAME)):
                    message = f"the database has no table {NAME}; see `tasktrail outbox create`"
                    raise TasktrailError("not_found", message, "db")
        except BaseException:
            self.close()
            raise

    @contextmanager
    def transaction(self) -> Iterator[Connection]:
        try:
            with database_failures(), self._engine.begin() as connection:
                if connection.dialect.name == "sqlite":
                    # A request may be personal, so a deleted one must not stay in a free page.
                    connection.exec_driver_sql("PRAGMA secure_delete = ON")
                yield connection
        except DBAPIError as error:
            message = f"the outbox cannot be used: {cause_of(error)}"
            raise TasktrailError("invalid", message, "db") from None

    def close(self) -> None:
        if self._is_ours:
            self._engine.dispose()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _engine_for(url: object, create: bool) -> Engine:
    if not isinstance(url, str):
        message = f"db must be a URL or an Engine that is not async, not {type(url).__name__}"
        raise TasktrailError("invalid", message, "db")
    scheme, _, rest = url.partition("://")
    # The app's own URL may name a driver, such as an async one. The relay uses its own.
    kind = scheme.partition("+")[0]
    if kind in ("postgresql", "postgres"):
        options = connection_options(f"postgresql://{rest}")
        return create_engine(
            "postgresql+psycopg://",
            creator=lambda: psycopg.connect(**options),
            hide_parameters=True,
        )
    if kind != "sqlite" or not rest.startswith("/") or rest in ("/", "/:memory:"):
        message = "a database URL is sqlite:///FILE or postgresql://USER@HOST/DATABASE"
        raise TasktrailError("invalid", message, "db")
    path = Path(rest[1:]).expanduser().resolve()
    if not (create or path.exists()):
        raise TasktrailError("not_found", f"there is no database at {path}", "db")
    return create_engine(URL.create("sqlite", database=str(path)), hide_parameters=True)
