"""The Threads projection, which lists them, and `thread.read`, which needs only the log."""

from collections.abc import Iterator
from typing import Annotated, Any

import orjson
from pydantic import Field
from sqlalchemy import Column, Text
from sqlalchemy import Row as StoredRow

from tasktrail.domain.access.who import ANY_READER
from tasktrail.domain.jobs.views import View, blob_ref
from tasktrail.domain.log.events import Event
from tasktrail.domain.threads import thread
from tasktrail.domain.wire.messages import Destination, Leased, ListQuery, Name, Page
from tasktrail.domain.wire.paging import numeric_cursor, page
from tasktrail.domain.wire.times import rfc3339
from tasktrail.projections.engine import declare
from tasktrail.projections.engine.projection import Int64, Key, Projection, RowChanges, as_json
from tasktrail.projections.engine.query_context import QueryContext

_ALL_THAT_FIT = 10_000


class Threads(Projection):
    name = "threads"
    version = 1
    follows = frozenset({"thread"})

    def define(self) -> None:
        self.threads = self.table(
            "threads",
            Column("thread_id", Key, primary_key=True),
            Column("name", Text, nullable=False),
            Column("owner", Key, nullable=False),
            Column("tags", Text, nullable=False),
            Column("at", Int64, nullable=False),
            Column("position", Int64, nullable=False),
            indexes=[["position"], ["owner", "position"]],
        )

    def apply(self, rows: RowChanges, event: Event) -> None:
        if type(event.body) is thread.Created:
            rows.insert_partial(
                self.threads,
                event.subject,
                name=event.body.name,
                owner=event.owner,
                tags=as_json(dict(event.tags)),
                at=event.at,
                position=event.position,
            )


class ListThreads(ListQuery, Leased):
    """The threads that the caller may read, oldest first. `destination` asks for one owner's."""

    destination: Destination | None = None


class ReadThread(Leased):
    """The appends of one of the caller's threads, or its team's, that come after `cursor`."""

    name: Name
    destination: Destination | None = None
    cursor: Annotated[str, Field(max_length=600)] | None = None


def _view(row: StoredRow[Any]) -> View:
    return {
        "thread_id": row.thread_id,
        "name": row.name,
        "owner": row.owner,
        "tags": orjson.loads(row.tags),
        "created_at": rfc3339(row.at),
    }


@declare.query("thread.list", who=ANY_READER, returns=Page[thread.ThreadInfo], reads=[Threads])
def list_threads(context: QueryContext, query: ListThreads) -> View:
    table = context.projection(Threads).threads
    wanted = table.select().where(context.visible(table))
    if query.destination:
        wanted = wanted.filter_by(owner=context.caller.owner_for(query.destination))
    rows = context.scan(wanted, table.c.position, numeric_cursor(query.cursor))
    return page(((row.position, _view(row)) for row in rows), query.limit)


@declare.query("thread.read", who=ANY_READER, returns=thread.Appends, reads=[])
def read_thread(context: QueryContext, query: ReadThread) -> View:
    owner = context.caller.owner_for(query.destination)
    thread_id = thread.named_id(context.log_id, owner, query.name)
    if context.log.has_forgotten:
        thread_id = context.id_for_key(thread_id, thread.stream)
    stream = thread.stream(thread_id)
    after = thread.version_in(query.cursor, "cursor") if query.cursor else 0
    if after and thread.cursor_of(context.find_event(stream, after)) != query.cursor:
        after = 0
    tags: dict[str, str] = {}

    def appends() -> Iterator[tuple[str, View]]:
        for event in context.log.stream(stream, max(after, 1)):
            tags.update(event.tags)
            yield thread.cursor_of(event) or "", _append(event)

    found = page(appends(), _ALL_THAT_FIT)
    about = {"thread_id": thread_id if after or found["items"] else None, "tags": tags}
    return found | about | {"from_start": not after}


def _append(event: Event) -> View:
    entries = event.body_as(thread.Appended).entries
    return {"cursor": thread.cursor_of(event), "value": entries, "value_blob": blob_ref(event)}
