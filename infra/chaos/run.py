"""The life of one cluster: faults under load, and then the checks."""

import asyncio
import sys
import time
from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

from infra.chaos import checks
from infra.chaos.cluster import Cluster
from infra.chaos.faults import KINDS, Aim
from infra.chaos.load import Load
from infra.exiting import Failure, clean_exit
from tasktrail import connect

_TIMEOUT_S = 120
_JOBS_FOR_EACH_LANE_BETWEEN_FAULTS = 3
DURATIONS_S = (4, 1, 12, 2)
"""A kind's faults last this long in turn. The writer's lease has 3 s, and NATS's pings 10 s."""


class Plan(NamedTuple):
    kinds: list[str]
    lanes: int
    pause_s: float
    deadline: float | None
    """No fault begins after this."""


class Fault(NamedTuple):
    kind: str
    takeover_s: float
    recovery_s: float


@dataclass
class Outcome:
    faults: list[Fault] = field(default_factory=list)
    work: Counter[str] = field(default_factory=Counter)
    problems: list[str] = field(default_factory=list)


async def _wait_for_new_jobs(load: Load, running: asyncio.Task[None], jobs: int) -> None:
    """Waits until this many jobs, submitted from now on, have ended. That shows recovery."""
    since = time.monotonic()
    while sum(began > since for began, _ in load.times[-10 * jobs :]) < jobs:
        if running.done():
            running.result()
        if time.monotonic() > since + _TIMEOUT_S:
            raise Failure(f"fewer than {jobs} jobs have ended in {_TIMEOUT_S} s")
        await asyncio.sleep(0.1)


async def _inject_faults(cluster: Cluster, load: Load, plan: Plan) -> list[Fault]:
    running = asyncio.create_task(load.run(plan.lanes, plan.pause_s))
    jobs = plan.lanes * _JOBS_FOR_EACH_LANE_BETWEEN_FAULTS
    turns, counted_from = Counter[str](), []
    await _wait_for_new_jobs(load, running, jobs)
    for name in plan.kinds:
        if plan.deadline and time.monotonic() > plan.deadline:
            break
        aim = Aim(await asyncio.to_thread(cluster.wait_until_ready), turns[name])
        kind = KINDS[name]
        turns[name] += 1
        print(name, file=sys.stderr, flush=True)
        async with kind.inject(cluster, aim):
            began = time.monotonic()
            if kind.must_go_on:
                await _wait_for_new_jobs(load, running, jobs)
            else:
                await asyncio.sleep(DURATIONS_S[aim.turn % len(DURATIONS_S)])
        counted_from.append((name, began if kind.must_go_on else time.monotonic()))
        await _wait_for_new_jobs(load, running, jobs)
    load.is_stopping = True
    await asyncio.wait_for(running, _TIMEOUT_S)
    return [Fault(name, load.takeover_s(at), load.recovery_s(at)) for name, at in counted_from]


async def _run(cluster: Cluster, plan: Plan) -> Outcome:
    async with connect(cluster.url, retry_for=_TIMEOUT_S) as client:
        load = Load(client)
        faults = await _inject_faults(cluster, load, plan)
        problems = [problem async for problem in checks.problems(load, cluster.url, cluster.db)]
    work = {
        "jobs": len(load.jobs),
        "trees": len(load.trees),
        "tasks": len(load.tasks),
        "erased customers": len(load.erased),
        "retired jobs": len(load.short_lived),
    }
    return Outcome(faults, Counter(work), problems)


def run(plan: Plan) -> Outcome:
    """A failure becomes a problem in the outcome, so that other clusters go on."""
    if plan.deadline and time.monotonic() > plan.deadline:
        return Outcome()
    with clean_exit():
        try:
            with Cluster(has_replica="promote-replica" in plan.kinds) as cluster:
                try:
                    return asyncio.run(_run(cluster, plan))
                finally:
                    # A process that has exited by itself is a failure, and explains any other.
                    cluster.require_running()
        except Exception as error:
            return Outcome(problems=[f"{type(error).__name__}: {error}"])
