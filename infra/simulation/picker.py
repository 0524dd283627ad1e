"""Picks the job, tree, task or run for a random command: usually a live one, sometimes any."""

from collections.abc import Callable, Sequence
from random import Random
from typing import Any, TypeVar

from infra.simulation.history import History
from tasktrail.domain.jobs.handlers import JobKind
from tasktrail.domain.jobs.job import Job
from tasktrail.domain.tasks.run import Run
from tasktrail.domain.tasks.task import Task
from tasktrail.domain.trees.tree import Tree
from tasktrail.domain.wire import times

T = TypeVar("T")
Fields = dict[str, Any]

_CHANCE_OF_STALE = 0.12
_RECENT = 8


class NothingFits(Exception):
    """The log holds nothing yet that this command could act on."""


class Picker:
    def __init__(self, rng: Random, history: History) -> None:
        self.rng = rng
        self.history = history
        self.now = times.span(1_800_000_000)

    def one_of(self, *choices: T) -> T:
        return self.rng.choice(choices)

    def recent(self, choices: Sequence[T]) -> T:
        if not choices:
            raise NothingFits
        return self.rng.choice(choices[-_RECENT:])

    def _pick(self, kind: type[T], fits: Callable[[T], object] = lambda one: True) -> T:
        ended_too = self.rng.random() < _CHANCE_OF_STALE
        among = self.history.all(kind) if ended_too else self.history.live(kind)
        return self.recent([one for one in among if fits(one)])

    def job(self, fits: Callable[[Job], object] = lambda job: True) -> Job:
        return self._pick(Job, fits)

    def leased(self, *, tool: bool | None = None) -> Job:
        """Usually a running job, and sometimes one whose lease is stale."""
        stale_too = self.rng.random() < _CHANCE_OF_STALE
        return self.job(
            lambda job: (
                (job.last_token if stale_too else job.lease)
                and tool in (None, job.kind is JobKind.TOOL)
            )
        )

    def lease(self, *, tool: bool | None = None) -> Fields:
        return lease_of(self.leased(tool=tool))

    def keyed(self) -> Fields:
        """A lease and a key. There are few keys, so that calls repeat and conflict."""
        return self.lease() | {"key": self.one_of(*"abcd")}

    def tree(self, fits: Callable[[Tree], object] = lambda tree: True) -> Tree:
        return self.recent([one for one in self.history.all(Tree) if fits(one)])

    def node(self) -> tuple[str, str]:
        tree_id, node_id = self.recent(self.history.named("node.appended")).subject.split("/")
        return tree_id, node_id

    def task(self, fits: Callable[[Task], object] = lambda task: True) -> Task:
        return self._pick(Task, fits)

    def run(self) -> Run:
        return self._pick(Run)

    def time(self, minutes_from: int, minutes_to: int) -> str | None:
        minute = times.span(60)
        offset = self.rng.randint(minutes_from, minutes_to)
        return times.rfc3339((self.now // minute + offset) * minute)


def lease_of(job: Job) -> Fields:
    return {"job_id": job.id, "token": job.last_token}
