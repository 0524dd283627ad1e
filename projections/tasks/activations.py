"""The Activations projection: when each armed task fires."""

from typing import Annotated, Any

import orjson
from sqlalchemy import Boolean, Column, Select, Text
from sqlalchemy import Row as StoredRow

from tasktrail.domain.access.callers import destination_of
from tasktrail.domain.access.who import ANY_READER
from tasktrail.domain.jobs.views import View
from tasktrail.domain.log.events import Event
from tasktrail.domain.projections.views import Figure
from tasktrail.domain.tasks import events as e
from tasktrail.domain.tasks.definition import Medium
from tasktrail.domain.tasks.task import mode_of
from tasktrail.domain.tasks.views import ActivationInfo, Kind
from tasktrail.domain.wire.errors import TasktrailError
from tasktrail.domain.wire.messages import AnyCase, Page
from tasktrail.domain.wire.times import rfc3339
from tasktrail.projections.engine import declare, filtering
from tasktrail.projections.engine.filtering import field
from tasktrail.projections.engine.projection import Int64, Projection, Row, RowChanges, as_json
from tasktrail.projections.engine.query_context import QueryContext

_SHOWN = ("task_id", "instance_id", "kind", "execution_mode", "destination", "activation_revision")


class Activations(Projection):
    name = "activations"
    version = 3
    follows = frozenset({"task"})

    def define(self) -> None:
        self.activations = self.table(
            "activations",
            field("task_id", primary_key=True),
            *map(field, ("kind", "execution_mode", "medium", "owner", "destination")),
            field("activation_revision"),
            field("instance_id", "integer"),
            field("next_due_at", "time"),
            Column("position", Int64),
            Column("paused", Boolean),
            Column("trigger", Text),
            Column("tags", Text),
            indexes=[["position"], ["owner", "position"], ["next_due_at"]],
        )

    def apply(self, rows: RowChanges, event: Event) -> None:
        if event.stream.startswith("task/") and (changes := _changes(event)):
            if event.version == 1:
                whose = {"owner": event.owner, "destination": destination_of(event.owner or "")}
                rows.insert_partial(
                    self.activations, event.subject, position=event.position, **whose
                )
            rows.update(self.activations, event.subject, changes)


def _changes(event: Event) -> Row:
    """Return how the event changes the row. `kind` is null if no clock or trigger will fire."""
    body, changes = event.body, dict[str, Any]()
    if isinstance(body, e.Updated | e.Rearmed | e.ModeChanged | e.Restated) and body.revision:
        changes["activation_revision"] = body.revision
    match body:
        case e.Updated():
            trigger = body.definition.get("trigger")
            changes |= {"trigger": as_json(trigger), "medium": trigger and trigger["medium"]}
            changes["tags"] = filtering.tags_text(event.tags)
            if isinstance(body, e.Created):
                changes["paused"] = False
        case e.Armed():
            kind = "triggered" if body.status == "triggerable" else body.due and "scheduled"
            changes |= {"kind": kind, "instance_id": body.instance_id, "next_due_at": body.due}
            changes["execution_mode"] = "offline" if body.offline else "live"
        case e.ModeChanged():
            changes["execution_mode"] = mode_of(body.revision)
        case e.Activated() | e.InstanceEnded(task_status="active" | "cancelled"):
            changes["kind"] = None
        case e.Restated(is_armed=False):
            changes |= dict.fromkeys(["kind", "instance_id", "next_due_at", "execution_mode"])
        case e.Paused() | e.Resumed():
            changes["paused"] = isinstance(body, e.Paused)
    return changes


class ActivationFilters(filtering.Filters):
    kind: Annotated[Kind, AnyCase] | None = None
    execution_mode: Annotated[e.Mode, AnyCase] | None = None
    medium: Medium | None = None


class ListActivations(filtering.Ordered, ActivationFilters):
    """One item for each task that its clock or its trigger will fire. A paused task has none.

    With `soonest`, only those with a `next_due_at` are listed, in that order.
    """

    soonest: bool = False


class MeasureActivations(filtering.Measure, ActivationFilters):
    """A figure over the items that `activation.list` would give."""


def _armed(context: QueryContext, query: ActivationFilters) -> Select[Any]:
    table = context.projection(Activations).activations
    wanted = filtering.select_matching(context, table, query)
    return wanted.filter_by(paused=False).where(table.c.kind.is_not(None))


def _view(row: StoredRow[Any]) -> View:
    when = {"next_due_at": rfc3339(row.next_due_at), "trigger": orjson.loads(row.trigger)}
    return {name: row._mapping[name] for name in _SHOWN} | when


@declare.query("activation.list", who=ANY_READER, returns=Page[ActivationInfo], reads=[Activations])
def list_activations(context: QueryContext, query: ListActivations) -> View:
    armed = _armed(context, query)
    if not query.soonest:
        return filtering.page_by_position(context, armed, query, _view)
    if query.newest_first:
        raise TasktrailError("invalid", "give soonest or newest_first, and not both", "soonest")
    due, position = armed.selected_columns["next_due_at", "position"]
    in_order = armed.where(due.is_not(None)).order_by(due, position)
    return filtering.page_by_offset(context, in_order, query, _view)


@declare.query("activation.aggregate", who=ANY_READER, returns=Page[Figure], reads=[Activations])
def measure_activations(context: QueryContext, query: MeasureActivations) -> View:
    table = context.projection(Activations).activations
    return filtering.aggregate(context, table, _armed(context, query), query)
