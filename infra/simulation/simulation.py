"""One seed: send random commands while faults occur, finish the work without faults, and check."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count
from random import Random
from unittest.mock import patch

from infra.simulation.checks import flow, forgetting, jobs, tasks, trees, waits, writer
from infra.simulation.checks.limits import limits_hold
from infra.simulation.checks.projections import ProjectionChecks
from infra.simulation.checks.violations import NO_CRASH, Violation
from infra.simulation.driver import WriterDriver, request, resent
from infra.simulation.faults import Faults, InjectedError, crashing
from infra.simulation.forgetter import Forgetter
from infra.simulation.history import History
from infra.simulation.mixes.always import ALWAYS
from infra.simulation.mixes.fields import HANDLERS, MEMBER, SUPERVISORS, WORKERS, claim_in_lane
from infra.simulation.mixes.themes import FORGETTING_THEMES, THEMES
from infra.simulation.picker import NothingFits, Picker, lease_of
from tasktrail.adapters.store.database import Store
from tasktrail.commands.engine.requests import Request
from tasktrail.domain import limits
from tasktrail.domain.access.quotas import Quota
from tasktrail.domain.forgetting.selectors import Rule
from tasktrail.domain.jobs.handlers import JobKind
from tasktrail.domain.jobs.job import Job
from tasktrail.domain.jobs.rates import Place
from tasktrail.domain.tasks.run import Run
from tasktrail.domain.tasks.task import Task
from tasktrail.domain.trees.tree import Tree
from tasktrail.domain.wire import times

TURNS = 24
_DRAINING_TURNS = 5_000
"""Under a quota of one running job, each job that is left takes a turn of its own."""
_FORGETTING_CHECKS = [
    forgetting.nothing_forgotten_runs_again,
    forgetting.erasures_take_the_right_events,
    forgetting.the_rest_is_unchanged,
    forgetting.earlier_heads_verify,
]
_FINAL_CHECKS = [
    writer.commands_take_effect_once,
    jobs.jobs_end_once,
    jobs.steps_have_one_result,
    jobs.retries_keep_their_steps,
    jobs.jobs_stay_with_their_version,
    limits_hold,
    flow.no_job_starts_early,
    flow.rate_limits_hold,
    flow.like_spawns_merge,
    trees.calls_have_one_result,
    trees.calls_run_in_order,
    tasks.slots_run_once,
    writer.chain_verifies,
    waits.jobs_wake_on_time,
    waits.signals_are_read_once,
    waits.signals_reach_their_waits,
    waits.abandoned_calls_stay_so,
]


class _LoggedCrashes(logging.Handler):
    """Collects the crashes that the writer catches and logs, except for the injected ones."""

    def __init__(self) -> None:
        super().__init__()
        self.unexpected: list[BaseException] = []

    def emit(self, record: logging.LogRecord) -> None:
        if record.exc_info and not isinstance(error := record.exc_info[1], InjectedError | None):
            self.unexpected.append(error)


@contextmanager
def _no_crash() -> Iterator[None]:
    crashes = _LoggedCrashes()
    with patch.multiple(logging.getLogger("tasktrail"), handlers=[crashes], propagate=False):
        try:
            yield
        finally:
            if crashes.unexpected:
                first = crashes.unexpected[0]
                raise Violation(NO_CRASH, repr(first)) from first


class Simulation:
    def __init__(
        self, seed: int, store: Store, *, project: bool, turns: int = TURNS, forgets: bool = False
    ) -> None:
        """The log of `store` must be empty. With `project`, its projections must be empty too."""
        self._rng = rng = Random(seed)
        self._turns = turns
        self.history = History(store)
        self.faults = Faults(rng)
        self._pick = Picker(rng, self.history)
        self._driver = WriterDriver(store, self.history, self.faults, rng)
        self._projections = ProjectionChecks(store, self.history) if project else None
        themes = FORGETTING_THEMES if forgets else THEMES
        self._mix = ALWAYS | themes[seed % len(themes)]
        self._forgetter = (
            Forgetter(store, self._pick, self.faults, self._driver) if forgets else None
        )
        self._command_ids = map(str, count())

    def run(self) -> None:
        """Raises `Violation` at the first finding."""
        # With small limits, even a short history has full batches, evictions, dormancy and slices.
        small = {
            "BATCH_EVENTS": self._rng.choice([12, 5000, 5000]),
            "CACHED_AGGREGATES": self._rng.choice([0, 20, 5000]),
            "INLINE_VALUE_BYTES": 4000,
            "AWAKE_AGGREGATES": self._rng.choice([0, 8, 5000]),
            "SNAPSHOTS_AT_ONCE": self._rng.choice([2, 500]),
            "SLICE_ITEMS": self._rng.choice([2, 500]),
        }
        if self._forgetter:
            small["FORGOTTEN_AT_ONCE"] = self._rng.choice([8, 40, 1000])
        with patch.multiple(limits, **small), _no_crash():
            self._set_up()
            self.faults.enabled = True
            for turn in range(self._turns * (2 if self._forgetter else 1)):
                self._turn()
                if self._projections and turn % 8 == 7:
                    self._projections.compare_with_aggregates()
            self.faults.enabled = False
            self._drain()
            writer.nothing_is_stuck(self.history, self._driver.unanswered)
            self._repeat_after_a_restart()
            if self._forgetter:
                self._forgetter.finish(self._send)
                self._check(_FORGETTING_CHECKS)
                self._retire_all(self._forgetter)
                self._check([*_FORGETTING_CHECKS, forgetting.all_work_is_retired, *_FINAL_CHECKS])
            else:
                self._check(_FINAL_CHECKS)

    def _check(self, checks: list[Callable[[History], None]]) -> None:
        for check in checks:
            check(self.history)
        if self._projections:
            self._projections.compare_with_aggregates()
            self._projections.compare_with_a_rebuild()

    def _retire_all(self, forgetter: Forgetter) -> None:
        holds = [one.id for one in self.history.live(Rule) if not one.days]
        self._send(
            [request("command.hold.release", {"hold_id": one}) for one in holds]
            + [request("command.retention.set", {"days": 1})]
        )
        self._pick.now += times.span(400 * 86_400)
        forgetter.retire_all(self._send)

    def _send(self, requests: list[Request]) -> None:
        self._driver.send(requests, self._pick.now)
        writer.no_timer_is_overdue(self.history, self._pick.now)
        flow.places_are_freed_on_time(self.history, self._pick.now)
        waits.waiting_jobs_can_wake(self.history)

    def _set_up(self) -> None:
        handlers = ("h", "judge", *SUPERVISORS)
        self._send(
            [
                request("engine.serve", {"principal": "local"}),
                request("command.team.add_member", MEMBER),
                request("command.tool.register", {"name": "t"}),
                *(request("command.handler.register", {"name": name}) for name in handlers),
            ]
        )

    def _turn(self) -> None:
        rng = self._rng
        seconds = rng.choice([0, 0.3, 2, 20])
        if self.faults.occurs("clock leaps ahead"):
            seconds = rng.choice([70, 400, 90_000])
        elif self.faults.occurs("clock steps back"):
            seconds = -rng.choice([1, 200])
        self._pick.now += times.span(seconds)
        requests = [self._random_request() for _ in range(rng.randint(1, 6))]
        for own in self._forgetter.turn() if self._forgetter else ():
            if self.faults.occurs("crashing command"):
                own.decision = crashing(own.decision)
            requests.insert(rng.randint(0, len(requests)), own)
        self._send(requests)
        if rng.random() < 0.2:
            self._driver.checkpoint(whole=rng.random() < 0.5)

    def _random_request(self) -> Request:
        rng, acknowledged = self._rng, self._driver.acknowledged
        if acknowledged and rng.random() < 0.04:
            return resent(rng.choice(list(acknowledged.values()))[0])
        weights = [weight for weight, _ in self._mix.values()]
        while True:
            [(entry, (_, make_fields))] = rng.choices(list(self._mix.items()), weights)
            try:
                fields = make_fields(self._pick)
            except NothingFits:
                continue
            command_id = next(self._command_ids) if rng.random() < 0.5 else None
            made = request(entry.split()[0], fields, command_id)
            if self.faults.occurs("crashing command"):
                made.decision = crashing(made.decision)
            return made

    def _drain(self) -> None:
        """Cancels the tasks, resumes whatever is paused, and runs every job to its end.

        Limits and quotas stay as they are, except that a quota of no running jobs is raised to one.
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
            self._pick.now += times.span(100)
            self._send([*map(_finish, filter(_needs_finishing, live(Job))), *self._claims()])
            has_timer = any(wait.until for job in live(Job) for wait in job.open_waits)
            has_stalled = any(
                one.state == "stalled" for t in live(Tree) for one in t.calls.values()
            )
            if len(self.history.events) == before and not (has_timer or has_stalled or live(Place)):
                return

    def _paused_trees(self) -> list[Tree]:
        return [tree for tree in self.history.all(Tree) if tree.paused]

    def _claims(self) -> list[Request]:
        offer = {"handlers": HANDLERS | SUPERVISORS, "timeout_s": 0}
        polls = [offer | {"worker_id": worker_id} for worker_id in WORKERS]
        polls += map(claim_in_lane, dict.fromkeys(j.lane for j in self.history.live(Job) if j.lane))
        pins = ((job.handler, job.handler_version, job.lane) for job in self.history.live(Job))
        for name, version, lane in dict.fromkeys(pins):
            if version not in (None, "1"):
                own = {"worker_id": f"{name} {version} {lane}", "handlers": {name: version}}
                polls.append(offer | own | {"lane": lane})
        return [request("command.worker.claim", poll | {"concurrency": 1000}) for poll in polls]

    def _repeat_after_a_restart(self) -> None:
        self._driver.stop()
        acknowledged = list(self._driver.acknowledged.values())
        self._send([resent(sent) for sent, _ in acknowledged[:: len(acknowledged) // 6 + 1]])


def _needs_finishing(job: Job) -> bool:
    """The supervisor job of an offline run needs no finishing, because it ends with its run."""
    return bool(job.lease) and job.kind is not JobKind.SUPERVISOR


def _finish(job: Job) -> Request:
    name = "end_call" if job.kind is JobKind.TOOL else "succeed"
    return request(f"command.lease.{name}", lease_of(job))
