"""`data.ledger`: what is needed to apply each erasure again, to a restored backup."""

from collections.abc import Iterator
from datetime import datetime
from typing import Any

from sqlalchemy import select

from tasktrail.domain.access.who import ERASER_OR_AUDITOR
from tasktrail.domain.log.events import ENGINE
from tasktrail.domain.log.forgetting import Listing, Root
from tasktrail.domain.wire.messages import ListQuery, Page, Result
from tasktrail.domain.wire.paging import numeric_cursor, page
from tasktrail.domain.wire.times import rfc3339
from tasktrail.projections.audit.index import AuditIndex
from tasktrail.projections.engine import declare
from tasktrail.projections.engine.query_context import QueryContext


class GetLedger(ListQuery):
    """The `roots` of each erasure, oldest first, for `data.reapply`. They name nobody.

    A large erasure has several entries, whose roots belong together.
    """


class LedgerEntry(Result):
    erasure_id: int
    reason: str
    begun_at: datetime
    roots: list[Root]


class LedgerPage(Page[LedgerEntry]):
    """Part of the ledger of the log `log_id`. Pass `next` as the `cursor` to go on."""

    log_id: str


@declare.query("data.ledger", who=ERASER_OR_AUDITOR, returns=LedgerPage, reads=[AuditIndex])
def get_ledger(context: QueryContext, query: GetLedger) -> dict[str, Any]:
    if not context.caller.has("auditor"):
        context.caller.require("eraser", "data.ledger")
    entries = _entries(context, numeric_cursor(query.cursor))
    return page(entries, query.limit) | {"log_id": context.log_id}


def _entries(context: QueryContext, cursor: int | None) -> Iterator[tuple[int, dict[str, Any]]]:
    table = context.projection(AuditIndex).events
    # The engine's own listings are those of retention. They are most of them, and have no roots.
    wanted = select(table.c.position).where(
        table.c.type == Listing.event_name, table.c.principal != ENGINE
    )
    for row in context.scan(wanted, table.c.position, cursor):
        for event in context.log.at([row.position]):
            if (body := event.body_as(Listing)).roots:
                entry = body.model_dump(include={"erasure_id", "reason", "roots"})
                yield event.position, entry | {"begun_at": rfc3339(event.at)}
