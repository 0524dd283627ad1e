"""The queries with which a worker replays a job. They read the log, so they never lag."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from tasktrail.domain.access.who import LEASE_READER, READER
from tasktrail.domain.jobs import events as e
from tasktrail.domain.jobs import journal, views
from tasktrail.domain.jobs.job import stream
from tasktrail.domain.log.forgetting import FORGOTTEN
from tasktrail.domain.wire.errors import TasktrailError
from tasktrail.domain.wire.messages import Count, LeaseQuery, ListQuery, Name, Page
from tasktrail.domain.wire.paging import chunks, numeric_cursor, page
from tasktrail.projections.engine import declare
from tasktrail.projections.engine.query_context import QueryContext

_RESULTS_AT_ONCE = 200


class ReadJournal(ListQuery, LeaseQuery):
    """The leased job's journal entries past `after`."""

    after: Count = 0


class ReadResults(ListQuery, LeaseQuery):
    """The results of the join that journal entry `entry` resolved, in the order asked."""

    entry: Count


class GetJournal(ListQuery):
    """As `lease.journal`, for whoever may read the job."""

    job_id: Name
    after: Count = 0


class GetResults(ListQuery):
    """As `lease.results`, for whoever may read the job."""

    job_id: Name
    entry: Count


class AliasedResult(views.JobResult):
    alias: str


def require_readable(context: QueryContext, job_id: str) -> None:
    spawn = context.find_event(stream(job_id))
    if spawn is None or not context.caller.may_see(spawn):
        raise views.no_such_job(job_id)


@declare.query("job.journal", who=READER, returns=Page[journal.JournalEntry])
def get_journal(context: QueryContext, query: GetJournal) -> dict[str, Any]:
    require_readable(context, query.job_id)
    return _journal(context, query)


@declare.query("job.results", who=READER, returns=Page[AliasedResult])
def get_results(context: QueryContext, query: GetResults) -> dict[str, Any]:
    require_readable(context, query.job_id)
    return _results_of_join(context, query)


@declare.query("lease.journal", who=LEASE_READER, returns=Page[journal.JournalEntry])
def read_journal(context: QueryContext, query: ReadJournal) -> dict[str, Any]:
    return _journal(context, query)


@declare.query("lease.results", who=LEASE_READER, returns=Page[AliasedResult])
def read_results(context: QueryContext, query: ReadResults) -> dict[str, Any]:
    return _results_of_join(context, query)


def _journal(context: QueryContext, query: ReadJournal | GetJournal) -> dict[str, Any]:
    events = context.log.stream(stream(query.job_id), numeric_cursor(query.cursor) or query.after)
    recall = partial(context.event, stream(query.job_id))
    entries = (journal.entry(event, recall) for event in events)
    return page(((entry["entry"], entry) for entry in entries if entry), query.limit)


def _results_of_join(context: QueryContext, query: ReadResults | GetResults) -> dict[str, Any]:
    event = context.find_event(stream(query.job_id), query.entry)
    resolved = event.body if event else None
    if not (isinstance(resolved, e.WaitResolved) and resolved.outcome in ("joined", "join_failed")):
        raise TasktrailError("not_found", f"entry {query.entry} did not resolve a join", "entry")
    asked = context.event(stream(query.job_id), resolved.asked_version).body
    assert isinstance(asked, e.Spawned | e.WaitStarted) and asked.join
    wanted = list(asked.join.dependencies.items())
    if resolved.decided_by:
        wanted = [next(pair for pair in wanted if pair[1] == resolved.decided_by)]
    # A handler that has been told that they succeeded must not go on without an output.
    needs_outputs = resolved.outcome == "joined" and asked.join.failure_policy == "require_success"
    results = _results(context, wanted, numeric_cursor(query.cursor) or 0, needs_outputs)
    return page(results, query.limit)


def _results(
    context: QueryContext, wanted: list[tuple[str, str]], done: int, needs_outputs: bool
) -> Iterator[tuple[int, views.View]]:
    for chunk in chunks(enumerate(wanted[done:], done + 1), _RESULTS_AT_ONCE):
        ends = context.log.newest({stream(job_id) for _, (_, job_id) in chunk})
        for number, (alias, job_id) in chunk:
            result = {"alias": alias, "job_id": job_id}
            if end := ends.get(stream(job_id)):
                yield number, result | {"status": e.ENDS[type(end.body)]} | views.outcome(end)
                continue
            missing = views.no_such_job(job_id).explained(context.log.forgotten([stream(job_id)]))
            if needs_outputs:
                raise missing
            error = {"code": FORGOTTEN, "message": missing.message, "retryable": False}
            nothing = {"output": None, "output_blob": None}
            yield number, result | nothing | {"status": "cancelled", "error": error}
