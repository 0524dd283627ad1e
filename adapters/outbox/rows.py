"""Looking after an outbox: creating it, listing its rows, and dealing with refused ones."""

from collections.abc import Sequence
from typing import Any, Literal

import orjson
from sqlalchemy import Delete, Engine, Row, Update, inspect, select
from sqlalchemy.schema import CreateIndex, CreateTable

from tasktrail.adapters.outbox.database import AppDatabase
from tasktrail.adapters.outbox.table import OUTBOX
from tasktrail.domain.wire.errors import TasktrailError
from tasktrail.domain.wire.messages import Refusal, Result

_IS_REFUSED = OUTBOX.c.due_at.is_(None)


class OutboxRow(Result):
    """A spawn that has no job yet. `error` is the server's answer to the last attempt."""

    id: int
    handler: str
    key: str | None
    status: Literal["waiting", "refused"]
    sender: str | None
    attempts: int
    error: Refusal | None


def create_table(db: str | Engine) -> None:
    """Create the outbox's table, unless the database has it."""
    with AppDatabase(db, create=True) as database, database.transaction() as connection:
        if connection.dialect.name == "postgresql":
            # Several processes of an app may start at once.
            connection.exec_driver_sql("SELECT pg_advisory_xact_lock(hashtext('tasktrail_outbox'))")
        connection.execute(CreateTable(OUTBOX, if_not_exists=True))
        for index in OUTBOX.indexes:
            # Even with IF NOT EXISTS, PostgreSQL would wait for every open transaction that spawns.
            if not inspect(connection).has_index(OUTBOX.name, str(index.name)):
                connection.execute(CreateIndex(index, if_not_exists=True))


def list_rows(
    db: str | Engine, *, refused: bool = False, after: int = 0, limit: int = 100
) -> list[OutboxRow]:
    """The rows with an id above `after`, oldest first. With `refused`, only the refused ones."""
    shown = (column for column in OUTBOX.c if column is not OUTBOX.c.request)
    wanted = select(*shown).where(OUTBOX.c.id > after).order_by(OUTBOX.c.id).limit(limit)
    if refused:
        wanted = wanted.where(_IS_REFUSED)
    with AppDatabase(db) as database, database.transaction() as connection:
        return [_view(row) for row in connection.execute(wanted)]


def _view(row: Row[Any]) -> OutboxRow:
    status = "refused" if row.due_at is None else "waiting"
    error = row.error and orjson.loads(row.error)
    return OutboxRow.model_validate({**row._asdict(), "status": status, "error": error})


def retry_refused(db: str | Engine, ids: Sequence[int] | None = None) -> int:
    """Have the relay send these refused rows again, or all of them. Returns how many."""
    again = OUTBOX.update().values(due_at=0, sender=None, attempts=0, error=None)
    return _change_refused(db, again, ids)


def drop_refused(db: str | Engine, ids: Sequence[int]) -> int:
    """Delete these refused rows, so that their jobs are never spawned. Returns how many."""
    return _change_refused(db, OUTBOX.delete(), ids)


def _change_refused(db: str | Engine, change: Update | Delete, ids: Sequence[int] | None) -> int:
    chosen = [_IS_REFUSED] if ids is None else [_IS_REFUSED, OUTBOX.c.id.in_(ids)]
    with AppDatabase(db) as database, database.transaction() as connection:
        if ids is not None:
            found = connection.scalars(select(OUTBOX.c.id).where(*chosen))
            if missing := set(ids) - set(found):
                message = f"the outbox has no refused row {min(missing)}, so nothing was changed"
                raise TasktrailError("not_found", message, "ids")
        return connection.execute(change.where(*chosen)).rowcount
