"""The jobs projection, and the queries `job.get` and `job.list`."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Annotated, Any, get_args

import orjson
from pydantic import Field, model_validator
from sqlalchemy import Boolean, Column, ColumnElement, Table, Text, and_, exists, func, or_, select
from sqlalchemy import Row as StoredRow

from tasktrail.domain.access.who import ANY_READER, READER
from tasktrail.domain.jobs import events as e
from tasktrail.domain.jobs import views
from tasktrail.domain.jobs.events import LIVE, TRANSITIONS
from tasktrail.domain.jobs.handlers import JobKind
from tasktrail.domain.jobs.job import first_status, keyed_id, stream, successor_id
from tasktrail.domain.log.events import Body, Event
from tasktrail.domain.log.forgetting import Missing
from tasktrail.domain.wire.messages import ListQuery, Name, OneOrMany, Page, Query, Tags
from tasktrail.domain.wire.paging import chunks, numeric_cursor, page
from tasktrail.domain.wire.times import rfc3339
from tasktrail.domain.wire.values import BadValue
from tasktrail.projections.engine import declare
from tasktrail.projections.engine.projection import (
    Int64,
    Key,
    Projection,
    Row,
    RowChanges,
    as_json,
    restriction_text,
)
from tasktrail.projections.engine.query_context import FIRST_ROWS, QueryContext, with_tags
from tasktrail.projections.engine.words import is_found_by, words

NAMED = ""
"""The addressee of a wait that names its senders."""
_JOBS_AT_ONCE = 100
_CHANGING = TRANSITIONS.keys() - {e.StepCompleted, e.ChildSpawned}
"""The events that may change a job's row. The two commonest never do, and are skipped early."""


_AMENDED: dict[type[Body], str] = {
    kind: kind.event_name.replace("job.", "latest_") for kind in e.AMENDMENTS
}
"""A column for each type of amendment holds the fields of the latest one."""


class Jobs(Projection):
    name = "jobs"
    # A released event is never removed, so each new amendment raises this by itself.
    version = 6 + len(_AMENDED)
    follows = frozenset({"job"})
    hides = True

    def define(self) -> None:
        self.jobs = self.table(
            "jobs",
            Column("job_id", Key, primary_key=True),
            Column("position", Int64, nullable=False),
            Column("handler", Key, nullable=False),
            Column("owner", Key, nullable=False),
            Column("restriction", Text),
            Column("parent_id", Key),
            Column("spawn", Text, nullable=False),
            Column("words", Text),
            Column("status", Key, nullable=False),
            Column("paused", Boolean, nullable=False),
            Column("held", Boolean, nullable=False),
            Column("attempt", Int64, nullable=False),
            Column("handler_version", Text),
            Column("started_at", Int64),
            Column("ending", Text),
            *(Column(name, Text) for name in _AMENDED.values()),
            indexes=[
                ["position"],
                ["status", "position"],
                ["handler", "position"],
                ["owner", "position"],
                ["parent_id", "position"],
            ],
        )
        self.tags = self.tag_table("job_tags")
        # A job's end leaves its open waits here, so a query also asks whether the job is live.
        self.waits = self.table(
            "job_waits",
            Column("wait_id", Key, primary_key=True),
            Column("job_id", Key, nullable=False),
            Column("position", Int64, nullable=False),
            Column("kind", Text, nullable=False),
            Column("signal", Text),
            # For a signal: the job's owner, or else `NAMED`.
            Column("addressee", Key),
            Column("view", Text, nullable=False),
            indexes=[["job_id", "position"], ["position"], ["addressee", "position"]],
        )
        self.senders = self.table(
            "job_senders",
            Column("wait_position", Int64, primary_key=True),
            Column("sender", Key, primary_key=True),
            made_at="wait_position",
        )

    def apply(self, rows: RowChanges, event: Event) -> None:
        body = event.body
        if type(body) is e.Spawned:
            self._insert(rows, event, body)
            if body.join:
                self._open_wait(rows, event, "dependencies")
        elif type(body) is e.WaitStarted:
            addressee = (NAMED if body.senders else event.owner) if body.kind == "signal" else None
            self._open_wait(rows, event, body.kind, body.name, addressee)
            for sender in body.senders or ():
                row = {"wait_position": event.position, "sender": sender}
                rows.insert(self.senders, (event.position, sender), row)
        elif type(body) is e.WaitResolved:
            rows.delete(self.waits, f"{event.subject}/{body.asked_version}")
        elif type(body) in _CHANGING and (changes := _changes(event)):
            rows.update(self.jobs, event.subject, changes)
        if column := _AMENDED.get(type(body)):
            amended = {column: as_json(views.amendment_fields(event))}
            rows.update(self.jobs, event.subject, amended)

    def _open_wait(
        self,
        rows: RowChanges,
        event: Event,
        kind: str,
        signal: str | None = None,
        addressee: str | None = None,
    ) -> None:
        wait_id = f"{event.subject}/{event.version}"
        row = {
            "wait_id": wait_id,
            "job_id": event.subject,
            "position": event.position,
            "kind": kind,
            "signal": signal,
            "addressee": addressee,
            "view": as_json(views.wait_view(event)),
        }
        rows.insert(self.waits, wait_id, row)

    def _insert(self, rows: RowChanges, event: Event, body: e.Spawned) -> None:
        rows.insert_partial(
            self.jobs,
            event.subject,
            position=event.position,
            handler=body.handler,
            owner=event.owner,
            restriction=restriction_text(event.restriction),
            parent_id=body.parent_id,
            spawn=as_json(views.spawn_fields(event)),
            words=words(body.title, body.key),
            status=first_status(body),
            paused=False,
            held=bool(body.held),
            attempt=1,
        )
        rows.insert_tags(self.tags, event)


