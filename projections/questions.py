"""The query `question.list`: the open waits for a signal, across jobs."""

from typing import Any

import orjson
from sqlalchemy import ColumnElement, and_, or_, select
from sqlalchemy import Row as StoredRow

from tasktrail.domain.access.who import ANY_READER
from tasktrail.domain.jobs import job
from tasktrail.domain.jobs.events import LIVE, Spawned
from tasktrail.domain.jobs.views import View, WaitInfo
from tasktrail.domain.wire.messages import Page, Result
from tasktrail.domain.wire.paging import numeric_cursor, page
from tasktrail.projections.audit.index import AuditIndex
from tasktrail.projections.audit.queries import OfSubjects
from tasktrail.projections.engine import declare
from tasktrail.projections.engine.query_context import QueryContext
from tasktrail.projections.jobs.jobs import NAMED, Jobs, names_caller

_OF_THE_JOB = ("handler", "title", "key", "origin")


class ListQuestions(OfSubjects):
    """The open waits for a signal, oldest first.

    A job, tree, task or run includes all that it has started. `to_me` keeps the waits that name the
    caller or one of its teams as a sender, and those of their own jobs that name nobody.
    """

    to_me: bool = False


class QuestionInfo(Result):
    """A job's wait for a signal. A caller who may only answer it learns just who owns the job."""

    job_id: str
    wait: WaitInfo
    may_answer: bool
    owner: str
    handler: str | None = None
    title: str | None = None
    key: str | None = None
    origin: str | None = None


@declare.query(
    "question.list",
    who=ANY_READER,
    returns=Page[QuestionInfo],
    reads=[Jobs],
    also_reads=lambda query: [AuditIndex] if query.has_subject() else [],
)
def list_questions(context: QueryContext, query: ListQuestions) -> View:
    tables = context.projection(Jobs)
    jobs, waits = tables.jobs, tables.waits
    of_the_job = (jobs.c.job_id, jobs.c.owner, jobs.c.restriction, jobs.c.spawn)
    wanted = select(waits.c.position, waits.c.view, *of_the_job)
    wanted = wanted.join_from(waits, jobs, waits.c.job_id == jobs.c.job_id)
    wanted = wanted.where(jobs.c.status.in_(sorted(LIVE)))
    is_shown = context.visible(jobs)
    if query.to_me:
        wanted = wanted.where(waits.c.addressee.in_([NAMED, *sorted(context.caller.parties)]))
        is_shown = and_(is_shown, waits.c.addressee != NAMED)
    else:
        wanted = wanted.where(waits.c.addressee.is_not(None))
    if streams := query.streams(context):
        # That a job belongs to some work is known only to those who may read the job.
        wanted = wanted.where(context.visible(jobs), *(_is_under(context, one) for one in streams))
    wanted = wanted.where(or_(is_shown, names_caller(context)))
    rows = context.scan(wanted, waits.c.position, numeric_cursor(query.cursor))
    return page(((row.position, _view(context, row)) for row in rows), query.limit)


def _is_under(context: QueryContext, stream: str) -> ColumnElement[bool]:
    """A retry also owns the children of its earlier tries."""
    tops = [stream]
    for top in tops:  # The list grows as it is read.
        first = context.find_event(top)
        if first and isinstance(first.body, Spawned) and first.body.retry_of:
            tops.append(job.stream(first.body.retry_of))
    job_ids = context.projection(AuditIndex).ids_in_families(tops, job.stream)
    return context.projection(Jobs).waits.c.job_id.in_(job_ids)


def _view(context: QueryContext, row: StoredRow[Any]) -> View:
    caller, wait = context.caller, orjson.loads(row.view)
    may_read = context.may_read(row.owner, row.restriction)
    spawn = orjson.loads(row.spawn) if may_read else {}
    senders = wait.get("senders")
    return {
        "job_id": row.job_id,
        "wait": wait,
        "owner": row.owner,
        "may_answer": caller.is_among(senders) if senders else caller.may_change(row.owner),
        **{name: spawn.get(name) for name in _OF_THE_JOB},
    }
