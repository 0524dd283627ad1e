"""The usage projection: one row for each model call."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import Column, Connection, Text, func

from tasktrail.domain.access.callers import destination_of
from tasktrail.domain.access.who import ANY_READER
from tasktrail.domain.log.events import Event
from tasktrail.domain.projections.views import Figure
from tasktrail.domain.tasks.inbound import TokenUsed
from tasktrail.domain.tasks.run import instance_of
from tasktrail.domain.usage.usage import Usage as UsageInfo
from tasktrail.domain.usage.usage import UsageRecorded
from tasktrail.domain.wire.messages import Name, Page
from tasktrail.projections.engine import declare, filtering
from tasktrail.projections.engine.filtering import field
from tasktrail.projections.engine.projection import (
    Int64,
    Key,
    Projection,
    RowChanges,
    restriction_text,
)
from tasktrail.projections.engine.query_context import QueryContext

_TOKENS = ("input_tokens", "output_tokens", "cached_tokens")


class Usage(Projection):
    name = "usage"
    version = 3
    follows = frozenset({"usage", "inbound"})

    def define(self) -> None:
        self.calls = self.table(
            "usage",
            Column("position", Int64, primary_key=True),
            *map(
                field, ("model", "job_id", "tree_id", "run_key", "task_id", "owner", "destination")
            ),
            *(field(name, "integer") for name in _TOKENS),
            field("at", "time"),
            field("judge"),
            Column("inbound_id", Key),
            Column("tags", Text),
            Column("restriction", Text),
            indexes=[["tree_id"], ["run_key"], ["task_id"], ["inbound_id"], ["owner", "position"]],
        )

    def apply(self, rows: RowChanges, event: Event) -> None:
        if type(body := event.body) is UsageRecorded:
            rows.insert_partial(
                self.calls,
                event.position,
                **body.model_dump(),
                task_id=body.run_key and instance_of(body.run_key)[0],
                owner=event.owner,
                restriction=restriction_text(event.restriction),
                destination=destination_of(event.owner or ""),
                at=event.at,
                tags=filtering.tags_text(event.tags),
            )

    def project(self, connection: Connection, events: Sequence[Event]) -> None:
        """Also charge a judge's model calls to the first run that it starts for the message."""
        super().project(connection, events)
        firsts: dict[tuple[str, str], TokenUsed] = {}
        for event in events:
            if type(body := event.body) is TokenUsed and body.judge:
                firsts.setdefault((event.subject, body.judge), body)
        if not firsts:
            return
        # One read for the batch, since the scratch tables of `verify` have no index.
        of_messages = self.calls.c.inbound_id.in_(sorted({inbound_id for inbound_id, _ in firsts}))
        unassigned = self.calls.select().where(of_messages).filter_by(run_key=None)
        rows = RowChanges()
        for call in connection.execute(unassigned):
            if used := firsts.get((call.inbound_id, call.judge)):
                whose = {"run_key": used.run_key, "task_id": used.task_id}
                rows.update(self.calls, call.position, whose)
        rows.write(connection)


class GetUsage(filtering.Filters):
    """The tokens of the model calls that pass the filters, added up."""

    tree_id: Name | None = None
    run_key: Name | None = None
    model: Name | None = None
    judge: Name | None = None


class MeasureUsage(filtering.Measure, GetUsage):
    """A figure over the model calls that pass the filters."""


@declare.query("usage.get", who=ANY_READER, returns=UsageInfo, reads=[Usage])
def get_usage(context: QueryContext, query: GetUsage) -> dict[str, Any]:
    table = context.projection(Usage).calls
    sums = (func.coalesce(func.sum(table.c[name]), 0) for name in _TOKENS)
    wanted = filtering.select_matching(context, table, query).with_only_columns(func.count(), *sums)
    totals = map(int, context.connection.execute(wanted).one())
    return dict(zip(("calls", *_TOKENS), totals, strict=True))


@declare.query("usage.aggregate", who=ANY_READER, returns=Page[Figure], reads=[Usage])
def measure_usage(context: QueryContext, query: MeasureUsage) -> dict[str, Any]:
    table = context.projection(Usage).calls
    return filtering.aggregate(
        context, table, filtering.select_matching(context, table, query), query
    )
