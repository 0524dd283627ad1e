"""`audit.log`, `show` and `head`. The index finds events; the log itself supplies them."""

from collections.abc import Callable, Iterator, Sequence
from difflib import get_close_matches
from functools import partial
from itertools import islice, takewhile
from typing import Annotated, Any

import orjson
from pydantic import Field
from sqlalchemy import Select, select

from tasktrail.domain import catalog, limits
from tasktrail.domain.access.who import ANY_READER, AUDITOR, READER
from tasktrail.domain.audit.views import EventInfo, Head, Shown
from tasktrail.domain.jobs import views
from tasktrail.domain.jobs.job import Job, stream
from tasktrail.domain.log import chain
from tasktrail.domain.log.events import Event, event_types
from tasktrail.domain.log.forgetting import Missing
from tasktrail.domain.tasks import run, task
from tasktrail.domain.trees import tree
from tasktrail.domain.trees import views as tree_views
from tasktrail.domain.trees.inputs import tool_settings
from tasktrail.domain.wire import times
from tasktrail.domain.wire.errors import TasktrailError
from tasktrail.domain.wire.messages import (
    Count,
    ListQuery,
    Name,
    OneOrMany,
    Page,
    Query,
    Tags,
    Time,
)
from tasktrail.domain.wire.paging import chunks, numeric_cursor, page
from tasktrail.projections.audit.index import BOOKKEEPING, AuditIndex
from tasktrail.projections.engine import declare
from tasktrail.projections.engine.query_context import QueryContext, with_tags
from tasktrail.projections.tasks import rows as task_rows

_EVENTS_AT_ONCE = 256
_TYPES = 100
_SUBJECTS = {
    "job_id": stream,
    "tree_id": tree.stream,
    "task_id": task.stream,
    "run_key": run.stream,
}
_FILTERS = {*_SUBJECTS, "tags", "by", "type", "since", "until", "cause", "before", "newest_first"}


class OfSubjects(ListQuery):
    job_id: Name | None = None
    tree_id: Name | None = None
    task_id: Name | None = None
    run_key: Name | None = None

    def has_subject(self) -> bool:
        return any(getattr(self, field) for field in _SUBJECTS)

    def streams(self, context: QueryContext) -> list[str]:
        """The streams of the given subjects. One that the caller may not read is missing."""
        given = ((field, getattr(self, field), kind) for field, kind in _SUBJECTS.items())
        return [latest(context, one, [kind], field).stream for field, one, kind in given if one]


class ReadLog(OfSubjects):
    """Events in log order. `until`, `after` and `before` are exclusive; `type` is one or several.

    Asking for a job, tree, task or run includes what it started, unless `nested` is false.
    `bookkeeping` adds seals, receipts and `tree.grew` events. It is for auditors, and allows no
    filters.
    """

    tags: Tags | None = None
    by: Name | None = None
    type: Annotated[list[Name], Field(min_length=1, max_length=_TYPES), OneOrMany] | None = None
    since: Time | None = None
    until: Time | None = None
    cause: Count | None = None
    after: Count = 0
    before: Count | None = None
    nested: bool = True
    newest_first: bool = False
    bookkeeping: bool = False


class Show(Query):
    """The job, tree or task with this `id` as it was at a `position` or `time`, from the log."""

    id: Name
    position: Count | None = None
    time: Time | None = None


class GetHead(Query):
    """The newest seal."""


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
        **({"readers": event.restriction} if event.restriction else {}),
        "body": orjson.Fragment(body) if fits else None,
        "body_bytes": None if fits else len(body),
    }


@declare.query("audit.log", who=ANY_READER, returns=Page[EventInfo], reads=[AuditIndex])
def read_log(context: QueryContext, query: ReadLog) -> dict[str, Any]:
    read = _everything if query.bookkeeping else _matching
    events = read(context, query, numeric_cursor(query.cursor))
    return page(((event.position, describe(event)) for event in events), query.limit)


def _everything(context: QueryContext, query: ReadLog, cursor: int | None) -> Iterator[Event]:
    context.caller.require("auditor", "audit.log with bookkeeping")
    if query.model_dump(include=_FILTERS, exclude_defaults=True):
        raise TasktrailError(
            "invalid", "bookkeeping cannot be combined with a filter", "bookkeeping"
        )
    return (chain.decode(*row) for row in context.log.rows(cursor or query.after))


