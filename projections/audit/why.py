"""`audit.why`: following an event's causes, in the log itself."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from pydantic import Field, model_validator

from tasktrail.domain.access.who import READER
from tasktrail.domain.audit.views import EventInfo
from tasktrail.domain.log.events import Event
from tasktrail.domain.log.forgetting import was_forgotten
from tasktrail.domain.trees import node
from tasktrail.domain.wire.errors import TasktrailError
from tasktrail.domain.wire.messages import Base64Digest, Count, ListQuery, Name, Page
from tasktrail.domain.wire.paging import numeric_cursor, page
from tasktrail.domain.wire.values import BadValue
from tasktrail.projections.audit.forgotten_causes import forgotten_causes, listing_at
from tasktrail.projections.audit.other_causes import other_causes
from tasktrail.projections.audit.queries import describe, latest
from tasktrail.projections.engine import declare
from tasktrail.projections.engine.query_context import QueryContext

_OPEN_BRANCHES = 200
"""How many chains are followed side by side. The cursor has a position for each."""


class Why(ListQuery):
    """An event and the chain of its causes, newest first.

    Give the event's `position`, or the `id` of a job, tree, task or run to start from its latest
    event. With a tree's `id`, `node_id` asks why that node was appended.

    With `every_cause`, each event also names its `other_causes`, such as the start of the wait that
    a signal ended. Those are followed too, and each event is listed once.

    A chain that ends at a forgotten event says so in `forgotten_causes`.
    """

    id: Name | None = None
    node_id: Base64Digest | None = None
    position: Count | None = None
    every_cause: bool = False
    cursor: str | None = Field(default=None, min_length=1, max_length=20 * _OPEN_BRANCHES)

    @model_validator(mode="after")
    def _one_of_them(self) -> "Why":
        if (self.id is None) == (self.position is None) or (self.node_id and not self.id):
            raise BadValue("needs either id or position, and not both")
        return self


@declare.query("audit.why", who=READER, returns=Page[EventInfo])
def why(context: QueryContext, query: Why) -> dict[str, Any]:
    if query.cursor:
        pending = {numeric_cursor(part) or 0 for part in query.cursor.split("-")}
    else:
        pending = {_start(context, query)}
    start = max(pending)
    found = page(_causes(context, pending, query.every_cause), query.limit)
    if not found["items"]:
        if listing := listing_at(context.log, start):
            raise was_forgotten(f"the event at position {start}", listing, "position")
        raise TasktrailError("not_found", f"there is no event at position {start}", "position")
    return found


def _start(context: QueryContext, query: Why) -> int:
    if query.position is not None:
        return query.position
    if query.node_id:
        node_stream = partial(node.stream, query.id or "")
        return latest(context, query.node_id, [node_stream], "node_id").position
    return latest(context, query.id or "").position


def _causes(
    context: QueryContext, pending: set[int], every_cause: bool
) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield each event with the cursor after it. A chain ends at what the caller may not read.

    A cause is older than its effect. So if the newest goes first, chains that meet go on as one,
    and the pending positions are all that a later page needs.
    """
    while pending:
        pending.remove(position := max(pending))
        for event in filter(context.caller.may_see, context.log.at([position])):
            described = describe(event)
            if forgotten := forgotten_causes(context.log, event, every_cause):
                described["forgotten_causes"] = forgotten
            if event.cause:
                pending.add(event.cause)
            if every_cause and (others := _readable_other_causes(context, event)):
                described["other_causes"] = others
                for other in others:
                    if len(pending) < _OPEN_BRANCHES:
                        pending.add(other)
            yield "-".join(map(str, sorted(pending))), described


def _readable_other_causes(context: QueryContext, event: Event) -> list[int]:
    return [one.position for one in other_causes(context.log, event) if context.caller.may_see(one)]
