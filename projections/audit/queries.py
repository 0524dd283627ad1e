"""`audit.log`, `why`, `show` and `head`. The index finds events; the log itself supplies them."""

from collections.abc import Iterator
from difflib import get_close_matches
from itertools import takewhile
from typing import Any

import orjson
from pydantic import model_validator
from sqlalchemy import Select, exists, select

from tasktrail.domain import chain, limits, times
from tasktrail.domain.errors import TasktrailError
from tasktrail.domain.events import Event, event_types
from tasktrail.domain.jobs import views
from tasktrail.domain.jobs.job import Job, stream
from tasktrail.domain.messages import Count, ListQuery, Name, Query, Tags, Time
from tasktrail.domain.paging import chunks, numeric_cursor, page
from tasktrail.domain.values import BadValue
from tasktrail.projections.audit.index import BOOKKEEPING, AuditIndex
from tasktrail.projections.projection import tag_ids
from tasktrail.projections.reading import Reading

_EVENTS_AT_ONCE = 256
_FILTERS = {"job_id", "tags", "by", "type", "since", "until", "cause"}


class ReadLog(ListQuery):
    """Events in log order. `job_id` includes what the job spawned; `until` is exclusive.

    With `bookkeeping`, for auditors and without filters, seals and receipts are listed too.
    """

    job_id: Name | None = None
    tags: Tags | None = None
    by: Name | None = None
    type: Name | None = None
    since: Time | None = None
    until: Time | None = None
    cause: Count | None = None
    after: Count = 0
    bookkeeping: bool = False


class Why(ListQuery):
    """The causes of the event at `position`, or of a job's latest event, newest first."""

    job_id: Name | None = None
    position: Count | None = None

    @model_validator(mode="after")
    def _one_of_them(self) -> "Why":
        if (self.job_id is None) == (self.position is None):
            raise BadValue("needs either job_id or position, and not both")
        return self


class Show(Query):
    """A job as it was at a `position` or at a `time`, folded from the log."""

    job_id: Name
    position: Count | None = None
    time: Time | None = None


class GetHead(Query):
    """The newest seal. For auditors."""


def describe(event: Event) -> dict[str, Any]:
    body = chain.stored_body(event.state)
    fits = len(body) <= limits.PAGE_BYTES
    return {
        "position": event.position,
        "type": event.name,
        "stream": event.stream,
        "version": event.version,
        "at": times.rfc3339(event.at),
        "by": event.principal,
        "command": event.command,
        "command_id": event.command_id,
        "cause": event.cause,
        "owner": event.owner,
        "tags": event.tags,
        "body": orjson.Fragment(body) if fits else None,
        "body_bytes": None if fits else len(body),
    }


def read_log(reading: Reading, query: ReadLog) -> dict[str, Any]:
    after = numeric_cursor(query.cursor) or query.after
    events = (
        _everything(reading, query, after)
        if query.bookkeeping
        else _matching(reading, query, after)
    )
    return page(((event.position, describe(event)) for event in events), query.limit)


def _everything(reading: Reading, query: ReadLog, after: int) -> Iterator[Event]:
    reading.caller.require("auditor", "audit.log with bookkeeping")
    if query.model_dump(include=_FILTERS, exclude_none=True):
        raise TasktrailError(
            "invalid", "bookkeeping cannot be combined with a filter", "bookkeeping"
        )
    return (chain.decode(*row) for row in reading.log.rows(after))


def _matching(reading: Reading, query: ReadLog, after: int) -> Iterator[Event]:
    position = reading.projection(AuditIndex).events.c.position
    rows = reading.scan(_search(reading, query), position, after)
    for chunk in chunks(rows, _EVENTS_AT_ONCE):
        yield from reading.log.at([row.position for row in chunk])


