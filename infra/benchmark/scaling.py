"""How W1's and W6's rates change with the number of workers and of namespaces."""

import argparse
import asyncio
import time
from contextlib import AsyncExitStack
from statistics import median

from infra.benchmark import tasktrail_client
from infra.benchmark.figures import Figure
from infra.benchmark.measuring import AT_ONCE, SIZES
from infra.benchmark.systems import Bench, instant_model
from infra.deployment import Deployment
from tasktrail import connect

_SHAPES = [(1, 1), (1, 2), (2, 1)]
"""Namespaces, and workers for each."""
_UNITS = {"w1": "jobs/s", "w6": "turns/s"}


async def _rates(url: str, namespaces: list[str], args: argparse.Namespace) -> dict[str, float]:
    """Each namespace gets the whole workload, all at the same time."""
    rates = {}
    async with AsyncExitStack() as stack:
        clients = [await stack.enter_async_context(connect(url, namespace=n)) for n in namespaces]
        trees = [(client, await tasktrail_client.warm_up(client)) for client in clients]

        async def timed(workload: str, size: int) -> float:
            began = time.perf_counter()
            await asyncio.gather(*(tasktrail_client.measure(*one, workload, size) for one in trees))
            return time.perf_counter() - began

        await timed("w6", 2 * AT_ONCE)
        for workload in _UNITS:
            size = args.size or SIZES[workload]
            seconds = [await timed(workload, size) for _ in range(args.growth_rounds)]
            rates[workload] = size * len(namespaces) / median(seconds)
    return rates


def measure(bench: Bench, system: str, args: argparse.Namespace) -> list[Figure]:
    figures = []
    for count, workers in _SHAPES if system == "tasktrail-postgres" else _SHAPES[:2]:
        namespaces = ["default", *(f"other-{number}" for number in range(1, count))]
        with bench.empty_database(system) as db, instant_model(), Deployment(db) as deployment:
            for namespace in namespaces[1:]:
                deployment.start("serve", "--db", db, "--namespace", namespace).wait_until_ready()
            app = "infra.benchmark.agent_app:app"
            started = [
                deployment.start("worker", app, "--namespace", n) for n in namespaces * workers
            ]
            for worker in started:
                worker.wait_until_ready()
            rates = asyncio.run(_rates(deployment.nats.url, namespaces, args))
        text = ", ".join(f"{rates[workload]:,.0f} {unit}" for workload, unit in _UNITS.items())
        figures.append(Figure(f"Namespaces: {count}. Workers for each: {workers}.", text))
    return figures
