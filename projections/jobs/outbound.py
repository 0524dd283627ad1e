"""The OutboundOperations projection: the ledger of what was to be sent at most once."""

from typing import Annotated, Any

import orjson
from sqlalchemy import Column, Text
from sqlalchemy import Row as StoredRow

from tasktrail.domain.access.callers import destination_of
from tasktrail.domain.access.who import ANY_READER
from tasktrail.domain.jobs import outbound
from tasktrail.domain.jobs.views import View, blob_ref
from tasktrail.domain.log.events import Event
from tasktrail.domain.projections.views import Figure
from tasktrail.domain.tasks import run
from tasktrail.domain.wire.messages import AnyCase, Name, Page
from tasktrail.domain.wire.times import rfc3339
from tasktrail.projections.engine import declare, filtering
from tasktrail.projections.engine.filtering import field
from tasktrail.projections.engine.projection import (
    Int64,
    Projection,
    RowChanges,
    as_json,
    restriction_text,
)
from tasktrail.projections.engine.query_context import QueryContext

_SHOWN = ("key", "status", "job_id", "run_key", "task_id", "recorded_by")
_UNKNOWN = dict.fromkeys(["output", "output_blob", "error"])


class OutboundOperations(Projection):
    name = "outbound"
    version = 3
    follows = frozenset({"outbound"})
    hides = True

    def define(self) -> None:
        self.operations = self.table(
            "outbound",
            field("send_id", primary_key=True),
            *map(field, (*_SHOWN, "owner", "destination")),
            field("reserved_at", "time"),
            field("recorded_at", "time"),
            Column("position", Int64),
            Column("tags", Text),
            Column("restriction", Text),
            Column("outcome", Text),
            indexes=[["position"], ["owner", "position"], ["task_id", "position"]],
        )

    def apply(self, rows: RowChanges, event: Event) -> None:
        if type(body := event.body) is outbound.Reserved and event.version > 1:
            again = {"status": "pending", "job_id": body.job_id, "reserved_at": event.at}
            unknown = dict.fromkeys(["recorded_at", "recorded_by", "outcome"])
            readers = {"restriction": restriction_text(event.restriction)}
            rows.update(self.operations, event.subject, again | unknown | readers)
        elif type(body) is outbound.Reserved:
            run_key = run.key_in(body.scope)
            rows.insert_partial(
                self.operations,
                event.subject,
                key=body.key,
                status="pending",
                job_id=body.job_id,
                run_key=run_key,
                task_id=run_key and run.instance_of(run_key)[0],
                owner=event.owner,
                restriction=restriction_text(event.restriction),
                destination=destination_of(event.owner or ""),
                reserved_at=event.at,
                position=event.position,
                tags=filtering.tags_text(event.tags),
            )
        elif type(body) is outbound.Recorded:
            changes = {
                "status": "failed" if body.error else "sent",
                "recorded_at": event.at,
                "recorded_by": event.principal,
                "outcome": as_json(body.model_dump() | {"output_blob": blob_ref(event)}),
            }
            rows.update(self.operations, event.subject, changes)


class SendFilters(filtering.Filters):
    status: Annotated[outbound.Status, AnyCase] | None = None
    run_key: Name | None = None


class ListSends(filtering.Ordered, SendFilters):
    """The outbound ledger, in the order of reservation."""


class MeasureSends(filtering.Measure, SendFilters):
    """A figure over the entries that `outbound.list` would give."""


def _view(row: StoredRow[Any]) -> View:
    return {
        **{name: row._mapping[name] for name in ("send_id", "owner", *_SHOWN)},
        **{name: rfc3339(row._mapping[name]) for name in ("reserved_at", "recorded_at")},
        **(orjson.loads(row.outcome) if row.outcome else _UNKNOWN),
    }


@declare.query(
    "outbound.list", who=ANY_READER, returns=Page[outbound.SendInfo], reads=[OutboundOperations]
)
def list_sends(context: QueryContext, query: ListSends) -> View:
    wanted = filtering.select_matching(
        context, context.projection(OutboundOperations).operations, query
    )
    return filtering.page_by_position(context, wanted, query, _view)


@declare.query(
    "outbound.aggregate", who=ANY_READER, returns=Page[Figure], reads=[OutboundOperations]
)
def measure_sends(context: QueryContext, query: MeasureSends) -> View:
    table = context.projection(OutboundOperations).operations
    return filtering.aggregate(
        context, table, filtering.select_matching(context, table, query), query
    )
