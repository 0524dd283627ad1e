"""The queued jobs, arranged so that choosing one never scans past jobs that a limit holds back.

There is one `Queue` for each handler and version. Within a queue, each owner has a heap of jobs,
ordered by priority and then by age. The owners take turns, so one busy owner cannot starve the
rest.

Each kind of limit hides many jobs in one step:

- When a handler is at its concurrency limit, its queues are passed over. Jobs that have
  never started have queues of their own, which are also passed over at its rate limit.
- When an owner is at its quota of running jobs, it is taken out of every queue's `owners`.
- Jobs that share a concurrency key or a rate key wait in a `_Line`. Only the first job of a line is
  in the owner's heap, and only while each `_Gate` of the line is open.

Which jobs can be claimed is derived from the aggregates. The order of the owners is not, so a new
index starts with the owner of the oldest job.
"""

from collections import OrderedDict, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from itertools import count
from typing import Literal, NamedTuple

from tasktrail.commands.engine.index.counts import Counts
from tasktrail.commands.engine.index.keyed_heap import KeyedHeap
from tasktrail.domain.jobs.handlers import JobKind, in_lane
from tasktrail.domain.jobs.job import Job
from tasktrail.domain.jobs.rates import Place

Limit = Literal["handler", "concurrency_key", "running_jobs", "handler_rate", "rate_key"]

QueueName = tuple[str, str | None, bool, bool]
"""A handler, the version that the jobs are pinned to (or None), their `Job.is_suspect`, and whether
their next claim is their start.
"""


@dataclass(slots=True, eq=False)
class Queue:
    name: QueueName
    handler: str
    size: int = 0
    owners: OrderedDict[str, int] = field(default_factory=OrderedDict)
    """The owners with a claimable job, longest-waiting first, and when each began to wait."""


@dataclass(slots=True)
class _Line:
    """The jobs of one queue that have the same gates."""

    jobs: KeyedHeap = field(default_factory=KeyedHeap)
    in_heap: str | None = None
    """The id of the one job of this line that is in the owner's heap."""


class _Gate(NamedTuple):
    """It is open while the count of `counter` is below `limit`."""

    kind: Limit
    counter: str
    limit: int


_Gates = tuple[_Gate, ...]


def _counter(kind: Limit, owner: str, key: str) -> str:
    return f"{kind}\0{owner}\0{key}"


def _gates(job: Job, is_start: bool) -> _Gates:
    gates: _Gates = ()
    if job.concurrency_key:
        running = _counter("concurrency_key", job.owner, job.concurrency_key)
        gates += (_Gate("concurrency_key", running, job.concurrency_limit),)
    if is_start and job.rate_key and job.rate_limit:
        started = _counter("rate_key", job.owner, job.rate_key)
        gates += (_Gate("rate_key", started, job.rate_limit.starts),)
    return gates