def _changes(event: Event) -> Row | None:
    body = event.body
    if status := TRANSITIONS[type(body)][1]:
        changes: Row = {"status": status}
        if type(body) is e.Claimed:
            changes["handler_version"] = body.handler_version
            if body.number == 1:
                changes["started_at"] = event.at
        elif type(body) is e.LeaseExpired and body.never_started:
            changes |= {"handler_version": None, "started_at": None}
        elif type(body) in e.ENDS:
            changes |= {"ending": as_json(views.end_fields(event)), "paused": False}
            if not isinstance(body, e.Succeeded):
                changes["held"] = False
        return changes
    match body:
        case e.Continued():
            return {"attempt": 1, "handler_version": None}
        case e.Moved():
            return {"handler_version": body.handler_version}
        case e.AttemptFailed():
            return {"attempt": body.attempt + 1}
        case e.Paused() | e.Resumed():
            return {"paused": isinstance(body, e.Paused)}
        case e.Admitted():
            return {"held": False}
    return None


class GetJob(Query):
    """One job, by its `job_id` or by the `key` that the caller spawned it under."""

    job_id: Name | None = None
    key: Name | None = None

    @model_validator(mode="after")
    def _one_of_them(self) -> "GetJob":
        if (self.job_id is None) == (self.key is None):
            raise BadValue("needs either job_id or key, and not both")
        return self


class ListJobs(ListQuery):
    """Jobs in the order of their spawn. `waiting_for` is a kind of wait, or a signal's name.

    `roots` leaves out the children of other jobs, and the jobs of tool calls. `text` is the start
    of the id, or part of the title, the key or the handler's name. `retry_of` finds the retries of
    one job or of several.
    """

    status: e.Status | None = None
    handler: Name | None = None
    parent_id: Name | None = None
    tags: Tags | None = None
    waiting_for: Name | None = None
    text: Name | None = None
    retry_of: Annotated[list[Name], Field(min_length=1, max_length=100), OneOrMany] | None = None
    roots: bool = False
    newest_first: bool = False


_OPEN_TO_SENDERS = {"waiting_for", "status", "newest_first", "cursor", "limit", "stale"}
"""Someone whom a wait asks for a signal may find that job. Other filters would tell them more."""


def _views(context: QueryContext, rows: Sequence[StoredRow[Any]]) -> Iterator[views.View]:
    waits = context.projection(Jobs).waits
    open_waits: dict[str, list[views.View]] = defaultdict(list)
    if live := [row.job_id for row in rows if row.status in LIVE]:
        wanted = select(waits.c.job_id, waits.c.view).where(waits.c.job_id.in_(live))
        for job_id, view in context.connection.execute(wanted.order_by(waits.c.position)):
            open_waits[job_id].append(orjson.loads(view))
    for row in rows:
        if context.may_read(row.owner, row.restriction):
            yield _view(row, open_waits[row.job_id])
        else:
            yield views.for_sender(row.job_id, row.status, open_waits[row.job_id], context.caller)


