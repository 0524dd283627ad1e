"""`tree.info`, `tree.list`, `tree.view` and `tree.turn`."""

from collections.abc import Iterator
from itertools import takewhile
from typing import Any

import orjson
from pydantic import model_validator
from sqlalchemy import Row as StoredRow
from sqlalchemy import Select, func, select

from tasktrail.domain import limits
from tasktrail.domain.access.who import ANY_READER, READER
from tasktrail.domain.jobs.events import LIVE
from tasktrail.domain.jobs.views import View
from tasktrail.domain.trees import views
from tasktrail.domain.trees.events import CallAsked, TurnEnded, TurnQueued, TurnStarted
from tasktrail.domain.trees.node import job_id_of
from tasktrail.domain.trees.tree import keyed_id
from tasktrail.domain.trees.tree import stream as tree_stream
from tasktrail.domain.wire.errors import TasktrailError
from tasktrail.domain.wire.messages import Count, Leased, ListQuery, Name, Page, Tags, WaitTimeout
from tasktrail.domain.wire.paging import chunks, numeric_cursor, page
from tasktrail.domain.wire.values import BadValue
from tasktrail.projections.engine import declare
from tasktrail.projections.engine.lookups import LongPoll
from tasktrail.projections.engine.memory import NotInMemory
from tasktrail.projections.engine.query_context import QueryContext, with_tags
from tasktrail.projections.engine.words import is_found_by
from tasktrail.projections.jobs.jobs import Jobs
from tasktrail.projections.trees.index import ContextIndex
from tasktrail.projections.trees.nodes import readable_rows, with_events, with_nodes
from tasktrail.projections.trees.recent import recent_tree
from tasktrail.projections.trees.states import Trees, turn_change, turn_key

_CALLS_AT_ONCE = 256


class GetTree(Leased):
    """One tree, by its `tree_id` or by the `key` that the caller made it under."""

    tree_id: Name | None = None
    key: Name | None = None

    @model_validator(mode="after")
    def _one_of_them(self) -> "GetTree":
        if (self.tree_id is None) == (self.key is None):
            raise BadValue("needs either tree_id or key, and not both")
        return self


class ListTrees(ListQuery):
    """Trees in the order of their creation. `text` is the start of the id, or part of the key."""

    text: Name | None = None
    status: views.TreeStatus | None = None
    tags: Tags | None = None
    newest_first: bool = False


class ViewTree(ListQuery):
    """As `tree.get`, with each node's depth and each call's state.

    The nodes' links give the nesting. With `position`, it lists the nodes that had been appended by
    then, in their present states.
    """

    tree_id: Name
    newest_first: bool = False
    position: Count | None = None


class GetTurn(Leased):
    """A turn, as soon as it has ended or waits for a signal, or the time is up."""

    tree_id: Name
    turn: Count
    timeout_s: WaitTimeout = limits.DEFAULT_WAIT_S


def _select_trees(tables: Trees) -> Select[Any]:
    trees, turns = tables.trees, tables.turns
    newest = select(func.max(turns.c.turn)).where(turns.c.tree_id == trees.c.tree_id)
    return select(trees, newest.scalar_subquery().label("turns"))


def _view(row: StoredRow[Any]) -> View:
    return {
        **orjson.loads(row.creation),
        **({"tool_settings": orjson.loads(row.settings)} if row.settings else {}),
        "turns": row.turns or 0,
        **views.state_fields(row.busy, row.paused, row.size, row.tip),
    }


def _readable_tree(context: QueryContext, tree_id: str) -> StoredRow[Any] | None:
    tables = context.projection(Trees)
    trees = tables.trees
    wanted = _select_trees(tables).where(trees.c.tree_id == tree_id, context.readable(trees))
    return context.connection.execute(wanted).first()


@declare.query("tree.info", who=READER, returns=views.TreeInfo, reads=[Trees])
def get_tree(context: QueryContext, query: GetTree) -> View:
    first_id = keyed_id(context.log_id, context.caller.name, query.key or "")
    tree_id = query.tree_id or context.id_for_key(first_id, tree_stream)
    if row := _readable_tree(context, tree_id):
        return _view(row)
    if query.key:
        message = f"{context.caller.name} has made no tree with key {query.key!r}"
        raise TasktrailError("not_found", message, "key")
    raise views.no_such_tree(tree_id)


@declare.query("tree.list", who=ANY_READER, returns=Page[views.TreeInfo], reads=[Trees])
def list_trees(context: QueryContext, query: ListTrees) -> View:
    tables = context.projection(Trees)
    trees = tables.trees
    wanted = _select_trees(tables).where(context.visible(trees))
    if query.status:
        wanted = wanted.where(trees.c.busy == (query.status == "busy"))
    if query.text:
        wanted = wanted.where(is_found_by(query.text, trees.c.tree_id, trees.c.words))
    wanted = with_tags(wanted, tables.tags, query.tags)
    after = numeric_cursor(query.cursor)
    rows = context.scan(
        wanted, wanted.selected_columns.position, after, backwards=query.newest_first
    )
    return page(((row.position, _view(row)) for row in rows), query.limit)


