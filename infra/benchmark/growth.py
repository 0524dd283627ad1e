"""Measure how Tasktrail's costs grow with size, over NATS, on both databases."""

import argparse
import asyncio
import os
import statistics
import sys
import time
from collections.abc import Awaitable, Callable
from datetime import UTC, datetime, timedelta
from pathlib import Path

from infra.benchmark import machine, measuring
from infra.benchmark.__main__ import positive, some_of
from infra.benchmark.systems import SYSTEMS, Bench, server_and_worker
from infra.cli_process import Failure, exit_on_signals
from infra.servers import Postgres
from tasktrail import Client, connect, drafts
from tasktrail.domain import limits

OURS = [name for name, system in SYSTEMS.items() if not system.is_peer]
Figures = dict[str, str]
_READS = 200
_TAIL = 50
_NODES_AT_ONCE = 2_000
_DUE_AT_ONCE = 1_000
_MILESTONES = {
    "run.started": "run starts",
    "job.claimed": "job is claimed",
    "run.ended": "run ends",
}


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


async def context(client: Client, server_pid: int, args: argparse.Namespace) -> Figures:
    """The small tree is read while it is alone, so a cost that follows the store shows too."""
    medians, figures = [], {}
    for length in (100, max(args.size, 100)):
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


async def arm(client: Client, count: int, start_at: datetime) -> None:
    """Daily tasks, each with a description of 500 bytes."""
    task = {"name": "daily", "entrypoint": "chain", "input": 0, "timezone": "Europe/Berlin"}
    task |= {"schedule": {"start_at": start_at}, "repeat": {"frequency": "daily"}}
    for done in range(0, count, limits.TASKS_AT_ONCE):
        batch = range(min(limits.TASKS_AT_ONCE, count - done))
        await client.tasks.create_many(
            [task | {"description": measuring.message_text()} for _ in batch]
        )
        await asyncio.gather(client.tasks.list(limit=1), client.audit.log(limit=1))


def usage(pid: int) -> tuple[float, int]:
    """A process's processor seconds and resident bytes, on Linux."""
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    ticks, pages = int(fields[11]) + int(fields[12]), int(fields[21])
    return ticks / os.sysconf("SC_CLK_TCK"), pages * os.sysconf("SC_PAGE_SIZE")


async def idle(client: Client, server_pid: int, args: argparse.Namespace) -> Figures:
    await arm(client, args.size, datetime.now(UTC) + timedelta(days=1))
    measuring.expect((await client.tasks.aggregate("activation"))[0].value, args.size)
    await asyncio.sleep(args.idle_s / 3)
    before, _ = usage(server_pid)
    await asyncio.sleep(args.idle_s)
    after, resident = usage(server_pid)
    row = f"An idle server with {args.size:,} armed tasks"
    return {
        f"{row}: processor": f"{(after - before) / args.idle_s:.1%} of a core",
        f"{row}: memory": f"{resident / 1e6:.0f} MB",
    }


async def lateness(client: Client, server_pid: int, args: argparse.Namespace) -> Figures:
    """A run starts when its commit is decided, and its job when a worker claims it."""
    count = min(args.size, _DUE_AT_ONCE)
    due = datetime.now(UTC) + timedelta(seconds=1 + count / 250)
    await arm(client, count, due)
    measuring.expect(datetime.now(UTC) < due, True)
    await asyncio.sleep((due - datetime.now(UTC)).total_seconds() + count / 250)
    while (await client.tasks.aggregate("run", state="completed"))[0].value < count:
        await asyncio.sleep(0.5)
    figures = {}
    for event, what in _MILESTONES.items():
        events = await client.audit.log(type=event, limit=limits.PAGE_ITEMS)
        late = [(one.at - due).total_seconds() for one in events.items]
        measuring.expect(len(late), count)
        row = f"{count:,} tasks due at one instant: the median and the last {what}"
        figures[row] = f"{statistics.median(late):.2f} s, {max(late):.2f} s late"
    return figures


Measure = Callable[[Client, int, argparse.Namespace], Awaitable[Figures]]
MEASURES: dict[str, Measure] = {"context": context, "idle": idle, "lateness": lateness}


def measure(bench: Bench, name: str, system: str, args: argparse.Namespace) -> Figures:
    async def run(url: str, server_pid: int) -> Figures:
        async with connect(url) as client:
            return await MEASURES[name](client, server_pid, args)

    with bench.empty_database(system) as db, server_and_worker(db) as (url, server):
        return asyncio.run(run(url, server.pid))


def main() -> None:
    parser = argparse.ArgumentParser(prog="infra/bench growth", description=__doc__)
    for option, known in (("--measures", list(MEASURES)), ("--systems", OURS)):
        described = f"some of {','.join(known)} (default: all)"
        parser.add_argument(option, type=some_of(known), default=known, help=described)
    parser.add_argument("--size", type=positive, default=100_000, help="default: 100000")
    parser.add_argument("--idle-s", type=positive, default=30, help="default: 30")
    args = parser.parse_args()
    exit_on_signals()
    print(f"| | {' | '.join(SYSTEMS[system].title for system in args.systems)} |")
    print(f"| --- |{' ---: |' * len(args.systems)}")
    try:
        with Postgres() as postgres:
            bench = Bench(postgres, Path())
            for name in args.measures:
                columns = [measure(bench, name, system, args) for system in args.systems]
                for row in columns[0]:
                    print(
                        f"| {row} | {' | '.join(column[row] for column in columns)} |", flush=True
                    )
            print(f"\n- Hardware: {machine.hardware(postgres.folder)}")
    except Failure as failure:
        sys.exit(f"The benchmark failed: {failure}")


if __name__ == "__main__":
    main()
