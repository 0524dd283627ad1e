"""The jobs projection, and the queries `job.get` and `job.list`."""

from typing import Any, get_args

import orjson
from pydantic import model_validator
from sqlalchemy import Boolean, Column, ColumnElement, Text, exists, or_
from sqlalchemy import Row as StoredRow

from tasktrail.domain.errors import TasktrailError
from tasktrail.domain.events import Event
from tasktrail.domain.jobs import events as e
from tasktrail.domain.jobs import views
from tasktrail.domain.jobs.handlers import RESERVED
from tasktrail.domain.jobs.job import TRANSITIONS, first_status, keyed_id
from tasktrail.domain.messages import ListQuery, Name, Query, Tags
from tasktrail.domain.paging import numeric_cursor, page
from tasktrail.domain.times import rfc3339
from tasktrail.domain.values import BadValue
from tasktrail.projections.projection import Int64, Key, Projection, Row, Rows, as_json, tag_ids
from tasktrail.projections.reading import Reading, with_tags

_NOT_WAITING = {"wait": None, "wait_kind": None, "wait_signal": None, "wait_position": None}


class Jobs(Projection):
    name = "jobs"
    version = 2
    follows = frozenset({"job"})

    def define(self) -> None:
        self.jobs = self.table(
            "jobs",
            Column("job_id", Key, primary_key=True),
            Column("position", Int64, nullable=False),
            Column("handler", Key, nullable=False),
            Column("owner", Key, nullable=False),
            Column("parent_id", Key),
            Column("spawn", Text, nullable=False),
            Column("status", Key, nullable=False),
            Column("paused", Boolean, nullable=False),
            Column("held", Boolean, nullable=False),
            Column("attempt", Int64, nullable=False),
            Column("handler_version", Text),
            Column("started_at", Int64),
            Column("ending", Text),
            Column("wait", Text),
            Column("wait_kind", Text),
            Column("wait_signal", Text),
            Column("wait_position", Int64),
            indexes=[
                ["position"],
                ["status", "position"],
                ["handler", "position"],
                ["owner", "position"],
                ["parent_id", "position"],
            ],
        )
        self.tags = self.table(
            "job_tags",
            Column("tag", Key, primary_key=True),
            Column("position", Int64, primary_key=True),
        )
        self.senders = self.table(
            "job_senders",
            Column("wait_position", Int64, primary_key=True),
            Column("sender", Key, primary_key=True),
        )

    def apply(self, rows: Rows, event: Event) -> None:
        body = event.body
        if isinstance(body, e.Spawned):
            self._insert(rows, event, body)
        elif type(body) in TRANSITIONS and (changes := _changes(event)):
            rows.update(self.jobs, event.subject, changes)
            for sender in (body.senders or ()) if isinstance(body, e.WaitStarted) else ():
                row = {"wait_position": event.position, "sender": sender}
                rows.insert(self.senders, (event.position, sender), row)

    def _insert(self, rows: Rows, event: Event, body: e.Spawned) -> None:
        row = {
            "job_id": event.subject,
            "position": event.position,
            "handler": body.handler,
            "owner": event.owner,
            "parent_id": body.parent_id,
            "spawn": as_json(views.of_spawn(event)),
            "status": first_status(body),
            "paused": False,
            "held": bool(body.held),
            "attempt": 1,
            "handler_version": None,
            "started_at": None,
            "ending": None,
            **(_waiting(event, "dependencies", None) if body.join else _NOT_WAITING),
        }
        rows.insert(self.jobs, event.subject, row)
        for tag in tag_ids(event.tags):
            rows.insert(self.tags, (tag, event.position), {"tag": tag, "position": event.position})


def _waiting(event: Event, kind: str, signal: str | None) -> Row:
    wait = as_json(views.of_wait(event))
    return {"wait": wait, "wait_kind": kind, "wait_signal": signal, "wait_position": event.position}


