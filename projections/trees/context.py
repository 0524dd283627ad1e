"""The query `tree.context`."""

import hashlib
import re
from collections.abc import Hashable
from functools import cache
from itertools import islice
from threading import Lock
from typing import Any
from weakref import ref

import orjson
from cachetools import LRUCache
from pydantic import Field

from tasktrail.domain import limits
from tasktrail.domain.access.who import READER
from tasktrail.domain.jobs.views import View
from tasktrail.domain.trees.drafts import Audience, Strategy, SubtaskResults, hidden_from
from tasktrail.domain.trees.tools import handler_of
from tasktrail.domain.trees.views import ContextPage, node_view
from tasktrail.domain.wire.canonical import fingerprint
from tasktrail.domain.wire.errors import TasktrailError
from tasktrail.domain.wire.messages import Base64Digest, Count, Leased, Name
from tasktrail.domain.wire.paging import bad_cursor
from tasktrail.projections.engine import declare
from tasktrail.projections.engine.memory import NotInMemory
from tasktrail.projections.engine.projection import restriction_in
from tasktrail.projections.engine.query_context import QueryContext
from tasktrail.projections.jobs.handlers import Handlers, registration_at
from tasktrail.projections.trees import selection
from tasktrail.projections.trees.index import ContextIndex
from tasktrail.projections.trees.nodes import rights_of_call
from tasktrail.projections.trees.sources import Nodes, nodes_of
from tasktrail.projections.trees.walking import Visit

_CURSOR = re.compile(r"([0-9]{1,18}):([0-9]{1,18}):(\S+)")
_MARK = re.compile(r"([0-9]{1,18}):[0-9a-f]{32}")
_LONG_SELECTIONS = 8
_RESULT_OF_BYTES = 64
_NODES_FROM_MEMORY = 200


class SelectContext(Leased):
    """A node's context, oldest first. A long answer has several pages.

    `limit` keeps the last n nodes, and `until` keeps those after a node. With `position`, the
    context is as it was then. `seen_by` leaves out the nodes that an `acl` hides from that call.

    To avoid reading the same nodes again, send the `mark` of an earlier answer as `known`. If the
    context begins with that answer's nodes, they are left out.
    """

    tree_id: Name
    node_id: Base64Digest
    strategy: Strategy = "lineage"
    subtask_results: SubtaskResults = "terminal-visible"
    limit: int | None = Field(default=None, ge=1, lt=2**63)
    until: Base64Digest | None = None
    audience: Audience | None = None
    position: Count | None = None
    seen_by: Base64Digest | None = None
    cursor: Name | None = None
    known: Name | None = None


