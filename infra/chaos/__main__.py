"""python -m infra.chaos --minutes 10"""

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
from infra.chaos.cluster import HARMS, PARTS, Cluster
from infra.chaos.load import Load
from infra.cli_process import Failure, exit_on_signals
from tasktrail import connect

_PATIENCE_S = 120
_JOBS_IN_A_LANE_BETWEEN_FAULTS = 3
_LONGER_THAN_A_LEASE_S = 7


class Fault(NamedTuple):
    part: str
    harm: str
    began: float
    ended: float


async def _until_work_is_done(load: Load, running: asyncio.Task[None], jobs: int) -> None:
    """The floor on work: after each fault, this many new jobs must end."""
    since = time.monotonic()
    while sum(began > since for began, _ in load.times[-10 * jobs :]) < jobs:
        if running.done():
            running.result()
        if time.monotonic() > since + _PATIENCE_S:
            raise Failure(f"fewer than {jobs} jobs have ended in {_PATIENCE_S} s")
        await asyncio.sleep(0.1)


async def _harm(cluster: Cluster, load: Load, options: argparse.Namespace) -> list[Fault]:
    running = asyncio.create_task(load.run(options.lanes, options.pause_s))
    kinds, faults = list(product(PARTS, HARMS)), list[Fault]()
    floor = options.lanes * _JOBS_IN_A_LANE_BETWEEN_FAULTS
    deadline = time.monotonic() + 60 * options.minutes
    for part, harm in cycle(kinds):
        await _until_work_is_done(load, running, floor)
        if len(faults) >= len(kinds) and time.monotonic() > deadline:
            break
        print(f"{harm} {part}", file=sys.stderr, flush=True)
        with cluster.harmed(part, harm):
            began = time.monotonic()
            if part in ("postgres", "nats"):
                await asyncio.sleep(_LONGER_THAN_A_LEASE_S if harm == "freeze" else 1)
            else:
                await _until_work_is_done(load, running, floor)
        faults.append(Fault(part, harm, began, time.monotonic()))
        await asyncio.to_thread(cluster.wait_until_whole)
    load.is_ending = True
    await asyncio.wait_for(running, _PATIENCE_S)
    return faults


def _report(load: Load, faults: list[Fault], seconds: float) -> None:
    work = f"{len(load.jobs):,} jobs, {len(load.trees):,} trees and {len(load.tasks):,} tasks"
    print(f"{len(faults)} faults in {seconds:.0f} s, under {work}\n")
    print("| fault | times | recovery: median, s | longest, s |\n|---|---:|---:|---:|")
    recoveries = defaultdict(list)
    for part, harm, began, ended in faults:
        recoveries[harm, part].append(load.recovery_s(began, ended, has_spare=part != "postgres"))
    for (harm, part), all_s in recoveries.items():
        print(
            f"| {harm} {part} | {len(all_s)} | {statistics.median(all_s):.1f} | {max(all_s):.1f} |"
        )


async def _run(cluster: Cluster, options: argparse.Namespace) -> int:
    async with connect(cluster.url, retry_for=_PATIENCE_S) as client:
        load, began = Load(client), time.monotonic()
        _report(load, await _harm(cluster, load, options), time.monotonic() - began)
        found = [problem async for problem in checks.problems(load, cluster.url)]
    cluster.wait_until_whole()
    print("", *(found or ["Every check has passed."]), sep="\n")
    return int(bool(found))


def main() -> int:
    parser = argparse.ArgumentParser("python -m infra.chaos", description=chaos.__doc__)
    parser.add_argument("--minutes", type=float, default=0, help="0: each fault once")
    parser.add_argument("--lanes", type=int, default=8, help="clients that submit work in turn")
    parser.add_argument("--pause-s", type=float, default=0.1, help="between two jobs of a lane")
    options = parser.parse_args()
    exit_on_signals()
    try:
        with Cluster() as cluster:
            return asyncio.run(_run(cluster, options))
    except Failure as failure:
        print(failure, file=sys.stderr)
        return 1


if __name__ == "__main__":
    sys.exit(main())
