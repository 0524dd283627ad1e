"""The handlers projection, and the query `handler.list`."""

from typing import Any

import orjson
from sqlalchemy import Column, Text, exists
from sqlalchemy import Row as StoredRow

from tasktrail.domain.events import Event
from tasktrail.domain.jobs.handlers import HandlerRegistered
from tasktrail.domain.jobs.job import derived_id
from tasktrail.domain.messages import ListQuery, Name
from tasktrail.domain.paging import numeric_cursor, page
from tasktrail.domain.times import rfc3339
from tasktrail.projections.projection import Int64, Key, Projection, Rows, as_json
from tasktrail.projections.reading import Reading


class Handlers(Projection):
    name = "handlers"
    version = 1

    def define(self) -> None:
        self.registrations = self.table(
            "handlers",
            Column("position", Int64, primary_key=True),
            Column("name", Key, nullable=False),
            Column("version_id", Key, nullable=False),
            Column("at", Int64, nullable=False),
            Column("registration", Text, nullable=False),
            indexes=[["name", "position"], ["version_id", "position"]],
        )

    def apply(self, rows: Rows, event: Event) -> None:
        if isinstance(body := event.body, HandlerRegistered):
            row = {
                "position": event.position,
                "name": event.subject,
                "version_id": derived_id(event.subject, body.version),
                "at": event.at,
                "registration": as_json(body.model_dump()),
            }
            rows.insert(self.registrations, event.position, row)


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
    if query.name:
        wanted = wanted.where(table.c.name == query.name)
    rows = reading.scan(wanted, table.c.position, numeric_cursor(query.cursor))
    items = ((row.position, _view(row)) for row in rows)
    return page((item for item in items if _may_see(reading, item[1]["callers"])), query.limit)


def _may_see(reading: Reading, callers: list[str] | None) -> bool:
    return callers is None or bool(reading.caller.roles) or reading.caller.is_among(callers)


def _view(row: StoredRow[Any]) -> dict[str, Any]:
    known = {"name": row.name, "current": row.current, "registered_at": rfc3339(row.at)}
    return {**known, **orjson.loads(row.registration)}
