"""The handlers projection, and the query `handler.list`."""

from collections.abc import Iterator
from typing import Any

import orjson
from sqlalchemy import Column, Text, exists, func, select
from sqlalchemy import Row as StoredRow

from tasktrail.domain.events import Event
from tasktrail.domain.jobs.handlers import RESERVED, HandlerRegistered, HandlerWithdrawn
from tasktrail.domain.jobs.job import derived_id
from tasktrail.domain.messages import ListQuery, Name
from tasktrail.domain.paging import numeric_cursor, page
from tasktrail.domain.times import rfc3339
from tasktrail.projections.projection import Int64, Key, Projection, Rows, as_json
from tasktrail.projections.reading import Reading


class Handlers(Projection):
    name = "handlers"
    version = 1
    follows = frozenset({"handler"})

    def define(self) -> None:
        self.registrations = self.table(
            "handlers",
            Column("position", Int64, primary_key=True),
            Column("name", Key, nullable=False),
            Column("version_id", Key, nullable=False),
            Column("at", Int64, nullable=False),
            # Null where a client's handler was withdrawn.
            Column("registration", Text),
            indexes=[["name", "position"], ["version_id", "position"]],
        )

    def apply(self, rows: Rows, event: Event) -> None:
        body = event.body
        if type(body) is HandlerRegistered:
            version, registration = body.version, as_json(body.model_dump(exclude={"worker_id"}))
        elif type(body) is HandlerWithdrawn and body.last:
            version, registration = "", None
        else:
            return
        row = {
            "position": event.position,
            "name": event.subject,
            "version_id": derived_id(event.subject, version),
            "at": event.at,
            "registration": registration,
        }
        rows.insert(self.registrations, event.position, row)


def registration_at(reading: Reading, name: str, position: int) -> dict[str, Any] | None:
    """The last one up to a position, even if the handler was withdrawn after it."""
    table = reading.projection(Handlers).registrations
    wanted = select(table.c.registration).where(
        table.c.name == name, table.c.position <= position, table.c.registration.is_not(None)
    )
    text = reading.connection.scalar(wanted.order_by(table.c.position.desc()).limit(1))
    return orjson.loads(text) if text else None


def current_registrations(
    reading: Reading, prefix: str, after: str | None
) -> Iterator[tuple[str, dict[str, Any]]]:
    """By name, of the handlers with this prefix that are offered and that the caller may call."""
    table = reading.projection(Handlers).registrations
    later = table.alias()
    replaced = exists().where(later.c.name == table.c.name, later.c.position > table.c.position)
    wanted = table.select().where(
        func.substr(table.c.name, 1, len(prefix)) == prefix,
        table.c.registration.is_not(None),
        ~replaced,
    )
    for row in reading.scan(wanted, table.c.name, after):
        registration = orjson.loads(row.registration)
        if _may_see(reading, registration["callers"]):
            yield row.name, registration


class ListHandlers(ListQuery):
    """Each version of each handler that the caller may call."""

    name: Name | None = None


def list_handlers(reading: Reading, query: ListHandlers) -> dict[str, Any]:
    table = reading.projection(Handlers).registrations
    later = table.alias()
    after = later.c.position > table.c.position
    replaced = exists().where(later.c.version_id == table.c.version_id, after)
    current = ~exists().where(later.c.name == table.c.name, after)
    wanted = table.select().add_columns(current.label("current")).where(~replaced)
    wanted = wanted.where(func.substr(table.c.name, 1, len(RESERVED)) != RESERVED)
    if query.name:
        wanted = wanted.where(table.c.name == query.name)
    rows = reading.scan(wanted, table.c.position, numeric_cursor(query.cursor))
    items = ((row.position, _view(row)) for row in rows)
    return page((item for item in items if _may_see(reading, item[1]["callers"])), query.limit)


def _may_see(reading: Reading, callers: list[str] | None) -> bool:
    return callers is None or bool(reading.caller.roles) or reading.caller.is_among(callers)


def _view(row: StoredRow[Any]) -> dict[str, Any]:
    known = {"name": row.name, "current": row.current, "registered_at": rfc3339(row.at)}
    registration = orjson.loads(row.registration)
    del registration["render_options"]
    return {**known, **registration}