def _matching(context: QueryContext, query: ReadLog, cursor: int | None) -> Iterator[Event]:
    wanted = _search(context, query)
    position = wanted.selected_columns.position
    wanted = wanted.where(position > query.after)
    if query.before is not None:
        wanted = wanted.where(position < query.before)
    rows = context.scan(wanted, position, cursor, backwards=query.newest_first)
    for chunk in chunks(rows, _EVENTS_AT_ONCE):
        events = context.log.at([row.position for row in chunk])
        yield from filter(context.caller.may_see, events[::-1] if query.newest_first else events)


def _search(context: QueryContext, query: ReadLog) -> Select[Any]:
    index = context.projection(AuditIndex)
    events = index.events
    wanted = select(events.c.position).where(context.visible(events))
    for name in query.streams(context):
        is_its = (
            events.c.stream.in_(index.family(name)) if query.nested else events.c.stream == name
        )
        wanted = wanted.where(is_its)
    wanted = with_tags(wanted, index.tags, query.tags)
    if query.by:
        wanted = wanted.where(events.c.principal == query.by)
    if query.type:
        wanted = wanted.where(events.c.type.in_([_indexed_type(name) for name in query.type]))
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


def latest(
    context: QueryContext,
    subject: str,
    kinds: Sequence[Callable[[str], str]] = tuple(_SUBJECTS.values()),
    field: str = "id",
) -> Event:
    streams = [stream_of(subject) for stream_of in kinds]
    for event in context.log.newest(streams).values():
        if event.restriction and not context.caller.may_see(event):
            event = _latest_visible(context, event)
        if context.caller.may_see(event):
            return event
    what = " or ".join(name.partition("/")[0] for name in streams)
    raise Missing(f"there is no {what} {subject!r}", field, *streams)


def _latest_visible(context: QueryContext, newest: Event) -> Event:
    """Return the stream's latest event that the caller may see, or else its first event.

    This is needed because a tree's stream has events of calls that only some of its readers see.
    """
    name = newest.stream
    first = context.event(name)
    earlier = range(newest.version - 1, 1, -1) if context.caller.may_see(first) else ()
    for versions in chunks(earlier, _EVENTS_AT_ONCE):
        found = context.log.recall([(name, version) for version in versions])
        for version in versions:
            if context.caller.may_see(found[name, version]):
                return found[name, version]
    return first


@declare.query("audit.show", who=READER, returns=Shown)
def show(context: QueryContext, query: Show) -> dict[str, Any]:
    name = latest(context, query.id, [stream, tree.stream, task.stream]).stream
    if name == task.stream(query.id):
        return {"task": _task_as_it_was(context, query)}

    aggregate = catalog.aggregate_type(name)()
    for event in takewhile(partial(_had_happened, query), context.log.stream(name)):
        aggregate.apply(event)
    if not aggregate.version:
        raise _did_not_exist(name)

    if isinstance(aggregate, Job):
        return {"job": views.describe(aggregate, partial(context.event, name))}
    assert isinstance(aggregate, tree.Tree)
    return _show_tree(context, aggregate)


def _had_happened(query: Show, event: Event) -> bool:
    in_time = query.time is None or event.at <= times.from_datetime(query.time)
    return in_time and (query.position is None or event.position <= query.position)


def _did_not_exist(name: str) -> TasktrailError:
    return TasktrailError("not_found", f"{name.replace('/', ' ')} did not exist by then")


def _task_as_it_was(context: QueryContext, query: Show) -> dict[str, Any]:
    name = task.stream(query.id)
    row: dict[str, Any] = {"task_id": query.id}
    last = None
    for event in context.log.stream(name):
        # A task is created and armed in one commit, and has no state between the two events.
        awaits_arming = last is not None and "status" not in row
        if not (awaits_arming or _had_happened(query, event)):
            break
        row |= task_rows.changes(event)
        last = event
    if last is None:
        raise _did_not_exist(name)

    if query.time:
        return task_rows.view(row, times.from_datetime(query.time))
    return task_rows.view(row, last.at if query.position else context.now)


def _show_tree(context: QueryContext, shown: tree.Tree) -> dict[str, Any]:
    creation = tree_views.creation_fields(context.event(shown.stream))
    state = tree_views.state_fields(shown.busy, shown.paused, shown.size, shown.tip)
    settings = tool_settings(context.event, shown.id, shown.settings_version)
    state |= {"tool_settings": settings, "turns": shown.turns}
    open_calls = (
        (node_id, call.state)
        for node_id, call in shown.calls.items()
        if context.caller.may_read(shown.owner, call.restriction)
    )
    return {"tree": creation | state, "open_calls": dict(islice(open_calls, limits.PAGE_ITEMS))}


@declare.query("audit.head", who=AUDITOR, returns=Head)
def head(context: QueryContext, query: GetHead) -> dict[str, Any]:
    seal = context.log.head()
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