def _changes(event: Event) -> Row | None:
    body = event.body
    if status := TRANSITIONS[type(body)][1]:
        changes: Row = {"status": status}
        if isinstance(body, e.Claimed) and body.number == 1:
            changes |= {"handler_version": body.handler_version, "started_at": event.at}
        elif isinstance(body, e.LeaseExpired) and body.never_started:
            changes |= {"handler_version": None, "started_at": None}
        elif type(body) in e.ENDS:
            changes |= {"ending": as_json(views.of_end(event)), "paused": False}
            if not isinstance(body, e.Succeeded):
                changes |= {"held": False, **_NOT_WAITING}
        return changes
    match body:
        case e.StepCompleted() | e.ChildSpawned():
            return None
        case e.WaitStarted():
            return _waiting(event, body.kind, body.name)
        case e.WaitResolved():
            return dict(_NOT_WAITING)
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

    `roots` keeps those that no job has spawned, and that are no tree's tool calls.
    """

    status: e.Status | None = None
    handler: Name | None = None
    parent_id: Name | None = None
    tags: Tags | None = None
    waiting_for: Name | None = None
    roots: bool = False
    newest_first: bool = False


def _view(reading: Reading, row: StoredRow[Any]) -> views.View:
    waiting_for = views.WAITING_FOR_SLOT if row.held else None
    view = {
        **orjson.loads(row.spawn),
        "status": row.status,
        "handler_version": row.handler_version,
        "paused": row.paused,
        "attempt": row.attempt,
        "waiting_for": orjson.loads(row.wait) if row.wait else waiting_for,
        "started_at": rfc3339(row.started_at),
        **(orjson.loads(row.ending) if row.ending else views.NOT_ENDED),
    }
    return view if reading.caller.may_read(row.owner) else views.for_sender(view)


def _visible_or_asked(reading: Reading) -> ColumnElement[bool]:
    tables = reading.projection(Jobs)
    asked = exists().where(
        tables.senders.c.wait_position == tables.jobs.c.wait_position,
        tables.senders.c.sender.in_(sorted(reading.caller.parties)),
    )
    return or_(reading.visible(tables.jobs.c.owner), asked)


def get_job(reading: Reading, query: GetJob) -> views.View:
    jobs = reading.projection(Jobs).jobs
    job_id = query.job_id or keyed_id(reading.log_id, reading.caller.name, query.key or "")
    wanted = jobs.select().where(jobs.c.job_id == job_id, _visible_or_asked(reading))
    if row := reading.connection.execute(wanted).first():
        return _view(reading, row)
    if query.key:
        message = f"{reading.caller.name} has spawned no job with key {query.key!r}"
        raise TasktrailError("not_found", message, "key")
    raise views.no_such_job(job_id)


def list_jobs(reading: Reading, query: ListJobs) -> views.View:
    tables = reading.projection(Jobs)
    jobs = tables.jobs
    equal = query.model_dump(include={"status", "handler", "parent_id"}, exclude_none=True)
    wanted = jobs.select().filter_by(**equal)
    if query.roots:
        wanted = wanted.where(jobs.c.parent_id.is_(None), ~jobs.c.handler.startswith(RESERVED))
    if query.waiting_for:
        waiting = jobs.c.status.in_(["blocked", "suspended"])
        wanted = wanted.where(waiting, _waits_for(tables, query.waiting_for))
    # A sender may find the waits that ask for it, but not probe their jobs with other filters.
    if query.waiting_for and not (query.handler or query.parent_id or query.tags or query.roots):
        wanted = wanted.where(_visible_or_asked(reading))
    else:
        wanted = wanted.where(reading.visible(jobs.c.owner))
    after = numeric_cursor(query.cursor)
    wanted = with_tags(wanted, tables.tags, query.tags)
    rows = reading.scan(
        wanted, wanted.selected_columns.position, after, backwards=query.newest_first
    )
    return page(((row.position, _view(reading, row)) for row in rows), query.limit)


def _waits_for(tables: Jobs, what: str) -> ColumnElement[bool]:
    jobs = tables.jobs
    if what == views.WAITING_FOR_SLOT["kind"]:
        return jobs.c.held.is_(True)
    return (jobs.c.wait_kind if what in get_args(e.WaitKind) else jobs.c.wait_signal) == what
