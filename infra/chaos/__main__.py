"""Injects the faults in turn and reports the recovery times: `python -m infra.chaos`."""

import argparse
import multiprocessing
import os
import statistics
import sys
import time
from collections import Counter
from itertools import cycle, islice

from infra import chaos
from infra.chaos.faults import KINDS
from infra.chaos.run import DURATIONS_S, Outcome, Plan, run
from infra.exiting import clean_exit


def _plans(options: argparse.Namespace) -> list[Plan]:
    """A cluster ends when it has had each kind at each duration: its checks read the whole log."""
    kinds = options.only or list(KINDS)
    deadline = time.monotonic() + 60 * options.minutes if options.minutes else None
    # No cluster gets through a fault in a second.
    faults = options.faults or int(60 * options.minutes * options.clusters) or len(kinds)
    names, most = list(islice(cycle(kinds), faults)), len(kinds) * len(DURATIONS_S)
    return [
        Plan(names[start : start + most], options.lanes, options.pause_s, deadline)
        for start in range(0, faults, most)
    ]


def _report(outcomes: list[Outcome], seconds: float) -> None:
    faults = [fault for outcome in outcomes for fault in outcome.faults]
    work = sum((outcome.work for outcome in outcomes), Counter[str]())
    amounts = ", ".join(f"{number:,} {what}" for what, number in work.items())
    print(f"{len(faults):,} faults in {seconds:.0f} s, under {amounts or 'no work'}\n")
    figures = "takeover: median, s | longest | recovery: median, s | longest"
    print(f"| fault | times | counted from | {figures} |")
    print("|---|---:|---|---:|---:|---:|---:|")
    for name, kind in KINDS.items():
        if own := [fault for fault in faults if fault.kind == name]:
            cells = [name, str(len(own)), "its start" if kind.must_go_on else "its end"]
            for times in ([one.takeover_s for one in own], [one.recovery_s for one in own]):
                cells += [f"{statistics.median(times):.1f}", f"{max(times):.1f}"]
            print(f"| {' | '.join(cells)} |")


def main() -> int:
    parser = argparse.ArgumentParser("python -m infra.chaos", description=chaos.__doc__)
    parser.add_argument("--faults", type=int, default=0, help="0: each kind once")
    parser.add_argument("--minutes", type=float, default=0, help="begin no fault after this long")
    parser.add_argument("--only", nargs="+", choices=list(KINDS), help="the kinds to inject")
    parser.add_argument("--clusters", type=int, default=1, help="how many run side by side")
    parser.add_argument("--lanes", type=int, default=8, help="clients that submit work in turn")
    parser.add_argument("--pause-s", type=float, default=0.1, help="between two jobs of a lane")
    options = parser.parse_args()
    if min(options.clusters, options.lanes) < 1 or min(options.faults, options.minutes) < 0:
        parser.error(
            "--clusters and --lanes must be 1 or more, and --faults and --minutes 0 or more"
        )

    began, outcomes = time.monotonic(), []
    # In a group of its own, a cluster gets only the pool's signal. A second would end its clean-up.
    forking = multiprocessing.get_context("fork")
    with clean_exit(), forking.Pool(options.clusters, initializer=os.setpgrp) as pool:
        for outcome in pool.imap_unordered(run, _plans(options)):
            outcomes.append(outcome)
            for problem in outcome.problems:
                print(problem, file=sys.stderr, flush=True)
    _report(outcomes, time.monotonic() - began)
    found = [problem for outcome in outcomes for problem in outcome.problems]
    print("", *(found or ["Every check has passed."]), sep="\n")
    return int(bool(found))


if __name__ == "__main__":
    sys.exit(main())
