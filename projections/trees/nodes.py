"""Reading nodes: `tree.get`, `tree.watch` and `tree.locate`."""

from collections.abc import Iterable, Iterator
from itertools import accumulate, islice
from typing import Any

from pydantic import Field
from sqlalchemy import Row as StoredRow
from sqlalchemy import select

from tasktrail.domain import limits
from tasktrail.domain.access.access import Access
from tasktrail.domain.access.callers import Caller
from tasktrail.domain.access.who import READER
from tasktrail.domain.jobs import job
from tasktrail.domain.jobs.views import View
from tasktrail.domain.log.events import Event
from tasktrail.domain.trees import tree, views
from tasktrail.domain.trees.events import Grew
from tasktrail.domain.trees.node import job_id_of
from tasktrail.domain.trees.tree import stream as tree_stream
from tasktrail.domain.wire.errors import TasktrailError
from tasktrail.domain.wire.messages import (
    Base64Digest,
    Count,
    Leased,
    ListQuery,
    Name,
    Page,
    Query,
    Result,
    WaitTimeout,
)
from tasktrail.domain.wire.paging import chunks, numeric_cursor, page
from tasktrail.projections.engine import bulk, declare
from tasktrail.projections.engine.lookups import LongPoll
from tasktrail.projections.engine.projection import restriction_in
from tasktrail.projections.engine.query_context import QueryContext, without_index
from tasktrail.projections.trees.index import ContextIndex, is_node


class GetNodes(ListQuery, Leased):
    """A tree's nodes, in the order in which they were appended.

    `node_ids` asks for only those nodes, and skips ids that the tree does not have. `seen_by`
    leaves out the nodes that an `acl` hides from that call.
    """

    tree_id: Name
    seen_by: Base64Digest | None = None
    node_ids: list[Base64Digest] | None = Field(default=None, max_length=limits.PAGE_ITEMS)


class WatchNodes(ListQuery):
    """The nodes appended after `position`, as soon as there is one or the time is up."""

    tree_id: Name
    position: Count = 0
    timeout_s: WaitTimeout = limits.DEFAULT_WAIT_S


def readable_node(
    context: QueryContext, tree_id: str, node_id: str, field: str, upto: int
) -> tuple[int, str]:
    """Return the position and the owner of a node that the caller may read."""
    statement = f"""
        SELECT position, owner, restriction FROM {context.projection(ContextIndex).nodes.name}
        WHERE {is_node(":tree_id", ":node_id")}"""
    for position, owner, restriction in bulk.fetch(
        context.connection, statement, node_id=node_id, tree_id=tree_id
    ):
        if position <= upto and context.may_read(owner, restriction):
            return position, owner
    _reads_whole_tree(context, tree_id)
    raise views.no_such_node(node_id, field)


def rights_of_call(context: QueryContext, tree_id: str, node_id: str) -> Caller:
    """Return a caller with the rights that the call's code has within its own tree."""
    spawned = context.find_event(job.stream(job_id_of(tree_id, node_id)))
    if spawned and context.caller.may_see(spawned):
        return Access().acting_for(spawned.owner or "", spawned.restriction)
    raise views.no_such_node(node_id, "seen_by")


def _reads_whole_tree(context: QueryContext, tree_id: str) -> bool:
    """Whether the caller may read the tree, and not only nodes whose `acl` lists the caller.

    Raises `not_found` if the caller may read neither.
    """
    created = context.find_event(tree.stream(tree_id))
    if created and context.caller.may_see(created):
        return True
    nodes = context.projection(ContextIndex).nodes
    granted = select(nodes.c.position).where(nodes.c.position.in_(_granted(context, tree_id)))
    if context.connection.execute(granted.where(context.readable(nodes)).limit(1)).first() is None:
        raise views.no_such_tree(tree_id)
    return False


def _granted(context: QueryContext, tree_id: str) -> Any:
    readers = context.projection(ContextIndex).readers
    listed = readers.c.reader.in_(sorted(context.caller.parties))
    return select(readers.c.position).where(readers.c.tree_id == tree_id, listed)


