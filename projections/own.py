"""The tables of users' own projections, and the query that reads them."""

from collections.abc import Iterable, Sequence
from typing import Any, ClassVar

import orjson
from sqlalchemy import Column, Connection, Text, bindparam, func, select

from tasktrail.domain.audit.views import EventInfo
from tasktrail.domain.log import restrictions
from tasktrail.domain.log.events import Event
from tasktrail.domain.log.reader import Log
from tasktrail.domain.projections.own import Fold, OwnProjection, Place, Rows
from tasktrail.domain.wire.errors import TasktrailError
from tasktrail.domain.wire.messages import ListQuery, Name
from tasktrail.domain.wire.paging import page
from tasktrail.projections.audit.queries import describe
from tasktrail.projections.engine import bulk
from tasktrail.projections.engine.projection import Int64, Key, Projection, StartAgain
from tasktrail.projections.engine.query_context import QueryContext


def kinds_of(
    own: Sequence[OwnProjection], taken: Iterable[str]
) -> list[type["OwnProjectionTable"]]:
    """Make a `Projection` class for each user's projection. `taken` are the names in use."""
    names = set(taken)
    kinds = []
    for projection in own:
        if projection.name in names:
            message = f"there is a projection {projection.name!r} already"
            raise TasktrailError("invalid", message, "name")
        names.add(projection.name)
        attributes = {"name": projection.name, "version": projection.version, "own": projection}
        attributes["keeps"] = frozenset() if projection.forget else projection.events
        kinds.append(type("OwnProjectionTable", (OwnProjectionTable,), attributes))
    return kinds


class OwnProjectionTable(Projection):
    own: ClassVar[OwnProjection]
    sees_kept = True

    def define(self) -> None:
        # The user controls the version. To force a rebuild after changing these columns, rename the
        # table.
        self.rows = self.table(
            f"own2_{self.name}",
            Column("place", Key, primary_key=True),
            Column("owner", Key),
            Column("key", Key),
            Column("value", Text),
            indexes=[["owner", "place"]],
            made_at=None,
        )
        # A rebuild never sees a forgotten event, so each generation notes which ones it has seen.
        self.folded = self.table(f"folded_{self.name}", Column("position", Int64, primary_key=True))

    def project(self, connection: Connection, events: Sequence[Event]) -> None:
        if wanted := list(filter(self._wants, events)):
            self._fold(connection, self.own.fold, wanted)
            bulk.insert(connection, self.folded, [(event.position,) for event in wanted])

    def _wants(self, event: Event) -> bool:
        """All of a team can read its rows, so what an acl hides from any member is left out."""
        owner = event.owner or ""
        if event.name not in self.own.events or event.body.restriction(owner):
            return False
        return not restrictions.hides_from(event.restriction, owner)

    def forget(self, connection: Connection, positions: list[int], log: Log) -> None:
        position = self.folded.c.position
        seen = connection.scalars(
            select(position).where(bulk.is_among(connection, position, positions))
        ).all()
        if not seen:
            return
        events = log.hidden_at(seen)
        if self.own.forget is None or len(events) < len(seen):
            raise StartAgain
        self._fold(connection, self.own.forget, events[::-1])
        super().forget(connection, list(seen), log)

    def _fold(self, connection: Connection, fold: Fold, events: Sequence[Event]) -> None:
        table, changed = self.rows, dict[Place, str | None]()
        value = select(table.c.value).filter_by(place=bindparam("at"))

        def read(place: Place) -> str | None:
            text: str | None = connection.scalar(value, {"at": " ".join(place)})
            return text

        for event in events:
            info = EventInfo.model_validate(public_fields(event))
            fold(info, Rows(event.owner or "", read, changed))
        if changed:
            old = table.delete().filter_by(place=bindparam("at"))
            connection.execute(old, [{"at": " ".join(place)} for place in changed])
        if rows := [(" ".join(at), *at, text) for at, text in changed.items() if text is not None]:
            bulk.insert(connection, table, rows)


def public_fields(event: Event) -> dict[str, Any]:
    """The fields of an `EventInfo` for users' code, with the whole body in its newest version."""
    return describe(event) | {"body": event.body.model_dump(mode="json"), "body_bytes": None}


class ListRows(ListQuery):
    """The rows of a user's own projection that the caller may read, by owner and then by key."""

    name: Name
    prefix: Name | None = None
    owner: Name | None = None


def list_rows(
    kind: type[OwnProjectionTable], context: QueryContext, query: ListRows
) -> dict[str, Any]:
    table = context.projection(kind).rows
    wanted = table.select().where(context.visible(table))
    if query.owner:
        wanted = wanted.filter_by(owner=query.owner)
    if query.prefix:
        wanted = wanted.where(func.substr(table.c.key, 1, len(query.prefix)) == query.prefix)
    items = (
        (row.place, {"owner": row.owner, "key": row.key, "value": orjson.Fragment(row.value)})
        for row in context.scan(wanted, table.c.place, query.cursor)
    )
    return page(items, query.limit)