def _view(row: StoredRow[Any], waits: list[views.View]) -> views.View:
    fields: views.View = orjson.loads(row.spawn)
    for name in _AMENDED.values():
        if amended := getattr(row, name):
            fields |= orjson.loads(amended)
    return {
        **fields,
        "status": row.status,
        "handler_version": row.handler_version,
        "paused": row.paused,
        "attempt": row.attempt,
        **views.waiting_fields(waits, row.held),
        "started_at": rfc3339(row.started_at),
        **(orjson.loads(row.ending) if row.ending else views.NOT_ENDED),
    }


def _waiting(
    context: QueryContext, what: str | None, *, asking_caller: bool
) -> ColumnElement[bool]:
    """The condition that a job has an open wait.

    `what` is the wait's kind or signal. With `asking_caller`, the wait must name the caller as a
    sender.
    """
    tables = context.projection(Jobs)
    jobs = tables.jobs
    waits = tables.waits
    found = exists().where(waits.c.job_id == jobs.c.job_id)
    if what:
        found = found.where(
            (waits.c.kind if what in get_args(e.WaitKind) else waits.c.signal) == what
        )
    if asking_caller:
        found = found.where(names_caller(context))
    return and_(jobs.c.status.in_(sorted(LIVE)), found)


def _is_retry_of(jobs: Table, job_id: str) -> ColumnElement[bool]:
    """Another kind of successor can have the id of a retry."""
    names_it = jobs.c.spawn.contains(f'"retry_of":{as_json(job_id)}', autoescape=True)
    return and_(jobs.c.job_id == successor_id(job_id), names_it)


def names_caller(context: QueryContext) -> ColumnElement[bool]:
    """The condition that a wait has the caller, or one of its teams, among its senders."""
    tables = context.projection(Jobs)
    senders, parties = tables.senders, sorted(context.caller.parties)
    return exists().where(
        senders.c.wait_position == tables.waits.c.position, senders.c.sender.in_(parties)
    )


@declare.query("job.get", who=READER, returns=views.JobInfo, reads=[Jobs])
def get_job(context: QueryContext, query: GetJob) -> views.View:
    jobs = context.projection(Jobs).jobs
    job_id = query.job_id or keyed_id(context.log_id, context.caller.name, query.key or "")
    is_asked = _waiting(context, None, asking_caller=True)
    wanted = jobs.select().where(jobs.c.job_id == job_id, or_(context.readable(jobs), is_asked))
    if row := context.connection.execute(wanted).first():
        return next(_views(context, [row]))
    if query.key:
        message = f"{context.caller.name} has spawned no job with key {query.key!r}"
        raise Missing(message, "key", stream(job_id))
    raise views.no_such_job(job_id)


@declare.query("job.list", who=ANY_READER, returns=Page[views.JobInfo], reads=[Jobs])
def list_jobs(context: QueryContext, query: ListJobs) -> views.View:
    tables = context.projection(Jobs)
    jobs = tables.jobs
    equal = query.model_dump(include=set(jobs.columns.keys()), exclude_none=True)
    wanted = jobs.select().filter_by(**equal)
    if query.text:
        names = (jobs.c.words, func.lower(jobs.c.handler))
        wanted = wanted.where(is_found_by(query.text, jobs.c.job_id, *names))
    if query.retry_of:
        wanted = wanted.where(or_(*(_is_retry_of(jobs, one) for one in query.retry_of)))
    if query.roots:
        wanted = wanted.where(
            jobs.c.parent_id.is_(None), ~jobs.c.handler.startswith(JobKind.TOOL.prefix)
        )
    if query.waiting_for == views.WAITING_FOR_SLOT["kind"]:
        wanted = wanted.where(jobs.c.status == "blocked", jobs.c.held.is_(True))
    elif query.waiting_for:
        wanted = wanted.where(_waiting(context, query.waiting_for, asking_caller=False))
    given = {name for name, value in query if value}
    if query.waiting_for and given <= _OPEN_TO_SENDERS:
        is_asked = _waiting(context, query.waiting_for, asking_caller=True)
        wanted = wanted.where(or_(context.visible(jobs), is_asked))
    else:
        wanted = wanted.where(context.visible(jobs))
    after = numeric_cursor(query.cursor)
    wanted = with_tags(wanted, tables.tags, query.tags)
    rows = context.scan(
        wanted, wanted.selected_columns.position, after, backwards=query.newest_first
    )
    items = (
        (row.position, view)
        for chunk in chunks(rows, min(query.limit + 1, _JOBS_AT_ONCE), FIRST_ROWS)
        for row, view in zip(chunk, _views(context, chunk), strict=True)
    )
    return page(items, query.limit)