def _search(reading: Reading, query: ReadLog) -> Select[Any]:
    index = reading.projection(AuditIndex)
    events, tags, lineage = index.events, index.tags, index.lineage
    wanted = select(events.c.position).where(reading.visible(events.c.owner))
    if query.job_id:
        _latest(reading, query.job_id)
        own = events.alias()
        root = select(own.c.stream).where(own.c.stream == stream(query.job_id)).limit(1).subquery()
        family = select(root.c.stream).cte(recursive=True)
        family = family.union_all(
            select(lineage.c.child).where(lineage.c.parent == family.c.stream)
        )
        wanted = wanted.where(events.c.stream.in_(select(family.c.stream)))
    for tag in tag_ids(query.tags or {}):
        wanted = wanted.where(
            exists().where(tags.c.tag == tag, tags.c.position == events.c.position)
        )
    if query.by:
        wanted = wanted.where(events.c.principal == query.by)
    if query.type:
        wanted = wanted.where(events.c.type == _indexed_type(query.type))
    if query.since:
        wanted = wanted.where(events.c.at >= times.from_datetime(query.since))
    if query.until:
        wanted = wanted.where(events.c.at < times.from_datetime(query.until))
    if query.cause is not None:
        wanted = wanted.where(events.c.cause == query.cause)
    return wanted


def _indexed_type(name: str) -> str:
    """An unknown type is refused, since an empty answer would read as "it never happened"."""
    if name in [kind.event_name for kind in BOOKKEEPING]:
        raise TasktrailError("invalid", f"{name} events are listed only with bookkeeping", "type")
    if name not in event_types():
        close = get_close_matches(name.lower(), event_types(), n=1)
        advice = f"; did you mean {close[0]}?" if close else ""
        raise TasktrailError("invalid", f"there is no event type {name!r}{advice}", "type")
    return name


def _latest(reading: Reading, job_id: str) -> Event:
    event = reading.log.newest([stream(job_id)]).get(stream(job_id))
    if event is None or not reading.caller.may_read(event.owner):
        raise views.no_such_job(job_id)
    return event


def why(reading: Reading, query: Why) -> dict[str, Any]:
    resumed = numeric_cursor(query.cursor)
    position = query.position if resumed is None else resumed
    if position is None:
        position = _latest(reading, query.job_id or "").position
    causes = _causes(reading, position)
    first = next(causes, None)
    if first is None:
        raise TasktrailError("not_found", f"there is no event at position {position}", "position")
    events = (event for events in ([first], causes) for event in events)
    return page(((event.cause or 0, describe(event)) for event in events), query.limit)


def _causes(reading: Reading, position: int | None) -> Iterator[Event]:
    """The chain ends early at an event that the caller may not read."""
    while position:
        found = reading.log.at([position])
        if not found or not reading.caller.may_read(found[0].owner):
            return
        yield found[0]
        position = found[0].cause


def show(reading: Reading, query: Show) -> dict[str, Any]:
    name = _latest(reading, query.job_id).stream

    def had_happened(event: Event) -> bool:
        in_time = query.time is None or event.at <= times.from_datetime(query.time)
        return in_time and (query.position is None or event.position <= query.position)

    job = Job()
    for event in takewhile(had_happened, reading.log.stream(name)):
        job.apply(event)
    if not job.version:
        raise TasktrailError("not_found", f"job {query.job_id} had not been spawned by then")
    return views.describe(job, lambda version: reading.log.recall([(name, version)])[name, version])


def head(reading: Reading, query: GetHead) -> dict[str, Any]:
    reading.caller.require("auditor", "audit.head")
    seal = reading.log.head()
    if seal is None:
        raise TasktrailError("not_found", "the log is empty")
    body = seal.body_as(chain.Sealed)
    return {
        "head": chain.spell_head(seal),
        "log_id": body.log_id,
        "position": seal.position,
        "commit": seal.version,
        "epoch": body.epoch,
        "hash": body.hash,
        "at": times.rfc3339(seal.at),
    }
