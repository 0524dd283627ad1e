"""The results that are measured for Tasktrail alone, with their targets, and their table."""

import argparse
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from infra.benchmark.systems import SYSTEMS, Bench


class Figure(NamedTuple):
    what: str
    text: str
    target: str = ""
    misses: bool = False
    series: Sequence[tuple[int, int]] = ()
    """The points of a plot."""


Measure = Callable[[Bench, str, argparse.Namespace], list[Figure]]


def at_most(what: str, ratio: float, bound: float, detail: str) -> Figure:
    return Figure(what, f"{ratio:.2f}x ({detail})", f"{bound:g}x at most", ratio > bound)


def at_least(what: str, ratio: float, bound: float, detail: str) -> Figure:
    return Figure(what, f"{ratio:.1f}x ({detail})", f"{bound:g}x at least", ratio < bound)


def memory(what: str, resident: int) -> Figure:
    return Figure(what, f"{resident / 1e6:.0f} MB", "under 400 MB", resident >= 400e6)


def markdown(parts: Sequence[Mapping[str, Any]]) -> str:
    """A row for each figure and a column for each database."""
    systems = [name for name in SYSTEMS if any(name in part["systems"] for part in parts)]
    cells: dict[tuple[str, str], dict[str, str]] = {}
    for part in parts:
        for system, figures in part["systems"].items():
            for what, text, target, misses, _ in (Figure(**one) for one in figures):
                cells.setdefault((what, target), {})[system] = text + " **misses**" * misses
    rows = [["", *(SYSTEMS[name].title for name in systems), "target"]]
    rows.append(["---", *["---:"] * len(systems), "---"])
    for (what, target), found in cells.items():
        rows.append([what, *(found.get(name, "not run") for name in systems), target])
    if not any(target for _, target in cells):
        rows = [row[:-1] for row in rows]
    machines = dict.fromkeys(part["hardware"].partition(";")[0] for part in parts)
    lines = [f"| {' | '.join(row)} |" for row in rows]
    return "\n".join([*lines, "", *(f"- Hardware: {one}" for one in machines)])
