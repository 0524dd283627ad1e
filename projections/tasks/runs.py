"""The Runs projection: one row for each firing."""

from typing import Annotated, Any

import orjson
from sqlalchemy import Column, Text
from sqlalchemy import Row as StoredRow

from tasktrail.domain.access.who import ANY_READER, READER
from tasktrail.domain.jobs.views import View
from tasktrail.domain.log.events import Event
from tasktrail.domain.projections.views import Figure
from tasktrail.domain.tasks import events as e
from tasktrail.domain.tasks import run, views
from tasktrail.domain.wire.messages import AnyCase, Leased, Name, Page
from tasktrail.projections.engine import declare, filtering
from tasktrail.projections.engine.filtering import field
from tasktrail.projections.engine.projection import Int64, Projection, RowChanges, as_json
from tasktrail.projections.engine.query_context import QueryContext

_FROM_START = (
    *("task_id", "name", "source_type", "execution_mode", "activation_revision", "destination"),
    *("medium", "source_ref", "contact_id"),
)


class Runs(Projection):
    name = "runs"
    version = 2
    follows = frozenset({"run"})
    hides = True

    def define(self) -> None:
        self.runs = self.table(
            "runs",
            field("run_key", primary_key=True),
            *map(field, (*_FROM_START, "owner", "state", "error_code")),
            field("instance_id", "integer"),
            field("paused", "flag"),
            field("duration_s", "number"),
            *(field(at, "time") for at in ("scheduled_for", "started_at", "ended_at")),
            Column("position", Int64),
            *(Column(name, Text) for name in ("tags", "start", "ending")),
            indexes=[["position"], ["owner", "position"], ["task_id", "position"]],
        )

    def apply(self, rows: RowChanges, event: Event) -> None:
        if not event.stream.startswith("run/"):
            return
        match body := event.body:
            case run.Started():
                start = views.start_fields(event)
                rows.insert_partial(
                    self.runs,
                    event.subject,
                    **{name: start[name] for name in (*_FROM_START, "instance_id")},
                    owner=event.owner,
                    state="running",
                    paused=False,
                    scheduled_for=body.scheduled_for,
                    started_at=event.at,
                    position=event.position,
                    tags=filtering.tags_text(event.tags),
                    start=as_json(start),
                )
            case run.Paused() | run.Resumed():
                rows.update(self.runs, event.subject, {"paused": isinstance(body, run.Paused)})
            case run.Ended():
                end = views.end_fields(event)
                changes = {
                    "state": body.state,
                    "paused": False,
                    "ended_at": event.at,
                    "error_code": body.error.code if body.error else None,
                    "ending": as_json(end),
                    "duration_s": end["duration_s"],
                }
                rows.update(self.runs, event.subject, changes)


class GetRun(Leased):
    """One run."""

    run_key: Name


class RunFilters(filtering.Filters):
    state: Annotated[run.State, AnyCase] | None = None
    source_type: Annotated[e.Source, AnyCase] | None = None
    execution_mode: Annotated[e.Mode, AnyCase] | None = None


class ListRuns(filtering.Ordered, RunFilters):
    """Runs in the order of their start, also those of deleted tasks."""


class MeasureRuns(filtering.Measure, RunFilters):
    """A figure over the runs that `run.list` would give."""


def _view(row: StoredRow[Any]) -> View:
    ending = orjson.loads(row.ending) if row.ending else views.NOT_ENDED
    return {**orjson.loads(row.start), "paused": row.paused, **ending}


@declare.query("run.get", who=READER, returns=views.RunInfo, reads=[Runs])
def get_run(context: QueryContext, query: GetRun) -> View:
    table = context.projection(Runs).runs
    wanted = table.select().filter_by(run_key=query.run_key).where(context.visible(table))
    if row := context.connection.execute(wanted).first():
        return _view(row)
    raise views.no_such_run(query.run_key)


@declare.query("run.list", who=ANY_READER, returns=Page[views.RunInfo], reads=[Runs])
def list_runs(context: QueryContext, query: ListRuns) -> View:
    wanted = filtering.select_matching(context, context.projection(Runs).runs, query)
    return filtering.page_by_position(context, wanted, query, _view)


@declare.query("run.aggregate", who=ANY_READER, returns=Page[Figure], reads=[Runs])
def measure_runs(context: QueryContext, query: MeasureRuns) -> View:
    table = context.projection(Runs).runs
    return filtering.aggregate(
        context, table, filtering.select_matching(context, table, query), query
    )
