"""Checks that no limit or quota was exceeded, by counting their use from the log alone."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from infra.simulation.checks.violations import WITHIN_LIMITS, require_none
from infra.simulation.history import History
from tasktrail.domain.access import quotas
from tasktrail.domain.jobs import events as jobs
from tasktrail.domain.jobs.handlers import HandlerRegistered, HandlerRolledBack, JobKind, kind_of
from tasktrail.domain.log.events import Event
from tasktrail.domain.tasks import events as tasks
from tasktrail.domain.tasks.task import Task

_LOSSES_OF_A_LEASE = (jobs.Released, jobs.LeaseExpired, jobs.Suspended, *jobs.ENDS)


class Admission(NamedTuple):
    """A job or task was let in under a limit. `used` includes it.

    Only these moments are checked, because a limit may be lowered below what is already in use.
    """

    position: int
    kind: str
    used: int
    limit: int | None


def limits_hold(history: History) -> None:
    usage = _Usage()
    admissions = (one for event in history.events for one in usage.follow(event))
    excesses = (one for one in admissions if one.limit is not None and one.used > one.limit)
    require_none(WITHIN_LIMITS, "let in", excesses)


class _Usage:
    def __init__(self) -> None:
        self._limits: dict[tuple[str, str], int | None] = {}
        self._members: dict[tuple[str, str], set[str]] = defaultdict(set)
        self._versions: dict[str, dict[str, int | None]] = defaultdict(dict)
        """Each handler's limit in each of its versions. The current version's limit applies."""
        self._current: dict[str, str] = {}
        self._spawns: dict[str, jobs.Spawned] = {}
        self._tasks: dict[str, Task] = defaultdict(Task)
        self._ended_at: dict[str, int] = {}

    def follow(self, event: Event) -> Iterator[Admission]:
        owner = event.owner or ""
        match body := event.body:
            case HandlerRegistered():
                versions = self._versions[event.subject]
                if body.version not in versions:
                    self._current[event.subject] = body.version
                versions[body.version] = body.concurrency
                self._limits["handler", event.subject] = versions[self._current[event.subject]]
            case HandlerRolledBack():
                version = self._current[event.subject] = body.registration.version
                self._limits["handler", event.subject] = self._versions[event.subject][version]
            case quotas.QuotaSet():
                for kind in ("live_jobs", "running_jobs", "live_tasks"):
                    self._limits[kind, event.subject] = body.limits.get(kind)
            case jobs.Spawned():
                self._spawns[event.subject] = body
                admission = self._enter(event, "live_jobs", owner)
                # The quota does not stop the jobs of a tree or a run that has already started.
                if body.origin is None or body.retry_of:
                    yield admission
            case tasks.Fired() if body.run_key:
                live, limit = self._members["live_jobs", owner], self._limit("live_jobs", owner)
                yield Admission(event.position, "slot", len(live) + 1, limit)
            case jobs.Claimed():
                yield from self._claimed(event, owner)
            case _ if isinstance(body, _LOSSES_OF_A_LEASE):
                for (kind, _), members in self._members.items():
                    if kind not in ("live_jobs", "batch") or type(body) in jobs.ENDS:
                        members.discard(event.subject)
            case _ if event.stream.startswith("task/"):
                yield from self._task_changed(event, owner)

    def _claimed(self, event: Event, owner: str) -> Iterator[Admission]:
        job = self._spawns[event.subject]
        yield self._enter(event, "handler", job.handler)
        if kind_of(job.handler) is not JobKind.SUPERVISOR:
            yield self._enter(event, "running_jobs", owner)
        if job.concurrency_key:
            admission = self._enter(event, "concurrency_key", f"{owner} {job.concurrency_key}")
            yield admission._replace(limit=job.concurrency_limit)
        if job.batch_id:
            # A retry's batch has the id of the first, and may have a limit of its own.
            admission = self._enter(event, "batch", f"{job.parent_id} {job.batch_id}")
            yield admission._replace(limit=job.max_concurrency)

    def _task_changed(self, event: Event, owner: str) -> Iterator[Admission]:
        task, live = self._tasks[event.subject], self._members["live_tasks", owner]
        task.apply(event)
        if not task.live and event.subject in live:
            live.remove(event.subject)
            self._ended_at[event.subject] = event.position
        elif task.live and event.subject not in live:
            admission = self._enter(event, "live_tasks", owner)
            # A task whose instance ends and is replaced at once is not admitted anew.
            if self._ended_at.get(event.subject) != event.position - 1:
                yield admission

    def _enter(self, event: Event, kind: str, name: str) -> Admission:
        members = self._members[kind, name]
        members.add(event.subject)
        return Admission(event.position, kind, len(members), self._limit(kind, name))

    def _limit(self, kind: str, name: str) -> int | None:
        return self._limits.get((kind, name))