def readable_rows(
    context: QueryContext,
    tree_id: str,
    after: int | None,
    node_ids: list[str] | None = None,
    *,
    backwards: bool = False,
) -> Iterator[StoredRow[Any]]:
    nodes = context.projection(ContextIndex).nodes
    wanted = nodes.select().filter_by(tree_id=tree_id)
    if not _reads_whole_tree(context, tree_id):
        wanted = wanted.where(nodes.c.position.in_(_granted(context, tree_id)))
    if node_ids is not None:
        # Look the nodes up first. In one query, the database would scan the whole tree in order.
        named = select(nodes.c.position).where(nodes.c.node_id.in_(node_ids))
        found = context.connection.scalars(
            named.where(without_index(nodes.c.tree_id) == tree_id)
        ).all()
        wanted = nodes.select().where(nodes.c.position.in_(found))
    rows = context.scan(wanted, nodes.c.position, after, backwards=backwards)
    return (row for row in rows if context.may_read(row.owner, row.restriction))


def with_nodes(
    context: QueryContext, rows: Iterable[StoredRow[Any]]
) -> Iterator[tuple[StoredRow[Any], View]]:
    return ((row, views.node_view(event)) for row, event in with_events(context, rows))


def with_events(
    context: QueryContext, rows: Iterable[StoredRow[Any]]
) -> Iterator[tuple[StoredRow[Any], Event]]:
    """Yield each row with its node's event. They are read from the log about a page at a time."""
    for unread in chunks(rows, limits.PAGE_ITEMS):
        while unread:
            sizes = accumulate(row.size for row in unread)
            count = max(1, sum(size <= limits.PAGE_BYTES for size in sizes))
            taken, unread = unread[:count], unread[count:]
            events = {one.position: one for one in context.log.at([row.position for row in taken])}
            yield from ((row, events[row.position]) for row in taken)


def _page(context: QueryContext, rows: Iterable[StoredRow[Any]], limit: int) -> dict[str, Any]:
    found = with_nodes(context, islice(rows, limit + 1))
    return page(((row.position, node) for row, node in found), limit)


@declare.query("tree.get", who=READER, returns=Page[views.Node], reads=[ContextIndex])
def get_nodes(context: QueryContext, query: GetNodes) -> dict[str, Any]:
    rows = readable_rows(context, query.tree_id, numeric_cursor(query.cursor), query.node_ids)
    if query.seen_by:
        call = rights_of_call(context, query.tree_id, query.seen_by)
        rows = (row for row in rows if call.may_read(row.owner, restriction_in(row.restriction)))
    return _page(context, rows, query.limit)


_UNTIL_THERE_ARE_NODES = LongPoll(
    stream=lambda query: tree_stream(query.tree_id),
    events=(Grew,),
    is_met=lambda found: bool(found["items"]),
)


@declare.query(
    "tree.watch",
    who=READER,
    returns=views.NewNodes,
    reads=[ContextIndex],
    long_poll=_UNTIL_THERE_ARE_NODES,
)
def watch_nodes(context: QueryContext, query: WatchNodes) -> dict[str, Any]:
    after = numeric_cursor(query.cursor) or query.position
    rows = readable_rows(context, query.tree_id, after)
    found = _page(context, rows, query.limit)
    return found | {"position": int(found["next"] or max(after, context.position))}


class LocateNode(Query):
    """The tree that has this node. If several readable trees do, the one that had it first."""

    node_id: Base64Digest


class Located(Result):
    tree_id: str


@declare.query("tree.locate", who=READER, returns=Located, reads=[ContextIndex])
def locate_node(context: QueryContext, query: LocateNode) -> dict[str, Any]:
    nodes = context.projection(ContextIndex).nodes
    wanted = select(nodes.c.tree_id, nodes.c.owner, nodes.c.restriction).filter_by(
        node_id=query.node_id
    )
    for row in context.connection.execute(wanted.order_by(nodes.c.position)):
        if context.may_read(row.owner, row.restriction):
            return {"tree_id": row.tree_id}
    raise TasktrailError("not_found", f"there is no node {query.node_id}", "node_id")
