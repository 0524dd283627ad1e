"""The handlers projection, and the query `handler.list`."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import orjson
from sqlalchemy import Column, ColumnElement, Connection, Text, exists, func, select
from sqlalchemy import Row as StoredRow

from tasktrail.domain.access.who import ANY_READER
from tasktrail.domain.jobs.events import LIVE
from tasktrail.domain.jobs.handlers import (
    HandlerRegistered,
    HandlerRolledBack,
    HandlerWithdrawn,
    JobKind,
    takes_over,
)
from tasktrail.domain.jobs.job import derived_id
from tasktrail.domain.jobs.views import HandlerInfo
from tasktrail.domain.log.events import Event
from tasktrail.domain.wire.messages import ListQuery, Name, Page
from tasktrail.domain.wire.paging import numeric_cursor, page
from tasktrail.domain.wire.times import rfc3339
from tasktrail.projections.engine import declare
from tasktrail.projections.engine.projection import Int64, Key, Projection, Row, as_json
from tasktrail.projections.engine.query_context import QueryContext
from tasktrail.projections.jobs.jobs import Jobs

Registration = Mapping[str, Any]
_REMEMBERED_NAMES = 10_000


class Handlers(Projection):
    name = "handlers"
    version = 2
    follows = frozenset({"handler"})

    def define(self) -> None:
        self.registrations = self.table(
            "handlers",
            Column("position", Int64, primary_key=True),
            Column("name", Key, nullable=False),
            Column("version_id", Key, nullable=False),
            Column("at", Int64, nullable=False),
            # Null for a rollback, and where a client's handler was withdrawn.
            Column("registration", Text),
            # The registration that is current after this event, if there is one.
            Column("judging", Text),
            indexes=[["name", "position"], ["version_id", "position"]],
            made_at=None,  # A registration is never forgotten.
        )

    def project(self, connection: Connection, events: Sequence[Event]) -> None:
        """Write each row at once, since it depends on those before it. There are few of them."""
        for event in events:
            if row := self._row(connection, event):
                connection.execute(self.registrations.insert(), row)

    def _row(self, connection: Connection, event: Event) -> Row | None:
        table, name = self.registrations, event.subject
        version, registration, judging = "", None, None

        def latest(column: Column[Any], *conditions: ColumnElement[bool]) -> Any:
            wanted = select(column).where(*conditions).order_by(table.c.position.desc())
            return connection.scalar(wanted.limit(1))

        match body := event.body:
            case HandlerRegistered():
                version = body.version
                registration = as_json(body.model_dump(exclude={"worker_id"}))
                known = latest(table.c.position, table.c.version_id == derived_id(name, version))
                judging = latest(table.c.judging, table.c.name == name)
                if takes_over(name, bool(known)) or orjson.loads(judging)["version"] == version:
                    judging = registration
            case HandlerRolledBack():
                version_id = derived_id(name, body.registration.version)
                judging = latest(table.c.registration, table.c.version_id == version_id)
            case HandlerWithdrawn(last=True):
                pass
            case _:
                return None
        return {
            "position": event.position,
            "name": name,
            "version_id": derived_id(name, version),
            "at": event.at,
            "registration": registration,
            "judging": judging,
        }


class CurrentRegistrations:
    """The answers of `registration_at` since the last change to any handler."""

    def __init__(self) -> None:
        self._position = 0
        self._answers: tuple[int, dict[str, Registration | None]] = (0, {})
        """With the first position for which they hold."""

    def observe(self, commit: Sequence[Event]) -> None:
        since, answers = self._answers
        if not since or any(event.stream.startswith("handler/") for event in commit):
            self._answers = (commit[-1].position, {})
        elif len(answers) > _REMEMBERED_NAMES:
            self._answers = (since, {})
        self._position = commit[-1].position

    def at(self, position: int) -> dict[str, Registration | None]:
        """Any thread may read the result, and add to it."""
        observed = self._position  # Read this first, since `observe` sets it last.
        since, answers = self._answers
        return answers if 0 < since <= position <= observed else {}


def registration_at(context: QueryContext, name: str, position: int) -> Registration | None:
    """The `version` and `render_options` at a position, or the last before a withdrawal."""
    memory = context.memory(CurrentRegistrations)
    known = memory.at(position) if memory else {}
    if name not in known:
        table = context.projection(Handlers).registrations
        wanted = select(table.c.judging).where(
            table.c.name == name, table.c.position <= position, table.c.judging.is_not(None)
        )
        text = context.connection.scalar(wanted.order_by(table.c.position.desc()).limit(1))
        found = orjson.loads(text) if text else None
        known[name] = found and {field: found[field] for field in ("version", "render_options")}
    return known[name]


def current_registrations(
    context: QueryContext, prefix: str, after: str | None
) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield the offered handlers with this prefix that the caller may call, in order of name."""
    table = context.projection(Handlers).registrations
    later = table.alias()
    replaced = exists().where(later.c.name == table.c.name, later.c.position > table.c.position)
    wanted = table.select().where(
        func.substr(table.c.name, 1, len(prefix)) == prefix,
        table.c.judging.is_not(None),
        ~replaced,
    )
    for row in context.scan(wanted, table.c.name, after):
        registration = orjson.loads(row.judging)
        if _may_see(context, registration["callers"]):
            yield row.name, registration


