"""Turns the times of the workloads' rounds into medians, ratios and a table."""

import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from infra.benchmark.systems import SYSTEMS


@dataclass(frozen=True)
class Workload:
    description: str
    unit: str
    target: float
    """How many times as fast, or as small, as the best peer Tasktrail aims to be."""
    against_restate: float | None = None
    """If set, Restate has this target of its own, and does not count as the best peer."""

    @property
    def is_rate(self) -> bool:
        return self.unit.endswith("/s")

    def figure(self, size: int, amount: float) -> float:
        """Converts `amount`, which is in seconds or bytes, to this workload's unit."""
        if self.is_rate:
            return size / amount
        return amount * {"s": 1, "ms": 1000, "MB": 1e-6}[self.unit]


WORKLOADS = {
    "w1": Workload("{:,} jobs of 3 steps, submitted together", "jobs/s", 6, 1.75),
    "w2": Workload("one 1-step job, submit to result, p50 of {:,}", "ms", 1.2),
    "w3": Workload("one job of {:,} steps", "steps/s", 1.2),
    "w4": Workload("spawn and join {:,} children", "s", 8, 1.75),
    "w5": Workload("append a message and read all {:,}, p50 of the last 20 turns", "ms", 3.4),
    "w5 cold": Workload("the same after {:,}, by a client that remembers nothing", "ms", 2),
    "w5 size": Workload("the database with those {:,} messages", "MB", 2),
    "w6": Workload("{:,} agent turns with one tool call, 20 at once", "turns/s", 1.5),
}


def summarise(name: str, size: int, amounts: Mapping[str, Sequence[float]]) -> dict[str, Any]:
    """`amounts` has each system's rounds. A ratio above 1 always means that Tasktrail is ahead."""
    workload = WORKLOADS[name]
    systems: dict[str, dict[str, Any]] = {}
    for system, measured in amounts.items():
        rounds = [workload.figure(size, one) for one in measured]
        spread = {"min": min(rounds), "max": max(rounds)}
        systems[system] = {"median": statistics.median(rounds), **spread, "rounds": rounds}

    def speed(system: str) -> float:
        median = float(systems[system]["median"])
        return median if workload.is_rate else 1 / median

    apart = "restate" if workload.against_restate and "restate" in systems else None
    peers = (system for system in systems if SYSTEMS[system].is_peer and system != apart)
    best = max(peers, key=speed, default=None)
    ours = [system for system in systems if not SYSTEMS[system].is_peer]
    return {
        "description": workload.description.format(size),
        "size": size,
        "unit": workload.unit,
        "systems": systems,
        "best_peer": best,
        "ratios": {system: speed(system) / speed(best) for system in ours} if best else {},
        "target": workload.target,
        "against_restate": {one: speed(one) / speed(apart) for one in ours} if apart else {},
        "restate_target": workload.against_restate,
    }


def markdown(report: Mapping[str, Any]) -> str:
    """A column for each workload and a row for each system, then the ratios."""
    results = list(report["workloads"].values())
    names = [name for name in SYSTEMS if any(name in result["systems"] for result in results)]
    headings = [f"{name.upper()}, {one['unit']}" for name, one in report["workloads"].items()]
    rows = [["", *headings], ["---", *["---:"] * len(results)]]
    for name in names:
        rows.append([SYSTEMS[name].title, *(_spread(one["systems"].get(name)) for one in results)])
    if compared := [name for name in names if any(name in one["ratios"] for one in results)]:
        peers = [SYSTEMS[one["best_peer"]].title if one["best_peer"] else "" for one in results]
        rows.append(["Best peer", *peers])
        for name in compared:
            ratios = (_ratio(one["ratios"].get(name)) for one in results)
            rows.append([f"**{SYSTEMS[name].title}: times as good**", *ratios])
        rows.append(["Target on PostgreSQL", *(f"{one['target']}x" for one in results)])
    if any(one.get("against_restate") for one in results):
        against = (one["against_restate"].get("tasktrail-postgres") for one in results)
        rows.append(["**PostgreSQL against Restate, which is apart here**", *map(_ratio, against)])
        targets = (one["restate_target"] for one in results)
        rows.append(["Its target", *(f"{target}x" if target else "" for target in targets)])

    versions = ", ".join(f"{name} {version}" for name, version in report["versions"].items())
    return "\n".join(
        [
            *(f"| {' | '.join(row)} |" for row in rows),
            "",
            *(f"- {n.upper()}: {one['description']}" for n, one in report["workloads"].items()),
            f"- Rounds: {report['rounds']}, taken in turn. A cell is the median (min-max).",
            f"- Versions: {versions}",
            f"- Hardware: {report['hardware']}",
        ]
    )


def _spread(figures: Mapping[str, Any] | None) -> str:
    if figures is None:
        return "not run"
    median, least, most = (number(figures[name]) for name in ("median", "min", "max"))
    return f"{median} ({least}-{most})"


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 99.95 else f"{value:#.3g}"


def _ratio(ratio: float | None) -> str:
    return "" if ratio is None else f"**{ratio:.2f}x**"
