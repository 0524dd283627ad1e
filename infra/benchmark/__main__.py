"""Measure Tasktrail and its peers on this machine, in turn, and print the medians and ratios."""

import argparse
import json
import sys
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

from infra.benchmark import machine
from infra.benchmark.measuring import SIZES
from infra.benchmark.results import WORKLOADS, markdown, summarise
from infra.benchmark.systems import SYSTEMS, Bench
from infra.cli_process import ROOT, Failure, exit_on_signals
from infra.servers import Postgres


def measure(bench: Bench, args: argparse.Namespace) -> dict[str, Any]:
    versions = machine.versions(bench.postgres)
    hardware = machine.hardware(bench.postgres.folder)
    sizes = {workload: args.size or SIZES[workload] for workload in args.workloads}
    amounts: dict[tuple[str, int], dict[str, list[float]]] = {}
    for number in range(args.rounds):
        for workload, size in sizes.items():
            for system in in_turn(args.systems, workload, number):
                run = bench.run(system, workload, size)
                versions[run["package"]] = run["version"]
                measured = {workload: run["seconds"], f"{workload} size": run["bytes"]}
                for name in filter(WORKLOADS.__contains__, measured):
                    amounts.setdefault((name, size), {}).setdefault(system, []).append(
                        measured[name]
                    )
                    kind = WORKLOADS[name]
                    figure = f"{kind.figure(size, measured[name]):,.2f} {kind.unit}"
                    print(f"round {number + 1}  {name}  {system:<18}  {figure}", file=sys.stderr)
    return {
        "rounds": args.rounds,
        "workloads": {name: summarise(name, size, one) for (name, size), one in amounts.items()},
        "versions": versions,
        "hardware": hardware,
    }


def in_turn(systems: list[str], workload: str, round_number: int) -> list[str]:
    """Each round begins with another system, so that none always has the same place."""
    able = [system for system in systems if workload in SYSTEMS[system].options]
    first = round_number % max(len(able), 1)
    return able[first:] + able[:first]


def some_of(known: Collection[str]) -> Callable[[str], list[str]]:
    def names(text: str) -> list[str]:
        wanted = text.lower().split(",")
        for name in wanted:
            if name not in known:
                raise argparse.ArgumentTypeError(f"{name!r} is not one of {', '.join(known)}")
        return [name for name in known if name in wanted]

    return names


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="infra/bench", description=__doc__)
    for option, known in (("--workloads", SIZES), ("--systems", SYSTEMS)):
        described = f"some of {','.join(known)} (default: all)"
        parser.add_argument(option, type=some_of(known), default=list(known), help=described)
    parser.add_argument("--rounds", type=positive, default=5, help="default: 5")
    parser.add_argument("--size", type=positive, help="default: 200 for w2, otherwise 1000")
    parser.add_argument("--json", action="store_true", help="print JSON, with every round")
    parser.add_argument(
        "--peers",
        metavar="FOLDER",
        type=Path,
        default=ROOT / ".venv-peers",
        help="the peers' virtual environment (default: the one that infra/bench makes)",
    )
    args = parser.parse_args()
    has_peers = (args.peers / "bin/python").exists()
    if not has_peers and any(SYSTEMS[system].is_peer for system in args.systems):
        parser.error(f"{args.peers} is not a virtual environment; infra/bench makes the peers' one")
    return args


def main() -> None:
    args = parse_arguments()
    exit_on_signals()
    try:
        with Postgres() as postgres:
            report = measure(Bench(postgres, args.peers.absolute()), args)
    except Failure as failure:
        sys.exit(f"The benchmark failed: {failure}")
    print(json.dumps(report, indent=2) if args.json else markdown(report))


if __name__ == "__main__":
    main()
