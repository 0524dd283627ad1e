"""The query `job.graph`: the jobs around one job, linked as parents and as dependencies."""

from collections.abc import Collection, Iterator
from itertools import islice
from typing import Any

import orjson
from pydantic import Field
from sqlalchemy import Row as StoredRow
from sqlalchemy import Select, exists, func, select

from tasktrail.domain.access.who import READER
from tasktrail.domain.jobs import events as e
from tasktrail.domain.jobs.events import TRANSITIONS
from tasktrail.domain.jobs.job import first_status, stream
from tasktrail.domain.jobs.views import View, no_such_job
from tasktrail.domain.log.events import Event
from tasktrail.domain.wire.messages import Count, Name, Query, Result
from tasktrail.domain.wire.paging import chunks, numeric_cursor
from tasktrail.projections.audit.index import AuditIndex
from tasktrail.projections.engine import declare
from tasktrail.projections.engine.query_context import QueryContext, without_index
from tasktrail.projections.jobs.jobs import Jobs

_CHILDREN = 100
_OTHERS = 20
_WAITS = 200
_EVENTS_AT_ONCE = 32
_LOOKED_UP = 500
_STATUS_AFTER = {kind.event_name: to for kind, (_, to) in TRANSITIONS.items() if to}
Row = StoredRow[Any]


class GetGraph(Query):
    """A job, a page of its children, its parent, and up to 20 other jobs that they depend on.

    `status` filters the children. With `position`, the graph is as it was then, and has no
    `counts`.
    """

    job_id: Name
    status: e.Status | None = None
    position: Count | None = None
    cursor: Name | None = None
    limit: int = Field(default=_CHILDREN, ge=1, le=_CHILDREN)


class GraphJob(Result):
    """One job of a graph. `depends_on` has only those of its dependencies that the graph lists."""

    job_id: str
    handler: str
    key: str | None
    title: str | None
    status: e.Status
    parent_id: str | None
    has_children: bool
    depends_on: list[str]


class Graph(Result):
    """`counts` has the number of children in each status."""

    job: GraphJob
    items: list[GraphJob]
    next: str | None
    others: list[GraphJob]
    counts: dict[e.Status, int] | None


@declare.query("job.graph", who=READER, returns=Graph, reads=[Jobs, AuditIndex])
def get_graph(context: QueryContext, query: GetGraph) -> View:
    jobs = context.projection(Jobs).jobs
    upto = context.position if query.position is None else query.position
    readable = _readable(context, upto)
    job = context.connection.execute(readable.where(jobs.c.job_id == query.job_id)).first()
    if job is None:
        raise no_such_job(query.job_id)
    wanted = readable.where(jobs.c.parent_id == job.job_id)
    if query.status:
        wanted = wanted.where(jobs.c.status == query.status)
    found = context.scan(wanted, jobs.c.position, numeric_cursor(query.cursor))
    children = list(islice(found, query.limit))
    has_more = next(found, None) is not None

    joins = _joins(context, [job, *children], upto)
    outside = [job_id for named in joins.values() for job_id in named if job_id not in joins]
    candidates = [*filter(None, [job.parent_id]), *outside[:_LOOKED_UP]]
    not_children = readable.where(
        jobs.c.job_id.in_(candidates), jobs.c.parent_id.is_distinct_from(job.job_id)
    ).order_by(jobs.c.job_id != (job.parent_id or ""), jobs.c.position)
    others = list(context.connection.execute(not_children.limit(_OTHERS + 1)))

    listed = {row.job_id: row for row in (job, *children, *others)}
    past_statuses = {} if query.position is None else _statuses(context, listed.values(), upto)

    def view(row: Row) -> View:
        spawn = orjson.loads(row.spawn)
        dependencies = joins.get(row.job_id, ())
        return {
            **{name: spawn[name] for name in ("job_id", "handler", "key", "title", "parent_id")},
            "status": past_statuses.get(row.job_id, row.status),
            "has_children": bool(row.has_children),
            "depends_on": [job_id for job_id in listed if job_id in dependencies],
        }

    return {
        "job": view(job),
        "items": [view(row) for row in children],
        "next": str(children[-1].position) if has_more else None,
        "others": [view(row) for row in others],
        "counts": _counts(context, job.job_id) if query.position is None else None,
    }


def _readable(context: QueryContext, upto: int) -> Select[Any]:
    jobs = context.projection(Jobs).jobs
    child = jobs.alias()
    has_children = exists().where(
        child.c.parent_id == jobs.c.job_id, child.c.position <= upto, context.readable(child)
    )
    columns = jobs.c["job_id", "position", "parent_id", "status", "spawn"]
    wanted = select(*columns, has_children.label("has_children"))
    return wanted.where(context.readable(jobs), jobs.c.position <= upto)


def _counts(context: QueryContext, job_id: str) -> dict[str, int]:
    jobs = context.projection(Jobs).jobs
    wanted = select(jobs.c.status, func.count()).where(
        jobs.c.parent_id == job_id, context.readable(jobs)
    )
    return dict(context.connection.execute(wanted.group_by(jobs.c.status)).all())


def _events(context: QueryContext, positions: list[int]) -> Iterator[Event]:
    for chunk in chunks(positions, _EVENTS_AT_ONCE):
        yield from context.log.at(chunk)


def _joins(context: QueryContext, rows: list[Row], upto: int) -> dict[str, dict[str, None]]:
    """Return each job's dependencies, from its spawn and from the most recent waits."""
    events = context.projection(AuditIndex).events
    waits = select(events.c.position).where(
        events.c.stream.in_([stream(row.job_id) for row in rows]),
        without_index(events.c.type) == e.WaitStarted.event_name,
        events.c.position <= upto,
    )
    latest = sorted(context.connection.scalars(waits))[-_WAITS:]
    joins: dict[str, dict[str, None]] = {row.job_id: {} for row in rows}
    for event in _events(context, [*(row.position for row in rows), *latest]):
        if isinstance(event.body, e.Spawned | e.WaitStarted) and event.body.join:
            joins[event.subject] |= dict.fromkeys(event.body.join.dependencies.values())
    return joins


def _statuses(context: QueryContext, rows: Collection[Row], upto: int) -> dict[str, e.Status]:
    events = context.projection(AuditIndex).events
    changes = select(func.max(events.c.position)).where(
        events.c.stream.in_([stream(row.job_id) for row in rows]),
        without_index(events.c.type).in_([e.Spawned.event_name, *_STATUS_AFTER]),
        events.c.position <= upto,
    )
    latest = list(context.connection.scalars(changes.group_by(events.c.stream)))
    return {event.subject: _status_after(event) for event in _events(context, latest)}


def _status_after(event: Event) -> e.Status:
    if isinstance(event.body, e.Spawned):
        return first_status(event.body)
    return _STATUS_AFTER[event.name]
