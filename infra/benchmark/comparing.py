"""Runs the workloads W1 to W6 on each system in turn, for several rounds."""

import argparse
import sys
from typing import Any

from infra.benchmark import machine
from infra.benchmark.measuring import SIZES
from infra.benchmark.results import WORKLOADS, summarise
from infra.benchmark.systems import SYSTEMS, Bench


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
                measured = {
                    workload: run["seconds"],
                    # A peer that remembers nothing is always cold.
                    f"{workload} cold": run.get("cold_seconds", run["seconds"]),
                    f"{workload} size": run["bytes"],
                }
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