class ReadyJobs:
    def __init__(self) -> None:
        self._queues: dict[QueueName, Queue] = {}
        self._queue_of: dict[str, QueueName] = {}
        self._heaps: dict[str, dict[Queue, KeyedHeap]] = {}
        self._lines: dict[_Gates, dict[Queue, _Line]] = defaultdict(dict)
        self._behind: dict[_Gate, dict[_Gates, None]] = defaultdict(dict)
        """The keys of `_lines` that each gate is a part of."""
        self._moments = count()
        """A logical clock, which orders owners across queues."""
        self._running: set[str] = set()
        self._of_handler = Counts()
        self._places: set[str] = set()
        self._starts_of_handler = Counts()
        self._of_key = Counts()
        """The running jobs of each concurrency key, and the taken places of each rate key."""
        self.running_of_owner = Counts()
        self._handler_limits: dict[str, int] = {}
        self._handler_rates: dict[str, int] = {}
        self._owner_limits: dict[str, int] = {}

    def __len__(self) -> int:
        return len(self._queue_of)

    # Choosing

    def queues_for(self, offered: dict[str, str], takes_suspect: Callable[[], bool]) -> list[Queue]:
        """The queues with a claimable job for a worker. `offered` maps its handlers to versions."""
        # Go through the queues or through the worker's handlers, whichever is shorter.
        names: Iterable[QueueName] = self._queues
        if len(self._queues) > 8 * len(offered):
            pins = [(name, pin) for name, version in offered.items() for pin in (None, version)]
            both = (False, True)
            names = [(*pin, suspect, start) for pin in pins for suspect in both for start in both]
        return [
            queue
            for name, pin, suspect, is_start in names
            if name in offered
            and pin in (None, offered[name])
            and (queue := self._queues.get((name, pin, suspect, is_start)))
            and queue.owners
            and not self._is_handler_full(queue.handler)
            and not (is_start and self._is_at_rate(queue.handler))
            and (not suspect or takes_suspect())
        ]

    def first(self, queues: list[Queue]) -> str:
        """The id of the next job in these queues of the owner that has waited longest."""
        if len(queues) == 1:
            best = self._heaps[next(iter(queues[0].owners))][queues[0]].first()
            assert best
            return best[1]
        turns = [next(iter(queue.owners.items())) for queue in queues]
        _, owner = min([(since, owner) for owner, since in turns])
        heaps = self._heaps[owner]
        firsts = [heaps[queue].first() for queue in queues if queue in heaps]
        _, job_id = min(filter(None, firsts))
        return job_id

    def end_turn(self, owner: str, queues: list[Queue]) -> None:
        """Send the owner to the back of these queues. It keeps its place in all others."""
        for queue in queues:
            if owner in queue.owners:
                queue.owners[owner] = next(self._moments)
                queue.owners.move_to_end(owner)

    def order_turns(self, owners: Iterable[str]) -> None:
        for owner in owners:
            self.end_turn(owner, list(self._heaps.get(owner, ())))

    def coming(self, queues: list[Queue], most: int) -> list[str]:
        """The ids of roughly the next `most` jobs of the first owner in each of these queues."""
        heaps = (self._heaps[next(iter(queue.owners))][queue] for queue in queues)
        return [job_id for heap in heaps for job_id in heap.up_to(2**63, most // len(queues) + 1)]

    def limit_on(self, job: Job) -> Limit | None:
        if self._is_owner_full(job.owner):
            return "running_jobs"
        if self._is_handler_full(job.handler):
            return "handler"
        if not job.claims and self._is_at_rate(job.handler):
            return "handler_rate"
        closed = (gate for gate in _gates(job, not job.claims) if not self._is_open(gate))
        return next((gate.kind for gate in closed), None)

    def _is_open(self, gate: _Gate) -> bool:
        return self._of_key[gate.counter] < gate.limit

    def _is_at_rate(self, handler: str) -> bool:
        limit = self._handler_rates.get(handler)
        return limit is not None and self._starts_of_handler[handler] >= limit

    def _is_handler_full(self, handler: str) -> bool:
        limit = self._handler_limits.get(handler)
        return limit is not None and self._of_handler[handler] >= limit

    def _is_owner_full(self, owner: str) -> bool:
        limit = self._owner_limits.get(owner)
        return limit is not None and self.running_of_owner[owner] >= limit

    # Following the state

    def limit_handler(self, handler: str, limit: int | None) -> None:
        if limit is None:
            self._handler_limits.pop(handler, None)
        else:
            self._handler_limits[handler] = limit

    def limit_starts(self, handler: str, limit: int | None) -> None:
        if limit is None:
            self._handler_rates.pop(handler, None)
        else:
            self._handler_rates[handler] = limit

    def limit_owner(self, owner: str, limit: int | None) -> None:
        if limit is None:
            self._owner_limits.pop(owner, None)
        else:
            self._owner_limits[owner] = limit
        self._apply_owner_limit(owner)

    def track(self, job: Job, parked: bool) -> None:
        if job.status == "queued" and not job.paused and not parked:
            queue = self._queue_of.get(job.id)
            if queue and queue[1] != job.handler_version:
                self._leave(job)
            if job.id not in self._queue_of:
                self._enter(job)
        elif job.id in self._queue_of:
            self._leave(job)
        if (job.lease is not None) != (job.id in self._running):
            self._count(job, job.lease is not None)

    def track_place(self, place: Place) -> None:
        if place.live == (place.stream in self._places):
            return
        self._places ^= {place.stream}
        change = 1 if place.live else -1
        if place.kind == "handler_rate":
            self._starts_of_handler.change(place.name, change)
        else:
            self._count_key("rate_key", place.owner, place.name, change)

    def _enter(self, job: Job) -> None:
        is_start = not job.claims
        name = (in_lane(job.handler, job.lane), job.handler_version, job.is_suspect, is_start)
        queue = self._queues.get(name) or self._queues.setdefault(name, Queue(name, job.handler))
        self._queue_of[job.id] = queue.name
        queue.size += 1
        rank = (-job.priority, job.position)
        if gates := _gates(job, is_start):
            for gate in gates:
                self._behind[gate][gates] = None
            self._lines[gates].setdefault(queue, _Line()).jobs.set(job.id, rank)
            self._refresh_line(job.owner, gates, queue)
        else:
            self._add_to_heap(job.owner, queue, job.id, rank)

    def _leave(self, job: Job) -> None:
        name = self._queue_of.pop(job.id)
        queue = self._queues[name]
        if gates := _gates(job, is_start=name[3]):
            self._lines[gates][queue].jobs.discard(job.id)
            self._refresh_line(job.owner, gates, queue)
        else:
            self._remove_from_heap(job.owner, queue, job.id)
        queue.size -= 1
        if not queue.size:
            del self._queues[name]

    def _count(self, job: Job, runs: bool) -> None:
        if runs:
            self._running.add(job.id)
        else:
            self._running.discard(job.id)
        change = 1 if runs else -1
        self._of_handler.change(job.handler, change)
        # A supervisor only waits for the jobs of its run. If it counted against the owner's quota,
        # it could keep those jobs from starting.
        if job.kind is not JobKind.SUPERVISOR:
            self.running_of_owner.change(job.owner, change)
            if job.owner in self._owner_limits:
                self._apply_owner_limit(job.owner)
        if job.concurrency_key:
            self._count_key("concurrency_key", job.owner, job.concurrency_key, change)

    def _count_key(self, kind: Limit, owner: str, key: str, change: int) -> None:
        counter = _counter(kind, owner, key)
        before = self._of_key[counter]
        self._of_key.change(counter, change)
        # A count that moves between n - 1 and n affects only the gate whose limit is n.
        crossed = _Gate(kind, counter, max(before, before + change))
        for gates in self._behind.get(crossed, ()):
            for queue in self._lines[gates]:
                self._refresh_line(owner, gates, queue)

    def _refresh_line(self, owner: str, gates: _Gates, queue: Queue) -> None:
        """Leave only the line's first job in the owner's heap, or none if a gate is closed."""
        lines = self._lines[gates]
        line = lines[queue]
        first = line.jobs.first() if all(map(self._is_open, gates)) else None
        former, line.in_heap = line.in_heap, first[1] if first else None
        if first:
            self._add_to_heap(owner, queue, first[1], first[0])
        if former and former != line.in_heap:
            self._remove_from_heap(owner, queue, former)
        if not line.jobs:
            del lines[queue]
            if not lines:
                self._drop_gates(gates)

    def _drop_gates(self, gates: _Gates) -> None:
        del self._lines[gates]
        for gate in gates:
            del self._behind[gate][gates]
            if not self._behind[gate]:
                del self._behind[gate]

    def _add_to_heap(self, owner: str, queue: Queue, job_id: str, rank: tuple[int, int]) -> None:
        heaps = self._heaps.setdefault(owner, {})
        if queue not in heaps:
            heaps[queue] = KeyedHeap()
            if not self._is_owner_full(owner):
                queue.owners[owner] = next(self._moments)
        heaps[queue].set(job_id, rank)

    def _remove_from_heap(self, owner: str, queue: Queue, job_id: str) -> None:
        heaps = self._heaps[owner]
        heaps[queue].discard(job_id)
        if not heaps[queue]:
            del heaps[queue]
            queue.owners.pop(owner, None)
            if not heaps:
                del self._heaps[owner]

    def _apply_owner_limit(self, owner: str) -> None:
        is_full = self._is_owner_full(owner)
        for queue in self._heaps.get(owner, ()):
            if is_full:
                queue.owners.pop(owner, None)
            elif owner not in queue.owners:
                queue.owners[owner] = next(self._moments)
