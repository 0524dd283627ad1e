"""The open joins: who waits for whom, and which dependencies have not ended."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from tasktrail.commands.engine.state import State
from tasktrail.domain.jobs.job import Job, stream


class WaitId(NamedTuple):
    job_id: str
    asked: int
    """The version of the event that began the wait."""


class Joins:
    def __init__(self, state: State) -> None:
        self._state = state
        self._asked: dict[WaitId, tuple[str, ...]] = {}
        self._waiters: dict[str, dict[WaitId, None]] = defaultdict(dict)
        self.unfinished: dict[WaitId, set[str]] = {}

    def track(self, join: WaitId, dependencies: tuple[str, ...]) -> None:
        """Begin tracking a join, or stop if `dependencies` is empty."""
        if dependencies and join not in self._asked:
            self._asked[join] = dependencies
            self.unfinished[join] = {d for d in dependencies if stream(d) in self._state.live}
            for dependency in dependencies:
                self._waiters[dependency][join] = None
        elif not dependencies and join in self._asked:
            del self.unfinished[join]
            for dependency in self._asked.pop(join):
                del self._waiters[dependency][join]
                if not self._waiters[dependency]:
                    del self._waiters[dependency]

    def track_end(self, job_id: str) -> None:
        for join in self.waiters(job_id):
            self.unfinished[join].discard(job_id)

    def track_revival(self, job_id: str) -> None:
        """The job's end has been discarded."""
        for join in self.waiters(job_id):
            self.unfinished[join].add(job_id)

    def waiters(self, job_id: str) -> Iterable[WaitId]:
        return self._waiters.get(job_id, ())

    def would_cycle(self, job_id: str, dependencies: set[str]) -> bool:
        """Whether the job would end up waiting for itself, if it waited for these jobs."""
        # We can search up from the job through its waiters, or down from the dependencies. Stepping
        # through both together stops when the shorter search ends, so a long chain on either side
        # stays cheap.
        upward = _reach([job_id], self._waiting_for)
        downward = _reach(dependencies, self._awaited_by)
        pairs = zip(upward, downward, strict=False)
        return any(waiter in dependencies or awaited == job_id for waiter, awaited in pairs)

    def _waiting_for(self, job_id: str) -> Iterator[str]:
        return (join.job_id for join in self.waiters(job_id))

    def _awaited_by(self, job_id: str) -> Iterator[str]:
        job = self._state.find_live(stream(job_id))
        for asked in job.waits if isinstance(job, Job) else ():
            yield from self.unfinished.get(WaitId(job_id, asked), ())


def _reach(starts: Iterable[str], neighbours: Callable[[str], Iterable[str]]) -> Iterator[str]:
    """Yield the starts, and then everything that is reachable from them, breadth first."""
    frontier = list(starts)
    seen = set(frontier)
    yield from list(frontier)
    for one in frontier:
        for neighbour in neighbours(one):
            if neighbour not in seen:
                seen.add(neighbour)
                frontier.append(neighbour)
                yield neighbour
