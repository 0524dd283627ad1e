"""The queries on tasks, their instances and their times."""

from collections.abc import Iterator
from itertools import chain, islice
from typing import Annotated, Any

import orjson
from pydantic import Field, model_validator
from sqlalchemy import Row as StoredRow
from sqlalchemy import Select, and_, not_

from tasktrail.domain import limits
from tasktrail.domain.access.who import ANY_READER, READER
from tasktrail.domain.jobs.views import View
from tasktrail.domain.projections.views import Figure
from tasktrail.domain.tasks import events as e
from tasktrail.domain.tasks import moments, series, views
from tasktrail.domain.tasks.definition import Priority, require_open_ends
from tasktrail.domain.tasks.patterns import Repeat
from tasktrail.domain.tasks.task import keyed_id
from tasktrail.domain.tasks.task import stream as task_stream
from tasktrail.domain.wire import times
from tasktrail.domain.wire.errors import TasktrailError
from tasktrail.domain.wire.messages import AnyCase, Destination, Leased, ListQuery, Name, Page
from tasktrail.domain.wire.paging import numeric_cursor, page
from tasktrail.domain.wire.values import BadValue
from tasktrail.projections.engine import declare, filtering
from tasktrail.projections.engine.query_context import QueryContext
from tasktrail.projections.engine.words import is_found_by
from tasktrail.projections.tasks import rows
from tasktrail.projections.tasks.tasks import Tasks


class GetTask(Leased):
    """One task, by its `task_id`, or by its `key` at a `destination`."""

    task_id: Name | None = None
    key: Name | None = None
    destination: Destination | None = None

    @model_validator(mode="after")
    def _one_of_them(self) -> "GetTask":
        if (self.task_id is None) == (self.key is None):
            raise BadValue("needs either task_id or key, and not both")
        return self


class TaskFilters(filtering.Filters):
    status: Annotated[e.Status, AnyCase] | None = None
    priority: Annotated[Priority, AnyCase] | None = None
    paused: bool | None = None
    overdue: bool | None = None
    text: Name | None = None


class ListTasks(filtering.Ordered, TaskFilters):
    """Tasks in the order of their creation.

    `text` is the start of the id, or part of the name or the description.
    """


class MeasureTasks(filtering.Measure, TaskFilters):
    """A figure over the tasks that `task.list` would give."""


class ListInstances(filtering.Ordered, ListQuery, Leased):
    """A task's instances, each with its own status."""

    task_id: Name


class Preview(Leased):
    """The times of a pattern or a task that are strictly `after` a time, by default now."""

    task_id: Name | None = None
    start_at: moments.Moment | None = None
    repeat: Repeat | None = None
    timezone: moments.ZoneName | None = None
    after: moments.Moment | None = None
    limit: int = Field(default=10, ge=1, le=limits.PAGE_ITEMS)

    @model_validator(mode="after")
    def _one_of_them(self) -> "Preview":
        if bool(self.task_id) == bool(self.start_at or self.repeat):
            raise BadValue("needs either task_id, or start_at or repeat")
        if self.task_id and self.timezone:
            raise BadValue("cannot stand beside task_id, as a task has its own").at("timezone")
        if self.start_at:
            require_open_ends(self.start_at, self.timezone, self.repeat)
        return self


def _row(context: QueryContext, task_id: str) -> StoredRow[Any] | None:
    table = context.projection(Tasks).tasks
    wanted = table.select().filter_by(task_id=task_id, deleted=False)
    return context.connection.execute(wanted.where(context.visible(table))).first()


def _known_row(context: QueryContext, task_id: str) -> StoredRow[Any]:
    if row := _row(context, task_id):
        return row
    raise views.no_such_task(task_id)


@declare.query("task.get", who=READER, returns=views.TaskInfo, reads=[Tasks])
def get_task(context: QueryContext, query: GetTask) -> View:
    if query.key is None:
        return rows.view(_known_row(context, query.task_id or "")._mapping, context.now)
    owner = context.caller.owner_for(query.destination)
    first_id = keyed_id(context.log_id, owner, query.key)
    if row := _row(context, context.id_for_key(first_id, task_stream)):
        return rows.view(row._mapping, context.now)
    raise TasktrailError("not_found", f"{owner} has no task with key {query.key!r}", "key")


def _tasks(context: QueryContext, query: TaskFilters) -> Select[Any]:
    table = context.projection(Tasks).tasks
    wanted = filtering.select_matching(context, table, query).filter_by(deleted=False)
    if query.text:
        wanted = wanted.where(is_found_by(query.text, table.c.task_id, table.c.words))
    if query.overdue is not None:
        deadline = table.c.deadline
        overdue = and_(deadline.is_not(None), deadline < context.now, table.c.status.in_(rows.OPEN))
        wanted = wanted.where(overdue if query.overdue else not_(overdue))
    return wanted


@declare.query("task.list", who=ANY_READER, returns=Page[views.TaskInfo], reads=[Tasks])
def list_tasks(context: QueryContext, query: ListTasks) -> View:
    wanted = _tasks(context, query)
    return filtering.page_by_position(
        context, wanted, query, lambda row: rows.view(row._mapping, context.now)
    )


@declare.query("task.aggregate", who=ANY_READER, returns=Page[Figure], reads=[Tasks])
def measure_tasks(context: QueryContext, query: MeasureTasks) -> View:
    table = context.projection(Tasks).tasks
    return filtering.aggregate(context, table, _tasks(context, query), query)


@declare.query("task.instances", who=READER, returns=Page[views.InstanceInfo], reads=[Tasks])
def list_instances(context: QueryContext, query: ListInstances) -> View:
    _known_row(context, query.task_id)
    table = context.projection(Tasks).instances
    wanted = table.select().filter_by(task_id=query.task_id)
    after = numeric_cursor(query.cursor)
    found = context.scan(wanted, table.c.instance_id, after, backwards=query.newest_first)
    return page(((row.instance_id, _instance(row)) for row in found), query.limit)


def _instance(row: StoredRow[Any]) -> View:
    same = ("task_id", "instance_id", "status", "activated_by", "run_key")
    return {
        **{name: row._mapping[name] for name in same},
        "start_at": times.rfc3339(row.start_at),
        "info": row.info and orjson.loads(row.info),
        "overrides": None,
        "overrides_blob": None,
        **orjson.loads(row.overrides or "{}"),
    }


@declare.query(
    "task.preview",
    who=ANY_READER,
    returns=Page[str],
    also_reads=lambda query: [Tasks] if query.task_id else [],
)
def preview(context: QueryContext, query: Preview) -> View:
    row = _known_row(context, query.task_id) if query.task_id else None
    definition = query.model_dump(include={"repeat", "timezone"}, exclude_none=True)
    if row:
        definition = orjson.loads(row.definition)
    elif query.start_at:
        definition["schedule"] = {"start_at": query.start_at}
    zone = series.zone_of(definition)
    after = moments.instant(query.after, zone) if query.after else context.now
    if row:
        anchor = series.stored_anchor(row.anchor, row.anchor_day, row.anchor_month)
    else:
        anchor = series.anchor_for(definition, after)
    upcoming: Iterator[int] = iter(())
    if anchor and row is None:
        upcoming = series.Series.from_definition(definition, anchor).preview(after)
    elif anchor and row and row.next_due_at:
        later = series.Series.from_definition(definition, anchor).preview(
            after, max(row.next_due_at, row.slot or 0), row.started + 1
        )
        upcoming = chain([row.next_due_at] if row.next_due_at > after else [], later)
    items = [moments.local(at, zone).isoformat() for at in islice(upcoming, query.limit)]
    return {"items": items, "next": None}
