"""Writes results into the docs, and keeps the parts that were measured earlier."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from infra.benchmark import figures, plot, results, soak_plot

RESULTS = "infra/benchmark/results.json"
PAGE = "docs/performance.md"
PLOT = "docs/performance.svg"
SOAK_PLOT = "docs/retention.svg"
_OWN_TABLES = {
    "processor": ["processor"],
    "forgetting": ["retention", "erasure"],
    "frameworks": ["frameworks"],
    "greedy": ["greedy"],
    "search": ["search"],
    "scaling": ["scaling"],
    "dormant": ["dormant-jobs", "dormant-tasks"],
}
"""The parts in each table. All other parts are in the table of growth."""


def tables(report: Mapping[str, Any]) -> dict[str, str]:
    growth = dict(report)
    found = {}
    if workloads := growth.pop("workloads", None):
        found["workloads"] = results.markdown(workloads)
    for name, parts in _OWN_TABLES.items():
        if measured := [growth.pop(part) for part in parts if part in growth]:
            found[name] = figures.markdown(measured)
    if growth:
        found["growth"] = figures.markdown(list(growth.values()))
    return found


def write(root: Path, part: str, measured: Mapping[str, Any]) -> None:
    stored = root / RESULTS
    report = json.loads(stored.read_text("utf-8")) if stored.exists() else {}
    earlier = report.get(part, {}).get("systems", {})
    report[part] = dict(measured)
    if "systems" in measured:
        report[part]["systems"] = earlier | measured["systems"]
    stored.write_text(json.dumps(report, indent=1) + "\n", "utf-8")

    page = (root / PAGE).read_text("utf-8")
    for name, table in tables(report).items():
        if name == "forgetting":
            table = f"![The store's size during the soak]({Path(SOAK_PLOT).name})\n\n{table}"
        before, rest = page.split(start := f"<!-- {name} -->\n")
        page = f"{before}{start}{table}\n{rest[rest.index('<!-- end -->') :]}"
    (root / PAGE).write_text(page, "utf-8")
    if "workloads" in report:
        (root / PLOT).write_text(plot.svg(report["workloads"]), "utf-8")
    if "retention" in report:
        (root / SOAK_PLOT).write_text(soak_plot.svg(report["retention"]), "utf-8")
