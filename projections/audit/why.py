"""`audit.why`: following an event's causes, in the log itself."""

import itertools
from collections.abc import Iterator
from functools import partial
from typing import Any

from pydantic import model_validator

from tasktrail.domain.access.who import READER
from tasktrail.domain.audit.views import EventInfo
from tasktrail.domain.log.events import Event
from tasktrail.domain.trees import node
from tasktrail.domain.wire.errors import TasktrailError
from tasktrail.domain.wire.messages import Base64Digest, Count, ListQuery, Name, Page
from tasktrail.domain.wire.paging import numeric_cursor, page
from tasktrail.domain.wire.values import BadValue
from tasktrail.projections.audit.queries import describe, latest
from tasktrail.projections.engine import declare
from tasktrail.projections.engine.query_context import QueryContext


class Why(ListQuery):
    """An event and the chain of its causes, newest first.

    Give the event's `position`, or the `id` of a job, tree, task or run to start from its latest
    event. With a tree's `id`, `node_id` asks why that node was appended.
    """

    id: Name | None = None
    node_id: Base64Digest | None = None
    position: Count | None = None

    @model_validator(mode="after")
    def _one_of_them(self) -> "Why":
        if (self.id is None) == (self.position is None) or (self.node_id and not self.id):
            raise BadValue("needs either id or position, and not both")
        return self


@declare.query("audit.why", who=READER, returns=Page[EventInfo])
def why(context: QueryContext, query: Why) -> dict[str, Any]:
    resumed = numeric_cursor(query.cursor)
    position = query.position if resumed is None else resumed
    if position is None and query.node_id:
        node_stream = partial(node.stream, query.id or "")
        position = latest(context, query.node_id, [node_stream], "node_id").position
    elif position is None:
        position = latest(context, query.id or "").position
    causes = _causes(context, position)
    first = next(causes, None)
    if first is None:
        raise TasktrailError("not_found", f"there is no event at position {position}", "position")
    events = itertools.chain([first], causes)
    return page(((event.cause or 0, describe(event)) for event in events), query.limit)


def _causes(context: QueryContext, position: int | None) -> Iterator[Event]:
    """Yield the event and its causes, and stop at one that the caller may not read."""
    while position:
        found = context.log.at([position])
        if not found or not context.caller.may_see(found[0]):
            return
        yield found[0]
        position = found[0].cause
