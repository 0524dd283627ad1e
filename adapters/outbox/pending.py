"""The relay's two transactions: taking the rows that are due, and recording what came of them."""

import time
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import orjson
from sqlalchemy import ColumnElement, func, or_, select

from tasktrail.adapters.outbox.database import AppDatabase
from tasktrail.adapters.outbox.table import OUTBOX
from tasktrail.domain import limits
from tasktrail.domain.wire.errors import TasktrailError

_BATCH_ROWS = 100
_BATCH_CHARS = 4 * limits.MIB
_LONGEST_DELAY_S = 30


class Pending(NamedTuple):
    id: int
    handler: str
    request: str
    attempts: int


def may_pass(error: TasktrailError) -> bool:
    """Whether a row is worth sending again by itself."""
    return error.retryable or error.code == "internal" or error.reason == "upload_missing"


def _is_due(sender: str) -> tuple[ColumnElement[bool], ...]:
    is_free = or_(OUTBOX.c.sender.is_(None), OUTBOX.c.sender == sender)
    return OUTBOX.c.due_at <= int(time.time()), is_free


def has_any_due(database: AppDatabase) -> bool:
    wanted = select(OUTBOX.c.id).where(OUTBOX.c.due_at <= int(time.time())).limit(1)
    with database.transaction() as connection:
        return connection.scalar(wanted) is not None


def take(database: AppDatabase, sender: str) -> list[Pending]:
    """Take the oldest rows that are due, and tie them to `sender`.

    A `command_id` counts only for one principal in one namespace. So once a row may have been
    sent, a relay that is anyone else must leave it alone. There is no cursor, since a transaction
    with a lower id can commit later.
    """
    sizes = select(OUTBOX.c.id, func.length(OUTBOX.c.request)).where(*_is_due(sender))
    sizes = sizes.order_by(OUTBOX.c.due_at, OUTBOX.c.id).limit(_BATCH_ROWS)
    with database.transaction() as connection:
        ids, room = [], _BATCH_CHARS
        for row_id, size in connection.execute(sizes).all():
            if room > 0:
                ids.append(row_id)
                room -= size
    if not ids:
        return []
    tie = OUTBOX.update().where(OUTBOX.c.id.in_(ids), *_is_due(sender)).values(sender=sender)
    columns = [OUTBOX.c[name] for name in Pending._fields]
    with database.transaction() as connection:
        return sorted(Pending(*row) for row in connection.execute(tie.returning(*columns)))


def record(
    database: AppDatabase, done: Sequence[Pending], failed: Mapping[Pending, TasktrailError]
) -> None:
    with database.transaction() as connection:
        connection.execute(OUTBOX.delete().where(OUTBOX.c.id.in_([row.id for row in done])))
        for row, error in failed.items():
            delay_s = min(2 ** min(row.attempts + 1, 10), _LONGEST_DELAY_S)
            changes = {
                "due_at": int(time.time()) + delay_s if may_pass(error) else None,
                "attempts": row.attempts + 1,
                "error": orjson.dumps(error.to_wire()).decode(),
            }
            connection.execute(OUTBOX.update().filter_by(id=row.id).values(changes))


def other_senders(database: AppDatabase, sender: str) -> list[str]:
    """Who else has rows that are still to be sent."""
    wanted = select(OUTBOX.c.sender).where(OUTBOX.c.due_at.is_not(None), OUTBOX.c.sender != sender)
    with database.transaction() as connection:
        return sorted(connection.scalars(wanted.distinct()))
