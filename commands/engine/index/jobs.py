"""Three ways to look up live jobs: by worker, by parent and by batch."""

from collections import defaultdict

from tasktrail.commands.engine.index.counts import Counts
from tasktrail.commands.engine.index.groups import Groups
from tasktrail.commands.engine.index.keyed_heap import KeyedHeap
from tasktrail.commands.engine.state import State
from tasktrail.domain.jobs.job import Job, stream

WorkerKey = tuple[str, str]
"""A principal and a worker id."""


class LeasesByWorker:
    def __init__(self) -> None:
        self._held: dict[WorkerKey, dict[str, None]] = defaultdict(dict)
        self._holder: dict[str, WorkerKey] = {}

    def track(self, job: Job) -> None:
        if job.lease:
            worker = self._holder[job.id] = (job.lease.principal, job.lease.worker_id)
            self._held[worker][job.id] = None
        elif former := self._holder.pop(job.id, None):
            del self._held[former][job.id]
            if not self._held[former]:
                del self._held[former]

    def held_by(self, worker: WorkerKey) -> dict[str, None]:
        return self._held.get(worker, {})

    def running(self) -> list[str]:
        return list(self._holder)


class Families:
    """Who spawned whom: the live jobs, and the ended ones that still have a live descendant."""

    def __init__(self, state: State) -> None:
        self._state = state
        self._children: Groups[str] = Groups()
        self.retry_of: dict[str, str] = {}
        """The earlier try of each of these jobs that is a child and a retry."""
        self.live_under = Counts()
        """The number of live descendants of each root job."""

    def track(self, job: Job) -> None:
        """Call this once when the job becomes live, and once when it ends."""
        self.live_under.change(job.root_id, 1 if job.live else -1)
        if job.live:
            self._link(job)
        else:
            self._unlink(job.id)

    def _link(self, job: Job) -> None:
        while job.parent_id and self._children.group_of(job.id) is None:
            self._children.place(job.id, job.parent_id)
            if job.retry_of:
                self.retry_of[job.id] = job.retry_of
            if stream(job.parent_id) in self._state.live:
                return
            parent = self._state.find(stream(job.parent_id))
            assert isinstance(parent, Job)
            job = parent

    def _unlink(self, job_id: str) -> None:
        while (parent_id := self._children.group_of(job_id)) and not self._children.size(job_id):
            if stream(job_id) in self._state.live:
                return
            self._children.place(job_id, None)
            self.retry_of.pop(job_id, None)
            job_id = parent_id

    def subtree(self, job_id: str) -> list[str]:
        """The job, followed by each descendant that is live or has a live descendant."""
        found = [job_id]
        for one in found:
            found.extend(self._children.of(one))
        return found


class Batches:
    """The children of each batch that has a `max_concurrency`.

    A child is either held back or admitted. Only admitted children may be queued and run.
    """

    def __init__(self) -> None:
        self._held: dict[str, KeyedHeap] = defaultdict(KeyedHeap)
        self._admitted: dict[str, set[str]] = defaultdict(set)

    def track(self, job: Job) -> None:
        if job.batch_id is None or job.max_concurrency is None:
            return
        held, admitted = self._held[job.batch_id], self._admitted[job.batch_id]
        if job.held:
            held.set(job.id, (job.position, 0))
        else:
            held.discard(job.id)
            if job.live:
                admitted.add(job.id)
            else:
                admitted.discard(job.id)
        if not held and not admitted:
            del self._held[job.batch_id], self._admitted[job.batch_id]

    def is_full(self, batch_id: str, max_concurrency: int) -> bool:
        return len(self._admitted.get(batch_id, ())) >= max_concurrency

    def first_held(self, batch_id: str) -> str | None:
        first = self._held[batch_id].first() if batch_id in self._held else None
        return first[1] if first else None
