"""Measure how Tasktrail's costs grow with size, over NATS, on both databases."""

import argparse
import asyncio
import statistics
import sys
import time
from collections.abc import Awaitable, Callable
from pathlib import Path

from infra.benchmark import machine, measuring
from infra.benchmark.__main__ import positive, some_of
from infra.benchmark.systems import SYSTEMS, Bench, server_and_worker
from infra.cli_process import Failure, exit_on_signals
from infra.servers import Postgres
from tasktrail import Client, connect, drafts

OURS = [name for name, system in SYSTEMS.items() if not system.is_peer]
Figures = dict[str, str]
_READS = 200
_TAIL = 50
_NODES_AT_ONCE = 2_000


async def conversation(client: Client, length: int) -> tuple[str, str]:
    """The ids of a new tree of so many messages, and of its last one."""
    tree_id = None
    for done in range(0, length, _NODES_AT_ONCE):
        count = min(_NODES_AT_ONCE, length - done)
        chain = [drafts.message(measuring.message_text()) for _ in range(count)]
        appended = await client.trees.append(chain, tree_id=tree_id)
        tree_id, last = appended.tree_id, appended.node_ids[0][-1]
        await client.trees.context(tree_id, last, limit=1)
    return appended.tree_id, last


async def context(client: Client, server_pid: int, size: int) -> Figures:
    """The small tree is read while it is alone, so a cost that follows the store shows too."""
    medians, figures = [], {}
    for length in (100, max(size, 100)):
        tree_id, last = await conversation(client, length)
        await client.audit.log(limit=1)
        seconds = []
        for _ in range(_READS):
            began = time.perf_counter()
            nodes = await client.trees.context(tree_id, last, limit=_TAIL)
            seconds.append(time.perf_counter() - began)
            measuring.expect((len(nodes), nodes[-1].id), (_TAIL, last))
        medians.append(statistics.median(seconds))
        figures[f"The last {_TAIL} nodes of context, of {length:,}"] = (
            f"{medians[-1] * 1000:.2f} ms"
        )
    return figures | {"The larger against the smaller": f"{medians[1] / medians[0]:.2f}x"}


MEASURES: dict[str, Callable[[Client, int, int], Awaitable[Figures]]] = {"context": context}


def measure(bench: Bench, name: str, system: str, size: int) -> Figures:
    async def run(url: str, server_pid: int) -> Figures:
        async with connect(url) as client:
            return await MEASURES[name](client, server_pid, size)

    with bench.empty_database(system) as db, server_and_worker(db) as (url, server):
        return asyncio.run(run(url, server.pid))


def main() -> None:
    parser = argparse.ArgumentParser(prog="infra/bench growth", description=__doc__)
    for option, known in (("--measures", list(MEASURES)), ("--systems", OURS)):
        described = f"some of {','.join(known)} (default: all)"
        parser.add_argument(option, type=some_of(known), default=known, help=described)
    parser.add_argument("--size", type=positive, default=100_000, help="default: 100000")
    args = parser.parse_args()
    exit_on_signals()
    print(f"| | {' | '.join(SYSTEMS[system].title for system in args.systems)} |")
    print(f"| --- |{' ---: |' * len(args.systems)}")
    try:
        with Postgres() as postgres:
            bench = Bench(postgres, Path())
            for name in args.measures:
                columns = [measure(bench, name, system, args.size) for system in args.systems]
                for row in columns[0]:
                    print(
                        f"| {row} | {' | '.join(column[row] for column in columns)} |", flush=True
                    )
            print(f"\n- Hardware: {machine.hardware(postgres.folder)}")
    except Failure as failure:
        sys.exit(f"The benchmark failed: {failure}")


if __name__ == "__main__":
    main()
