"""An agent of Pydantic AI and one of LangGraph, each on Tasktrail and on its usual engine."""

import argparse
import json
import sys
from statistics import median
from typing import Any

from infra.benchmark.figures import Figure
from infra.benchmark.measuring import AT_ONCE
from infra.benchmark.systems import Bench, execute, instant_model
from infra.deployment import Deployment

_SCRIPT = ["-m", "infra.benchmark.framework_turns"]
_PAIRS = {
    "Pydantic AI, against DBOS": ("pydantic_ai_on_tasktrail", "pydantic_ai_on_dbos"),
    "LangGraph, against its PostgreSQL saver": ("langgraph_on_tasktrail", "langgraph_on_postgres"),
}


def run_ours(bench: Bench, system: str, way: str, size: int) -> Any:
    with bench.empty_database(system) as db, Deployment(db) as deployment:
        if way.startswith("pydantic_ai"):
            deployment.start("worker", "infra.benchmark.framework_app:app").wait_until_ready()
        return _run(sys.executable, deployment.nats.url, way, size)


def _run_peer(bench: Bench, way: str, size: int) -> Any:
    with bench.empty_database(way) as db:
        return _run(str(bench.peers / "bin/python"), db, way, size)


def _run(python: str, target: str, way: str, size: int) -> Any:
    return json.loads(execute([python, *_SCRIPT, target, way, f"--size={size}"]).splitlines()[-1])


def measure(bench: Bench, system: str, args: argparse.Namespace) -> list[Figure]:
    figures, size = [], args.size or 200
    with instant_model():
        for title, (our_way, their_way) in _PAIRS.items():
            rounds = [
                (run_ours(bench, system, our_way, size), _run_peer(bench, their_way, size))
                for _ in range(args.rounds)
            ]
            sides = list(zip(*rounds, strict=True))
            ours, theirs = (median(one["turns_per_s"] for one in side) for side in sides)
            text = f"{ours / theirs:.2f}x ({ours:.0f} and {theirs:.0f} turns/s)"
            figures.append(Figure(f"{title}: {AT_ONCE} at once", text, "1x", ours < theirs))
            ours, theirs = (median(one["alone_s"] for one in side) * 1000 for side in sides)
            text = f"{theirs / ours:.2f}x ({ours:.0f} and {theirs:.0f} ms)"
            figures.append(Figure(f"{title}: one at a time", text, "1x", theirs < ours))
    return figures
