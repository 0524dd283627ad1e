"""The query `audit.positions`: the places in the log at which something has changed."""

import math
from typing import Any

from pydantic import Field
from sqlalchemy import func, or_, select

from tasktrail.domain import limits
from tasktrail.domain.access.who import READER
from tasktrail.domain.wire.messages import Name, Query, Result
from tasktrail.projections.audit.index import AuditIndex
from tasktrail.projections.audit.queries import latest
from tasktrail.projections.engine import declare
from tasktrail.projections.engine.query_context import QueryContext


class GetPositions(Query):
    """The positions of the own events of the job, tree, task or run with this `id`, in order.

    If there are more than `limit`, it gives the first, the last, and some at even steps between.
    """

    id: Name
    limit: int = Field(default=limits.DEFAULT_PAGE_ITEMS, ge=2, le=limits.PAGE_ITEMS)


class Positions(Result):
    positions: list[int]
    count: int


@declare.query("audit.positions", who=READER, returns=Positions, reads=[AuditIndex])
def get_positions(context: QueryContext, query: GetPositions) -> dict[str, Any]:
    events = context.projection(AuditIndex).events
    is_own = (events.c.stream == latest(context, query.id).stream, context.visible(events))
    count = context.connection.scalar(select(func.count()).select_from(events).where(*is_own)) or 0
    step = max(1, math.ceil((count - 1) / (query.limit - 1)))
    ranked = select(events.c.position, func.row_number().over(order_by=events.c.position))
    position, rank = ranked.where(*is_own).subquery().c
    wanted = select(position).where(or_((rank - 1) % step == 0, rank == count)).order_by(position)
    return {"positions": list(context.connection.scalars(wanted)), "count": count}
