"""Where the processor time of one job goes, under load and alone."""

import argparse
import asyncio
import os

from infra.benchmark import machine, tasktrail_client
from infra.benchmark.figures import Figure
from infra.benchmark.measuring import AT_ONCE, SIZES
from infra.benchmark.systems import Bench, instant_model, running
from tasktrail import connect

_REPEATS = 5
_UNITS = {"w1": "A job of W1", "w2": "A job of W2", "w3": "A step of W3", "w6": "A turn of W6"}


def measure(bench: Bench, system: str, args: argparse.Namespace) -> list[Figure]:
    with bench.empty_database(system) as db, instant_model(), running(db, "w6") as parts:

        def spent() -> dict[str, float]:
            processes = {
                "client": [os.getpid()],
                "worker": [parts.worker.pid],
                "server": [parts.server.pid],
                "NATS": parts.nats.pids(),
            }
            if not db.startswith("sqlite:"):
                processes["PostgreSQL"] = bench.postgres.pids()
            return {name: sum(map(machine.processor_s, pids)) for name, pids in processes.items()}

        async def run() -> list[Figure]:
            figures = []
            async with connect(parts.nats.url) as client:
                tree_id = await tasktrail_client.warm_up(client)
                await tasktrail_client.measure(client, tree_id, "w6", AT_ONCE)
                for workload, unit in _UNITS.items():
                    size, before = args.size or SIZES[workload], spent()
                    for _ in range(_REPEATS):
                        await tasktrail_client.measure(client, tree_id, workload, size)
                    for name, seconds in spent().items():
                        each_ms = (seconds - before[name]) * 1000 / (size * _REPEATS)
                        figures.append(Figure(f"{unit}: {name}", f"{each_ms:.2f} ms"))
            return figures

        return asyncio.run(run())
