"""The query `job.stats`: how many jobs are live, and how many have ended lately."""

from bisect import bisect_left
from datetime import datetime

from pydantic import Field
from sqlalchemy import func, select

from tasktrail.domain.access.who import ANY_READER
from tasktrail.domain.jobs import events as e
from tasktrail.domain.jobs.events import LIVE
from tasktrail.domain.jobs.views import View
from tasktrail.domain.wire import times
from tasktrail.domain.wire.messages import Query, Result
from tasktrail.projections.audit.index import AuditIndex
from tasktrail.projections.engine import declare
from tasktrail.projections.engine.query_context import QueryContext
from tasktrail.projections.jobs.jobs import Jobs

_ENDS = {kind.event_name: status for kind, status in e.ENDS.items()}


class GetJobStats(Query):
    """Counts of the jobs that the caller may read: the live ones, and those that ended lately."""

    period_s: int = Field(default=60, ge=1, le=86_400)
    periods: int = Field(default=60, ge=1, le=200)


class Period(Result):
    start: datetime
    succeeded: int
    failed: int
    cancelled: int


class JobStats(Result):
    """Counts of jobs. `periods` runs from the oldest period to the current one."""

    live: dict[e.Status, int]
    periods: list[Period]


@declare.query("job.stats", who=ANY_READER, returns=JobStats, reads=[Jobs, AuditIndex])
def get_stats(context: QueryContext, query: GetJobStats) -> View:
    jobs = context.projection(Jobs).jobs
    events = context.projection(AuditIndex).events
    live = select(jobs.c.status, func.count()).where(
        jobs.c.status.in_(sorted(LIVE)), context.visible(jobs)
    )
    counts = context.connection.execute(live.group_by(jobs.c.status)).all()

    length = times.span(query.period_s)
    start = (context.now // length - query.periods + 1) * length
    periods: list[View] = [
        {"start": times.rfc3339(start + number * length), **dict.fromkeys(_ENDS.values(), 0)}
        for number in range(query.periods)
    ]
    ends = select(((events.c.at - start) // length).label("period"), events.c.type).where(
        events.c.type.in_(_ENDS),
        events.c.position >= _first_position_from(context, start),
        events.c.at.between(start, start + query.periods * length - 1),
        context.visible(events),
    )
    period, end = ends.subquery().c
    counted = select(period, end, func.count()).group_by(period, end)
    for number, kind, count in context.connection.execute(counted):
        periods[number][_ENDS[kind]] = count
    return {"live": dict.fromkeys(sorted(LIVE), 0) | dict(counts), "periods": periods}


def _first_position_from(context: QueryContext, start: int) -> int:
    """Find the first event at or after `start`. Times rise with the log, so bisection works."""

    events = context.projection(AuditIndex).events

    def time_at(position: int) -> int:
        """A forgotten position has the time of the next event that is left."""
        following = select(events.c.at).where(events.c.position >= position)
        at: int | None = context.connection.scalar(following.order_by(events.c.position).limit(1))
        return start if at is None else at

    return 1 + bisect_left(range(1, context.position + 1), start, key=time_at)
