"""Checks on delays, rate limits and debouncing, from the log alone."""

from collections import defaultdict
from collections.abc import Iterator

from infra.simulation.checks.violations import (
    MERGED,
    NOT_EARLY,
    NOTHING_STUCK,
    WITHIN_RATE,
    Violation,
    require_none,
)
from infra.simulation.history import History
from tasktrail.domain.jobs import events as jobs
from tasktrail.domain.jobs.handlers import HandlerRegistered, HandlerRolledBack
from tasktrail.domain.jobs.rates import Place, RateLimit
from tasktrail.domain.log.events import Event
from tasktrail.domain.log.forgetting import Listing
from tasktrail.domain.wire import times

# After each batch


def places_are_freed_on_time(history: History, now: int) -> None:
    overdue = (one.stream for one in history.live(Place) if one.until and one.until <= now)
    require_none(NOTHING_STUCK, "overdue", overdue)


# Once the work has been drained


def _with_latest_time(history: History) -> Iterator[tuple[Event, int]]:
    """The clock may step back, but a time that it has reached once has come for good."""
    latest = 0
    for event in history.events:
        latest = max(latest, event.at)
        yield event, latest


def no_job_starts_early(history: History) -> None:
    start_at: dict[str, int] = {}
    for event, now in _with_latest_time(history):
        match event.body:
            case jobs.Spawned(start_at=int(at)) | jobs.WaitStarted(kind="delay", until=int(at)):
                start_at[event.subject] = at
            case jobs.Claimed() if now < start_at.get(event.subject, 0):
                raise Violation(NOT_EARLY, f"{event.stream} at {event.position}")


def rate_limits_hold(history: History) -> None:
    spawns: dict[str, jobs.Spawned] = {}
    versions: dict[str, dict[str, RateLimit | None]] = defaultdict(dict)
    current: dict[str, str] = {}
    # For each limit, the position of each start, and the time until which it counts.
    starts: dict[tuple[str | None, str], dict[int, int]] = defaultdict(dict)
    for event, now in _with_latest_time(history):
        match body := event.body:
            case HandlerRegistered():
                if body.version not in versions[event.subject]:
                    current[event.subject] = body.version
                versions[event.subject][body.version] = body.rate_limit
            case HandlerRolledBack():
                current[event.subject] = body.registration.version
            case jobs.Spawned():
                spawns[event.subject] = body
            case Listing():
                for name, counted in starts.items():
                    starts[name] = {
                        position: until
                        for position, until in counted.items()
                        if not any(first <= position <= last for first, last in body.positions)
                    }
            case jobs.Claimed(number=1):
                job = spawns[event.subject]
                of_handler = versions[job.handler][current[job.handler]]
                for counted, limit in (
                    (starts[None, job.handler], of_handler),
                    (starts[event.owner, job.rate_key or ""], job.rate_limit),
                ):
                    if limit:
                        counted[event.position] = event.at + times.span(limit.period_s)
                        earlier = list(counted.values())[:-1]
                        if sum(until > now for until in earlier) >= limit.starts:
                            raise Violation(WITHIN_RATE, f"{event.stream} is past {limit}")


def like_spawns_merge(history: History) -> None:
    """A group has one waiting job at most, and merges never put it off past its longest delay."""
    spawns: dict[str, jobs.Spawned] = {}
    waiting: dict[str, str] = {}
    for event in history.events:
        job_id = event.subject
        match body := event.body:
            case jobs.Spawned(debounce_group=str(group)):
                if group in waiting.values():
                    raise Violation(MERGED, f"{event.stream} should have merged")
                spawns[job_id], waiting[job_id] = body, group
            case jobs.Debounced() if job_id not in waiting:
                raise Violation(MERGED, f"{event.stream} took an input after its delay")
            case jobs.WaitStarted(kind="delay", until=int(until)) if job_id in spawns:
                if until > (spawns[job_id].latest_start or until):
                    raise Violation(MERGED, f"{event.stream} waits past its longest delay")
            case (
                jobs.WaitResolved(kind="delay", outcome="elapsed")
                | jobs.Cancelled()
                | jobs.Failed()
            ):
                waiting.pop(job_id, None)
