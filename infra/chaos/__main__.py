"""Injects the faults in turn and reports the recovery times: `python -m infra.chaos`."""

import argparse
import asyncio
import statistics
import sys
import time
from collections import defaultdict
from itertools import cycle, product
from typing import NamedTuple

from infra import chaos
from infra.chaos import checks
from infra.chaos.cluster import ACTIONS, PARTS, Cluster
from infra.chaos.load import Load
from infra.exiting import Failure, clean_exit
from tasktrail import connect

_TIMEOUT_S = 120
_JOBS_FOR_EACH_LANE_BETWEEN_FAULTS = 3
_LONGER_THAN_A_LEASE_S = 7


class Fault(NamedTuple):
    part: str
    action: str
    began: float
    ended: float


async def _wait_for_new_jobs(load: Load, running: asyncio.Task[None], jobs: int) -> None:
    """Waits until this many jobs, submitted from now on, have ended. That shows recovery."""
    since = time.monotonic()
    while sum(began > since for began, _ in load.times[-10 * jobs :]) < jobs:
        if running.done():
            running.result()
        if time.monotonic() > since + _TIMEOUT_S:
            raise Failure(f"fewer than {jobs} jobs have ended in {_TIMEOUT_S} s")
        await asyncio.sleep(0.1)


async def _inject_faults(cluster: Cluster, load: Load, options: argparse.Namespace) -> list[Fault]:
    running = asyncio.create_task(load.run(options.lanes, options.pause_s))
    kinds, faults = list(product(PARTS, ACTIONS)), list[Fault]()
    jobs_between_faults = options.lanes * _JOBS_FOR_EACH_LANE_BETWEEN_FAULTS
    deadline = time.monotonic() + 60 * options.minutes
    for part, action in cycle(kinds):
        await _wait_for_new_jobs(load, running, jobs_between_faults)
        if len(faults) >= len(kinds) and time.monotonic() > deadline:
            break
        print(f"{action} {part}", file=sys.stderr, flush=True)
        with cluster.fault(part, action):
            began = time.monotonic()
            if part in ("postgres", "nats"):
                await asyncio.sleep(_LONGER_THAN_A_LEASE_S if action == "freeze" else 1)
            else:
                await _wait_for_new_jobs(load, running, jobs_between_faults)
        faults.append(Fault(part, action, began, time.monotonic()))
        await asyncio.to_thread(cluster.wait_until_ready)
    load.is_stopping = True
    await asyncio.wait_for(running, _TIMEOUT_S)
    return faults


def _report(load: Load, faults: list[Fault], seconds: float) -> None:
    work = f"{len(load.jobs):,} jobs, {len(load.trees):,} trees and {len(load.tasks):,} tasks"
    print(f"{len(faults)} faults in {seconds:.0f} s, under {work}")
    print(
        f"{len(load.erased):,} customers were erased, and {len(load.short_lived):,} jobs retired\n"
    )
    print("| fault | times | recovery: median, s | longest, s |\n|---|---:|---:|---:|")
    recoveries = defaultdict(list)
    for part, action, began, ended in faults:
        recoveries[action, part].append(load.recovery_s(began, ended, has_spare=part != "postgres"))
    for (action, part), times in recoveries.items():
        median, longest = statistics.median(times), max(times)
        print(f"| {action} {part} | {len(times)} | {median:.1f} | {longest:.1f} |")


async def _run(cluster: Cluster, options: argparse.Namespace) -> int:
    async with connect(cluster.url, retry_for=_TIMEOUT_S) as client:
        load, began = Load(client), time.monotonic()
        faults = await _inject_faults(cluster, load, options)
        _report(load, faults, time.monotonic() - began)
        found = [problem async for problem in checks.problems(load, cluster.url, cluster.db)]
    cluster.wait_until_ready()
    print("", *(found or ["Every check has passed."]), sep="\n")
    return int(bool(found))


def main() -> int:
    parser = argparse.ArgumentParser("python -m infra.chaos", description=chaos.__doc__)
    parser.add_argument("--minutes", type=float, default=0, help="0: each fault once")
    parser.add_argument("--lanes", type=int, default=8, help="clients that submit work in turn")
    parser.add_argument("--pause-s", type=float, default=0.1, help="between two jobs of a lane")
    options = parser.parse_args()
    with clean_exit(), Cluster() as cluster:
        return asyncio.run(_run(cluster, options))


if __name__ == "__main__":
    sys.exit(main())