@declare.query(
    "tree.view", who=READER, returns=Page[views.NodeInfo], reads=[ContextIndex, Trees, Jobs]
)
def view_tree(context: QueryContext, query: ViewTree) -> View:
    upto = context.position if query.position is None else min(query.position, context.position)
    after = numeric_cursor(query.cursor)
    if query.newest_first:
        after = min(after or upto + 1, upto + 1)
    rows = readable_rows(context, query.tree_id, after, backwards=query.newest_first)
    rows = takewhile(lambda row: row.position <= upto, rows)
    return page(_with_states(context, query.tree_id, rows), query.limit)


def _with_states(
    context: QueryContext, tree_id: str, rows: Iterator[StoredRow[Any]]
) -> Iterator[tuple[int, View]]:
    calls = context.projection(Trees).calls
    jobs = context.projection(Jobs).jobs
    status = select(jobs.c.status).where(jobs.c.job_id == calls.c.job_id).scalar_subquery()
    for chunk in chunks(rows, _CALLS_AT_ONCE):
        job_ids = {row.position: job_id_of(tree_id, row.node_id) for row in chunk if row.tool}
        wanted = select(calls, status.label("status")).where(calls.c.job_id.in_(job_ids.values()))
        found = {call.job_id: call for call in context.connection.execute(wanted)}
        for row, event in with_events(context, chunk):
            view = {"node": views.node_view(event), "depth": row.depth}
            view |= {"position": event.position, "by": event.principal}
            if call := found.get(job_ids.get(row.position)):
                has_live_job = call.state == "queued" and call.status in LIVE
                view["state"] = call.status if has_live_job else call.state
                view["outcome"] = call.outcome
                view["job_id"] = call.job_id if call.started else None
            elif row.tool:
                view["state"] = "imported"
            yield row.position, view


_UNTIL_THE_TURN_RESTS = LongPoll(
    stream=lambda query: tree_stream(query.tree_id),
    events=(TurnEnded, CallAsked),
    is_met=lambda turn: turn["status"] not in ("queued", "running"),
)


@declare.query(
    "tree.turn",
    who=READER,
    returns=views.Turn,
    reads=[ContextIndex, Trees, Jobs],
    long_poll=_UNTIL_THE_TURN_RESTS,
    tries_memory=True,
)
def get_turn(context: QueryContext, query: GetTurn) -> View:
    view: View = {"tree_id": query.tree_id, "turn": query.turn, "node_ids": [], "wait": None}
    if context.is_in_memory:
        return view | _recent_turn(context, query)
    if _readable_tree(context, query.tree_id) is None:
        raise views.no_such_tree(query.tree_id)
    turns = context.projection(Trees).turns
    key = turn_key(query.tree_id, query.turn)
    changes = select(turns.c.change).filter_by(tree_id=query.tree_id, turn=query.turn)
    for change in context.connection.scalars(changes.order_by(turns.c.position)):
        view |= orjson.loads(change)
    if "status" not in view:
        raise views.no_such_turn(query.turn)
    answer = [view["answer"]] if view.get("answer") else []
    rows = readable_rows(context, query.tree_id, None, answer) if answer else ()
    view["answer"] = next((node for _, node in with_nodes(context, rows)), None)
    if view["status"] == "running" and (wait := _open_wait(context, key)):
        view |= {"status": "waiting", "wait": wait}
    return view


def _recent_turn(context: QueryContext, query: GetTurn) -> View:
    tree, view, has_asked = recent_tree(context, query.tree_id), View(), False
    for event in tree.turns.get(query.turn, ()):
        if isinstance(event.body, TurnQueued | TurnStarted | TurnEnded):
            view |= turn_change(event.body)
        else:
            has_asked = True
    if not view or (has_asked and view["status"] == "running"):
        raise NotInMemory
    answer = tree.nodes[tree.row_of(view["answer"]).position] if view.get("answer") else None
    is_shown = answer and context.caller.may_see(answer)
    return view | {"answer": views.node_view(answer) if answer and is_shown else None}


def _open_wait(context: QueryContext, turn: str) -> View | None:
    asks = context.projection(Trees).asks
    tables = context.projection(Jobs)
    jobs, waits = tables.jobs, tables.waits
    wanted = (
        select(asks.c.node_id, asks.c.job_id, waits.c.view)
        .join(jobs, jobs.c.job_id == asks.c.job_id)
        .join(waits, waits.c.job_id == asks.c.job_id)
        .where(asks.c.turn == turn, waits.c.position == asks.c.wait_position)
        .where(jobs.c.status.in_(sorted(LIVE)), context.readable(jobs))
        .order_by(asks.c.wait_position)
    )
    row = context.connection.execute(wanted.limit(1)).first()
    if row is None:
        return None
    return {"node_id": row.node_id, "job_id": row.job_id, "waiting_for": orjson.loads(row.view)}