class ListHandlers(ListQuery):
    """Each version of each handler that the caller may call."""

    name: Name | None = None


@declare.query("handler.list", who=ANY_READER, returns=Page[HandlerInfo], reads=[Handlers, Jobs])
def list_handlers(context: QueryContext, query: ListHandlers) -> dict[str, Any]:
    table = context.projection(Handlers).registrations
    later = table.alias()
    replaced = exists().where(
        later.c.version_id == table.c.version_id, later.c.position > table.c.position
    )
    wanted = table.select().where(~replaced, table.c.registration.is_not(None))
    wanted = wanted.where(
        func.substr(table.c.name, 1, len(JobKind.TOOL.prefix)) != JobKind.TOOL.prefix
    )
    if query.name:
        wanted = wanted.where(table.c.name == query.name)
    rows = context.scan(wanted, table.c.position, numeric_cursor(query.cursor))
    live_jobs = _live_jobs(context, query.name)
    items = ((row.position, _view(context, row, live_jobs)) for row in rows)
    return page((item for item in items if _may_see(context, item[1]["callers"])), query.limit)


def _live_jobs(context: QueryContext, name: str | None) -> dict[tuple[str, str], int]:
    jobs = context.projection(Jobs).jobs
    pin = (jobs.c.handler, jobs.c.handler_version)
    wanted = select(*pin, func.count()).where(
        jobs.c.status.in_(sorted(LIVE)), context.visible(jobs)
    )
    if name:
        wanted = wanted.where(jobs.c.handler == name)
    counts = context.connection.execute(wanted.group_by(*pin))
    return {(handler, version): count for handler, version, count in counts}


def _may_see(context: QueryContext, callers: list[str] | None) -> bool:
    return callers is None or bool(context.caller.roles) or context.caller.is_among(callers)


def _view(
    context: QueryContext, row: StoredRow[Any], live_jobs: dict[tuple[str, str], int]
) -> dict[str, Any]:
    registration = orjson.loads(row.registration)
    del registration["render_options"]
    version = registration["version"]
    judging = registration_at(context, row.name, context.position)
    live = live_jobs.get((row.name, version), 0)
    workers = stranded = None
    if context.workers:
        workers = context.workers(row.name).get(version, 0)
        stranded = 0 if workers else live
    return {
        "name": row.name,
        "current": judging is not None and judging["version"] == version,
        "registered_at": rfc3339(row.at),
        **registration,
        "live_jobs": live,
        "workers": workers,
        "stranded_jobs": stranded,
    }