# A selection is found backwards but paged forwards, so without this cache every page would repeat
# the whole search. An evicted selection can be found again, since the cursor names the position.
# The size of a very long selection is capped so that it always fits, or paging through it would
# take quadratic time.
_unread: LRUCache[Hashable, list[Visit]] = LRUCache(
    limits.CACHED_PATH_STEPS,
    getsizeof=lambda visits: min(len(visits), limits.CACHED_PATH_STEPS // _LONG_SELECTIONS),
)
_unread_lock = Lock()


@declare.query(
    "tree.context",
    who=READER,
    returns=ContextPage,
    reads=[ContextIndex],
    also_reads=lambda query: [Handlers] if query.audience else [],
    tries_memory=True,
)
def select_context(context: QueryContext, query: SelectContext) -> dict[str, Any]:
    nodes = nodes_of(context, query.tree_id)
    upto = context.position if query.position is None else query.position
    done = 0
    if query.cursor:
        if context.is_in_memory:
            raise NotInMemory
        if not (cursor := _CURSOR.fullmatch(query.cursor)):
            raise bad_cursor()
        if cursor[3] != _rights(context):
            message = "the caller's rights have changed since the first page; ask for that again"
            raise TasktrailError("conflict", message, "cursor", "rights_changed")
        upto, done = int(cursor[1]), int(cursor[2])
    upto = min(upto, context.position)
    unread = None
    if query.cursor:
        with _unread_lock:
            unread = _unread.pop(_selection_key(context, query, upto), None)
    chosen = unread or _select(context, nodes, query, upto)[::-1]
    is_nested = query.subtask_results == "terminal-nested"
    kept = 0
    known = None if query.cursor else _MARK.fullmatch(query.known or "")
    if known and query.known == _mark(nodes, chosen[: int(known[1])], is_nested):
        kept = done = int(known[1])

    visits, room = [], limits.PAGE_BYTES
    for visit in islice(chosen, done, done + limits.PAGE_ITEMS):
        if (room := room - visit.size - _RESULT_OF_BYTES) < 0:
            break
        visits.append(visit)
    done += len(visits)
    is_last = done >= len(chosen)
    if context.is_in_memory and (not is_last or len(visits) > _NODES_FROM_MEMORY):
        raise NotInMemory
    if not is_last:
        with _unread_lock:
            _unread[_selection_key(context, query, upto)] = chosen
    return {
        "items": _views(nodes, visits, is_nested),
        "next": None if is_last else f"{upto}:{done}:{_rights(context)}",
        "kept": kept,
        "mark": _mark(nodes, chosen, is_nested) if is_last else None,
    }


def _selection_key(context: QueryContext, query: SelectContext, upto: int) -> Hashable:
    asked = query.model_dump(exclude={"cursor", "position", "stale", "known"}).values()
    return (ref(context.log), context.caller, upto, *asked)


def _rights(context: QueryContext) -> str:
    return fingerprint([sorted(context.caller.parties), sorted(context.caller.roles)])


def _mark(nodes: Nodes, visits: list[Visit], is_nested: bool) -> str:
    """Hash a selection, so that a later query can tell whether it begins with the same nodes.

    A restored backup can have other nodes at the same positions, so the hash also covers the newest
    node's salted bytes.
    """
    positions = [visit.position for visit in visits]
    calls = [visit.is_terminal and visit.parent for visit in visits] if is_nested else []
    digest = hashlib.sha256(orjson.dumps([positions, calls]))
    for newest in nodes.events([max(positions)]) if positions else ():
        digest.update(newest.state)
    return f"{len(visits)}:{digest.hexdigest()[:32]}"


def _select(context: QueryContext, nodes: Nodes, query: SelectContext, upto: int) -> list[Visit]:
    start, owner = nodes.readable(query.node_id, "node_id", upto)
    until = None
    if query.until:
        until, _ = nodes.readable(query.until, "until", upto)
    reads_tree = context.caller.may_read(owner)
    call = rights_of_call(context, query.tree_id, query.seen_by) if query.seen_by else None

    @cache
    def is_hidden(tool: str, by_definition: str | None) -> bool:
        """Go by the options of the tool that would run: see `commands/trees/call_jobs.py`."""
        registered = registration_at(context, handler_of(tool), upto)
        if registered is None and by_definition is not None:
            return query.audience in by_definition.split()
        registered = registered or registration_at(context, handler_of(tool, owner), upto) or {}
        return query.audience in hidden_from(registered.get("render_options"))

    def shows(visit: Visit) -> bool:
        if query.audience and visit.tool and is_hidden(visit.tool, visit.hidden_from):
            return False
        if call and not call.may_read(owner, restriction_in(visit.restriction)):
            return False
        return context.may_read(owner, visit.restriction) if visit.restriction else reads_tree

    walker = nodes.walker(upto, query.limit or limits.PAGE_ITEMS)
    if query.strategy == "flattened":
        return selection.flattened(walker, start, shows, query.limit, until)
    return selection.lineage(walker, start, shows, query.limit, until, query.subtask_results)


def _views(nodes: Nodes, visits: list[Visit], is_nested: bool) -> list[View]:
    events = nodes.events([visit.position for visit in visits])
    views = {event.position: node_view(event) for event in events}
    results = [visit for visit in visits if is_nested and visit.is_terminal]
    ids = nodes.ids([visit.parent or 0 for visit in results]) if results else {}
    for visit in results:
        views[visit.position]["result_of"] = ids[visit.parent or 0]
    return [views[visit.position] for visit in visits]
