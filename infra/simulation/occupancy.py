"""How full each limit and quota was when work came in under it, counted afresh from the log."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from tasktrail.domain.access import quotas
from tasktrail.domain.jobs import events as jobs
from tasktrail.domain.jobs.handlers import OFFLINE, HandlerRegistered, HandlerRolledBack
from tasktrail.domain.log.events import Event
from tasktrail.domain.tasks import events as tasks
from tasktrail.domain.tasks.task import Task

_LOSSES_OF_A_LEASE = (jobs.Released, jobs.LeaseExpired, jobs.Suspended, *jobs.ENDS)


class Admission(NamedTuple):
    """`used` includes the newcomer. A limit can be lowered under what is there already."""

    position: int
    kind: str
    used: int
    limit: int | None


def admissions(events: Iterable[Event]) -> list[Admission]:
    occupancy = _Occupancy()
    return [admission for event in events for admission in occupancy.follow(event)]


class _Occupancy:
    def __init__(self) -> None:
        self._limits: dict[tuple[str, str], int | None] = {}
        self._members: dict[tuple[str, str], set[str]] = defaultdict(set)
        self._versions: dict[str, dict[str, int | None]] = defaultdict(dict)
        """Each handler's limit in each of its versions. That of the current one holds."""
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
                self._current[event.subject] = body.version
                self._limits["handler", event.subject] = self._versions[event.subject][body.version]
            case quotas.QuotaSet():
                for kind in ("live_jobs", "running_jobs", "live_tasks"):
                    self._limits[kind, event.subject] = body.limits.get(kind)
            case jobs.Spawned():
                self._spawns[event.subject] = body
                admission = self._enter(event, "live_jobs", owner)
                # A tree or a run that was let in may go on, whatever the quota.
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
        if not job.handler.startswith(OFFLINE):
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
            # An instance that ends and is replaced at once has kept its task's place.
            if self._ended_at.get(event.subject) != event.position - 1:
                yield admission

    def _enter(self, event: Event, kind: str, name: str) -> Admission:
        members = self._members[kind, name]
        members.add(event.subject)
        return Admission(event.position, kind, len(members), self._limit(kind, name))

    def _limit(self, kind: str, name: str) -> int | None:
        return self._limits.get((kind, name))
