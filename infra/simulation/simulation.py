"""One seed: random commands amid faults, then calm workers who finish the work, then the checks."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from random import Random
from unittest.mock import patch

from infra.simulation import checks, mix, waiting
from infra.simulation.checks import Violation
from infra.simulation.cluster import Cluster, again, request
from infra.simulation.faults import Faults, Planned, crashing
from infra.simulation.history import History
from infra.simulation.projected import Projected
from infra.simulation.scene import NothingFits, Scene, lease_of
from tasktrail.adapters.store.database import Store
from tasktrail.commands.engine.requests import Request
from tasktrail.domain import limits
from tasktrail.domain.access.quotas import Quota
from tasktrail.domain.jobs.handlers import OFFLINE, RESERVED
from tasktrail.domain.jobs.job import Job
from tasktrail.domain.tasks.run import Run
from tasktrail.domain.tasks.task import Task
from tasktrail.domain.trees.tree import Tree
from tasktrail.domain.wire import times

TURNS = 24
_DRAINING_TURNS = 1000


class _Crashes(logging.Handler):
    """The writer contains a crash and logs it. Here, only a planned one may happen."""

    def __init__(self) -> None:
        super().__init__()
        self.unplanned: list[BaseException] = []

    def emit(self, record: logging.LogRecord) -> None:
        if record.exc_info and not isinstance(error := record.exc_info[1], Planned | None):
            self.unplanned.append(error)


@contextmanager
def _no_crash() -> Iterator[None]:
    crashes = _Crashes()
    with patch.multiple(logging.getLogger("tasktrail"), handlers=[crashes], propagate=False):
        try:
            yield
        finally:
            if crashes.unplanned:
                first = crashes.unplanned[0]
                raise Violation(checks.NO_CRASH, repr(first)) from first


class Simulation:
    def __init__(self, seed: int, store: Store, *, project: bool, turns: int = TURNS) -> None:
        """The log of `store` must be empty, and with `project`, its projections too."""
        self._dice = dice = Random(seed)
        self._turns = turns
        self.history = History(store)
        self.faults = Faults(dice)
        self._scene = Scene(dice, self.history)
        self._cluster = Cluster(store, self.history, self.faults, dice)
        self._projected = Projected(store, self.history) if project else None
        self._mix = mix.WORK | mix.THEMES[seed % len(mix.THEMES)]
        self._command_ids = map(str, count())

    def run(self) -> None:
        """Raises `Violation` at the first finding."""
        # Small limits bring full batches, evictions and blobs within reach of a short history.
        small = {
            "BATCH_EVENTS": self._dice.choice([12, 5000, 5000]),
            "CACHED_AGGREGATES": self._dice.choice([0, 20, 5000]),
            "INLINE_VALUE_BYTES": 4000,
        }
        with patch.multiple(limits, **small), _no_crash():
            self._set_up()
            self.faults.enabled = True
            for turn in range(self._turns):
                self._turn()
                if self._projected and turn % 8 == 7:
                    self._projected.agrees_with_the_aggregates()
            self.faults.enabled = False
            self._drain()
            checks.nothing_is_stuck(self.history, self._cluster.unanswered)
            self._repeat_after_a_restart()
            for check in (*checks.AT_THE_END, *waiting.AT_THE_END):
                check(self.history)
            if self._projected:
                self._projected.agrees_with_the_aggregates()
                self._projected.agrees_with_a_rebuild()

    def _send(self, requests: list[Request]) -> None:
        self._cluster.send(requests, self._scene.now)
        checks.no_timer_is_overdue(self.history, self._scene.now)
        waiting.waiting_jobs_can_wake(self.history)

    def _set_up(self) -> None:
        handlers = ("h", "judge", *mix.SUPERVISORS)
        self._send(
            [
                request("engine.serve", {"principal": "local"}),
                request("command.team.add_member", mix.MEMBER),
                request("command.tool.register", {"name": "t"}),
                *(request("command.handler.register", {"name": name}) for name in handlers),
            ]
        )

    def _turn(self) -> None:
        dice = self._dice
        seconds = dice.choice([0, 0.3, 2, 20])
        if self.faults.strikes("clock leaps ahead"):
            seconds = dice.choice([70, 400, 90_000])
        elif self.faults.strikes("clock steps back"):
            seconds = -dice.choice([1, 200])
        self._scene.now += times.span(seconds)
        self._send([self._random_request() for _ in range(dice.randint(1, 6))])
        if dice.random() < 0.05:
            self._cluster.checkpoint()

    def _random_request(self) -> Request:
        dice, acknowledged = self._dice, self._cluster.acknowledged
        if acknowledged and dice.random() < 0.04:
            return again(dice.choice(list(acknowledged.values()))[0])
        weights = [weight for weight, _ in self._mix.values()]
        while True:
            [(entry, (_, make_fields))] = dice.choices(list(self._mix.items()), weights)
            try:
                fields = make_fields(self._scene)
            except NothingFits:
                continue
            command_id = next(self._command_ids) if dice.random() < 0.5 else None
            made = request(entry.split()[0], fields, command_id)
            if self.faults.strikes("crashing command"):
                made.decision = crashing(made.decision)
            return made

    def _drain(self) -> None:
        """Disarm the tasks, resume what is paused, and do each job. Nothing else is cancelled.

        Limits and quotas stay, but for one that lets no job run.
        """
        live = self.history.live
        halted = [one.owner for one in live(Quota) if one.limits.get("running_jobs") == 0]
        self._send(
            [request("command.task.cancel", {"task_id": one.id}) for one in live(Task)]
            + [request("command.run.resume", {"run_key": one.key}) for one in live(Run)]
            + [request("command.tree.resume", {"tree_id": one.id}) for one in self._paused_trees()]
            + [request("command.job.resume", {"job_id": one.id}) for one in live(Job) if one.paused]
            + [request("command.quota.set", {"owner": one, "running_jobs": 1}) for one in halted]
        )
        for _ in range(_DRAINING_TURNS):
            before = len(self.history.events)
            self._scene.now += times.span(100)
            self._send([*map(_finish, filter(_is_at_work, live(Job))), *self._claims()])
            has_timer = any(wait.until for job in live(Job) for wait in job.open_waits)
            has_stalled = any(
                one.state == "stalled" for t in live(Tree) for one in t.calls.values()
            )
            if len(self.history.events) == before and not (has_timer or has_stalled):
                return

    def _paused_trees(self) -> list[Tree]:
        return [tree for tree in self.history.all(Tree) if tree.paused]

    def _claims(self) -> list[Request]:
        offer = {"handlers": mix.HANDLERS | mix.SUPERVISORS, "timeout_s": 0}
        polls = [offer | {"worker_id": worker_id} for worker_id in mix.WORKERS]
        polls += map(mix.in_lane, dict.fromkeys(j.lane for j in self.history.live(Job) if j.lane))
        pins = ((job.handler, job.handler_version, job.lane) for job in self.history.live(Job))
        for name, version, lane in dict.fromkeys(pins):
            if version not in (None, "1"):
                own = {"worker_id": f"{name} {version} {lane}", "handlers": {name: version}}
                polls.append(offer | own | {"lane": lane})
        return [request("command.worker.claim", poll | {"concurrency": 1000}) for poll in polls]

    def _repeat_after_a_restart(self) -> None:
        self._cluster.stop()
        acknowledged = list(self._cluster.acknowledged.values())
        self._send([again(sent) for sent, _ in acknowledged[:: len(acknowledged) // 6 + 1]])


def _is_at_work(job: Job) -> bool:
    """A supervisor only waits, and ends with its run."""
    return bool(job.lease) and not job.handler.startswith(OFFLINE)


def _finish(job: Job) -> Request:
    name = "end_call" if job.handler.startswith(RESERVED) else "succeed"
    return request(f"command.lease.{name}", lease_of(job))
