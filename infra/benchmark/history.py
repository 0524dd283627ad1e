"""What a long history costs: rebuilding from it, verifying it, starting on it and adding to it."""

import argparse
import asyncio
import statistics
import sys
import time
from typing import NamedTuple

from infra.benchmark import machine, tasktrail_client
from infra.benchmark.figures import Figure, at_least, at_most, memory
from infra.benchmark.measuring import SIZES
from infra.benchmark.systems import Bench, running, stored_bytes
from infra.cli_process import TasktrailProcess
from tasktrail import connect


class _Round(NamedTuple):
    start_s: float
    w1_s: float
    events_a_second: float


def _round(db: str, jobs: int) -> _Round:
    """Starts a server and runs W1. The last server was killed, so the start includes recovery."""

    async def w1(url: str) -> tuple[float, float]:
        async with connect(url) as client:
            tree_id = await tasktrail_client.warm_up(client)
            before = (await client.audit.head()).position
            seconds = (await tasktrail_client.measure(client, tree_id, "w1", jobs))["seconds"]
            return seconds, ((await client.audit.head()).position - before) / seconds

    with running(db) as system:
        return _Round(system.start_s, *asyncio.run(w1(system.nats.url)))


def _fill(db: str, events: int, jobs_at_once: int) -> tuple[int, int]:
    """Fills the log with W1's jobs. Returns how many events and how many jobs it then has."""

    async def fill(url: str) -> tuple[int, int]:
        async with connect(url) as client:
            tree_id, jobs = await tasktrail_client.warm_up(client), 0
            while (position := (await client.audit.head()).position) < events:
                print(f"{position:,} events", end="\r", file=sys.stderr)
                await tasktrail_client.measure(client, tree_id, "w1", jobs_at_once)
                jobs += jobs_at_once
            return position, jobs

    with running(db) as system:
        return asyncio.run(fill(system.nats.url))


def _command(*arguments: str) -> tuple[float, int]:
    """Runs a `tasktrail` command. Returns its seconds, start-up included, and its peak memory."""
    began = time.perf_counter()
    with TasktrailProcess(*arguments) as process:
        peak = 0
        while process.is_running():
            peak = max(peak, machine.resident_bytes(process.pid, "VmHWM"))
            time.sleep(0.05)
        process.output()
    return time.perf_counter() - began, peak


def measure(bench: Bench, system: str, args: argparse.Namespace) -> list[Figure]:
    size = args.size or SIZES["w1"]
    on_empty, on_long = [], []
    with bench.empty_database(system) as db:
        events, jobs = _fill(db, args.events, size)
        stored = stored_bytes(db)
        verify_s, verify_memory = _command("audit", "verify", "--db", db)
        rebuild_s, rebuild_memory = _command("projections", "rebuild", "--db", db)
        for _ in range(args.growth_rounds):
            with bench.empty_database(system) as empty:
                on_empty.append(_round(empty, size))
                _, least_memory = _command("audit", "verify", "--db", empty)
            on_long.append(_round(db, size))
    empty_log, long_log = (
        _Round(*map(statistics.median, zip(*rounds, strict=True))) for rounds in (on_empty, on_long)
    )

    def against_w1(what: str, seconds: float, bound: int) -> Figure:
        rate = events / seconds
        detail = f"{rate:,.0f}/s"
        return at_least(f"{what}, against W1", rate / empty_log.events_a_second, bound, detail)

    def against_empty(what: str, long_s: float, empty_s: float, bound: float) -> Figure:
        row = f"{what} on that log, against an empty one"
        return at_most(row, long_s / empty_s, bound, f"{long_s:.1f} s")

    return [
        Figure("The events that W1 writes", f"{empty_log.events_a_second:,.0f}/s"),
        Figure("The database, for each job of W1", f"{stored / jobs / 1000:.1f} kB"),
        against_w1(f"Rebuilding every projection from {args.events:,} events", rebuild_s, 3),
        memory("The rebuild's memory", rebuild_memory),
        against_w1("`audit verify` of that log", verify_s, 10),
        at_most(
            "Its memory, against that for one round of W1",
            verify_memory / least_memory,
            1.1,
            f"{verify_memory / 1e6:.0f} MB",
        ),
        against_empty("A server's start", long_log.start_s, empty_log.start_s, 2),
        against_empty("W1", long_log.w1_s, empty_log.w1_s, 1.25),
    ]
