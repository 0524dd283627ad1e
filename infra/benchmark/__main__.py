"""Measure Tasktrail beside its peers, how its costs grow, and where its processor time goes."""

import argparse
import json
import sys
from pathlib import Path
from typing import Any

from infra.benchmark import (
    comparing,
    dormant,
    forgetting,
    frameworks,
    greedy,
    growth,
    history,
    machine,
    processor,
    publishing,
    scaling,
    search,
)
from infra.benchmark.arguments import positive, some_of
from infra.benchmark.figures import Measure
from infra.benchmark.measuring import SIZES
from infra.benchmark.systems import SYSTEMS, Bench
from infra.cli_process import ROOT
from infra.exiting import clean_exit
from infra.servers import Postgres

MEASURES: dict[str, Measure] = {
    "history": history.measure,
    "context": growth.context,
    "scale": growth.scale,
    "waits": growth.waits,
    "turns": growth.conversation_turns,
    "tasks": growth.armed_tasks,
    "suspended": growth.suspended_jobs,
    "lateness": growth.lateness,
    "retention": forgetting.retention,
    "erasure": forgetting.erasure,
    "processor": processor.measure,
    "frameworks": frameworks.measure,
    "search": search.measure,
    "scaling": scaling.measure,
    "greedy": greedy.measure,
    "dormant-jobs": dormant.suspended_jobs,
    "dormant-tasks": dormant.armed_tasks,
}
PARTS = ["workloads", *MEASURES]


def measure(bench: Bench, part: str, args: argparse.Namespace) -> dict[str, Any]:
    if part == "workloads":
        return comparing.measure(bench, args)
    systems = {}
    for system in args.systems:
        if not SYSTEMS[system].is_peer:
            systems[system] = [one._asdict() for one in MEASURES[part](bench, system, args)]
            print(part, system, json.dumps(systems[system], indent=2), file=sys.stderr)
    return {"systems": systems, "hardware": machine.hardware(bench.postgres.folder)}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="infra/bench", description=__doc__)
    for option, known in (("--parts", PARTS), ("--workloads", SIZES), ("--systems", SYSTEMS)):
        described = f"some of {','.join(known)} (default: all)"
        parser.add_argument(option, type=some_of(known), default=list(known), help=described)
    for option, default, what in (
        ("--rounds", 5, "of the workloads"),
        ("--growth-rounds", 3, "of a comparison between two sizes"),
        ("--events", 1_000_000, "in the long history"),
        ("--many", 100_000, "nodes, armed tasks and suspended jobs"),
        ("--dormant", 1_000_000, "suspended jobs or armed tasks in the parts dormant-*"),
        ("--entries", 1_000_000, "nodes in the part search"),
        ("--idle-s", 15, "for which an idle server is watched"),
        ("--soak-s", 300, "for which jobs run with retention on"),
    ):
        described = f"{what} (default: {default})"
        parser.add_argument(option, metavar="N", type=positive, default=default, help=described)
    parser.add_argument("--size", type=positive, help="default: 200 for w2 and w6, otherwise 1000")
    parser.add_argument("--json", action="store_true", help="print JSON, with every round")
    parser.add_argument(
        "--write", action="store_true", help="put the tables and the plot into the docs"
    )
    parser.add_argument(
        "--peers",
        metavar="FOLDER",
        type=Path,
        default=ROOT / ".venv-peers",
        help="the peers' virtual environment (default: the one that infra/bench makes)",
    )
    args = parser.parse_args()
    needs_peers = "workloads" in args.parts and any(SYSTEMS[one].is_peer for one in args.systems)
    if (needs_peers or "frameworks" in args.parts) and not (args.peers / "bin/python").exists():
        parser.error(f"{args.peers} is not a virtual environment; infra/bench makes the peers' one")
    return args


def main() -> None:
    args = parse_arguments()
    report = {}
    with clean_exit("The benchmark failed: "), Postgres() as postgres:
        for part in args.parts:
            report[part] = measure(Bench(postgres, args.peers.absolute()), part, args)
            if args.write:
                publishing.write(ROOT, part, report[part])
    tables = publishing.tables(report).values()
    print(json.dumps(report, indent=2) if args.json else "\n\n".join(tables))


if __name__ == "__main__":
    main()
