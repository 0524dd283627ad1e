"""The queries about erasures, legal holds, retention policies and the space that work takes."""

from collections.abc import Iterator
from typing import Any

from sqlalchemy import case, func, select

from tasktrail.domain import catalog
from tasktrail.domain.access.who import ERASER_OR_AUDITOR
from tasktrail.domain.forgetting import views
from tasktrail.domain.forgetting.selectors import HoldSet, PolicySet
from tasktrail.domain.log import forgetting
from tasktrail.domain.log.events import Body, Event
from tasktrail.domain.wire.errors import TasktrailError
from tasktrail.domain.wire.messages import Count, ListQuery, Page, Query, WaitTimeout
from tasktrail.domain.wire.paging import chunks, numeric_cursor, page
from tasktrail.domain.wire.times import rfc3339
from tasktrail.projections.audit.index import AuditIndex
from tasktrail.projections.engine import declare, filtering
from tasktrail.projections.engine.query_context import QueryContext
from tasktrail.projections.jobs.jobs import Jobs

View = dict[str, Any]
_EVENTS_AT_ONCE = 100


class GetErasure(Query):
    """An erasure's progress. It waits up to `timeout_s` for the erasure to finish."""

    erasure_id: Count
    timeout_s: WaitTimeout = 0


class ListErasures(ListQuery):
    """Erasures and rounds of retention, newest first."""


class ListHolds(ListQuery):
    """The legal holds that are in force."""


class ListPolicies(ListQuery):
    """The retention policies. Without any, nothing is ever retired."""


class GetSpace(ListQuery):
    """What takes the space, largest first. It reads the whole audit index."""


def _require_role(context: QueryContext, action: str) -> None:
    if not context.caller.has("auditor"):
        context.caller.require("eraser", action)


def _of_type(context: QueryContext, kind: type[Body], query: ListQuery) -> Iterator[Event]:
    table = context.projection(AuditIndex).events
    wanted = select(table.c.position).filter_by(type=kind.event_name)
    rows = context.scan(wanted, table.c.position, numeric_cursor(query.cursor), backwards=True)
    for some in chunks(rows, _EVENTS_AT_ONCE):
        yield from reversed(context.log.at([row.position for row in some]))


def _course(context: QueryContext, begun: Event) -> tuple[int, Event | None]:
    """How many of its listings are purged, and its `erasure.finished`."""
    done = 0
    after = begun.version + begun.body_as(forgetting.Begun).listings
    for event in context.log.stream(forgetting.STREAM, after):
        match event.body:
            case forgetting.Purged(erasure_id=begun.version):
                done += 1
            case forgetting.Finished(erasure_id=begun.version):
                return done, event
    return done, None


def _view(begun: Event, done: int, finished: Event | None) -> View:
    body = begun.body_as(forgetting.Begun)
    return {
        **body.model_dump(include={"reason", "events", "counts"}),
        "erasure_id": begun.version,
        "status": "finished" if finished else "deleting" if done < body.listings else "scrubbing",
        "retention": bool(body.retention),
        "requested_by": begun.principal,
        "begun_at": rfc3339(begun.at),
        "finished_at": rfc3339(finished.at) if finished else None,
        "done": done,
        "total": body.listings,
    }


def find_erasure(context: QueryContext, erasure_id: int) -> tuple[View, Event | None]:
    """The erasure, and its `erasure.finished` if it has one."""
    _require_role(context, "erasure.get")
    begun = context.find_event(forgetting.STREAM, erasure_id)
    if begun is None or not isinstance(begun.body, forgetting.Begun):
        raise TasktrailError("not_found", f"there is no erasure {erasure_id}", "erasure_id")
    done, finished = _course(context, begun)
    return _view(begun, done, finished), finished


@declare.query(
    "erasure.list", who=ERASER_OR_AUDITOR, returns=Page[views.ErasureInfo], reads=[AuditIndex]
)
def list_erasures(context: QueryContext, query: ListErasures) -> View:
    _require_role(context, "erasure.list")
    begun = _of_type(context, forgetting.Begun, query)
    return page(((one.position, _view(one, *_course(context, one))) for one in begun), query.limit)


def _rules(context: QueryContext, kind: type[Body], id_field: str, query: ListQuery) -> View:
    def in_force() -> Iterator[tuple[int, View]]:
        for some in chunks(_of_type(context, kind, query), _EVENTS_AT_ONCE):
            newest = context.log.newest({event.stream for event in some})
            for event in some:
                if newest.get(event.stream) == event:
                    fields = event.body.model_dump()
                    by = {"set_by": event.principal, "set_at": rfc3339(event.at)}
                    yield (
                        event.position,
                        fields.pop("covers") | fields | by | {id_field: event.subject},
                    )

    return page(in_force(), query.limit)


@declare.query("hold.list", who=ERASER_OR_AUDITOR, returns=Page[views.HoldInfo], reads=[AuditIndex])
def list_holds(context: QueryContext, query: ListHolds) -> View:
    _require_role(context, "hold.list")
    return _rules(context, HoldSet, "hold_id", query)


@declare.query(
    "retention.list", who=ERASER_OR_AUDITOR, returns=Page[views.PolicyInfo], reads=[AuditIndex]
)
def list_policies(context: QueryContext, query: ListPolicies) -> View:
    _require_role(context, "retention.list")
    return _rules(context, PolicySet, "policy_id", query)


@declare.query(
    "data.space", who=ERASER_OR_AUDITOR, returns=Page[views.Space], reads=[AuditIndex, Jobs]
)
def get_space(context: QueryContext, query: GetSpace) -> View:
    _require_role(context, "data.space")
    events, jobs = context.projection(AuditIndex).events, context.projection(Jobs).jobs
    subjects = (
        select(
            events.c.owner,
            events.c.stream,
            func.count().label("events"),
            func.sum(events.c.size).label("bytes"),
        )
        .group_by(events.c.owner, events.c.stream)
        .subquery()
    )
    stream = subjects.c.stream
    kind = case(*((stream.startswith(name), name) for name in catalog.AGGREGATES), else_="other")
    handler = select(jobs.c.handler).where(jobs.c.job_id == func.substr(stream, len("job/") + 1))
    named = select(
        subjects, kind.label("kind"), handler.scalar_subquery().label("handler")
    ).subquery()
    groups = named.c["owner", "kind", "handler"]
    size = func.sum(named.c.bytes).label("bytes")
    wanted = select(*groups, func.sum(named.c.events).label("events"), size).group_by(*groups)

    def view(row: Any) -> View:
        return {
            "owner": row.owner,
            "kind": row.kind,
            "handler": row.handler,
            "events": int(row.events),
            "bytes": int(row.bytes),
        }

    return filtering.page_by_offset(context, wanted.order_by(size.desc(), *groups), query, view)
