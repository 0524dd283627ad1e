"""What stays in the store under retention, and what an erasure costs everyone else."""

import argparse
import asyncio
import sqlite3
import sys
import time
from collections.abc import Awaitable, Callable
from contextlib import closing
from itertools import count

import psycopg

from infra.benchmark import measuring, tasktrail_client
from infra.benchmark.figures import Figure
from infra.benchmark.systems import Bench, running, stored_bytes
from tasktrail import Client, connect

_SOAK_JOBS_A_SECOND = 100
_BYTES_TARGET = 600
_CUSTOMER = {"customer": "erased"}
_ONE_IN = 100
"""The customer has this share of the jobs, and so of the events."""
_CALLS_A_SECOND = 50
_P99_TARGET_S = 0.25


async def _run_job(client: Client, tags: dict[str, str]) -> str:
    job = await client.jobs.spawn("chain", input=3, tags=tags)
    measuring.expect(await client.jobs.result(job.job_id), 3)
    return job.job_id


async def _soak(url: str, db: str, seconds: int) -> list[tuple[int, int]]:
    """Returns the store's size after each second's jobs. In the end every job is retired."""
    sizes = []
    async with connect(url) as client:
        await client.data.set_retention(seconds / 20 / 86_400)
        began = time.monotonic()
        for second in range(1, seconds + 1):
            await asyncio.gather(*(_run_job(client, {}) for _ in range(_SOAK_JOBS_A_SECOND)))
            await asyncio.sleep(began + second - time.monotonic())
            sizes.append(
                (round(time.monotonic() - began), await asyncio.to_thread(stored_bytes, db))
            )
        while (await client.jobs.list(limit=1)).items:
            await asyncio.sleep(0.2)
        await client.data.wait((await client.data.erasures(limit=1)).items[0].erasure_id)
        await client.audit.log(limit=1)
    return sizes


def _packed_bytes(db: str) -> int:
    """The store's size without its free space. No server may be running."""
    if db.startswith("sqlite:"):
        for ending in ("", "-projections"):
            with closing(sqlite3.connect(db.removeprefix("sqlite:///") + ending)) as opened:
                opened.execute("VACUUM")
    else:
        with psycopg.connect(db, autocommit=True) as connection:
            connection.execute("VACUUM FULL")
    return stored_bytes(db)


async def _make_tables(url: str) -> None:
    async with connect(url) as client:
        await tasktrail_client.warm_up(client)


def _retention(db: str, seconds: int) -> list[Figure]:
    with running(db) as system:
        asyncio.run(_make_tables(system.nats.url))
    empty = _packed_bytes(db)
    with running(db) as system:
        sizes = asyncio.run(_soak(system.nats.url, db, seconds))
    jobs, half = seconds * _SOAK_JOBS_A_SECOND, seconds // 2
    staying = (_packed_bytes(db) - empty) / jobs
    growth = (sizes[-1][1] - sizes[-1 - half][1]) / max(1, half * _SOAK_JOBS_A_SECOND)

    def for_each_job(what: str, size: float) -> Figure:
        return Figure(what, f"{size:,.0f} B", f"under {_BYTES_TARGET} B", size >= _BYTES_TARGET)

    return [
        for_each_job(f"What stays of each of {jobs:,} retired jobs", staying),
        for_each_job("The store's growth for each job, in the soak's second half", growth),
        Figure("The store at the soak's end", f"{sizes[-1][1] / 1e6:.1f} MB", series=sizes),
    ]


async def _fill(client: Client, events: int, jobs_at_once: int) -> None:
    """Fills the log with W1's jobs, among which the customer's are spread evenly."""
    tree_id, numbers, position = await tasktrail_client.warm_up(client), count(), 0
    while position < events:
        tags = [{} if next(numbers) % _ONE_IN else _CUSTOMER for _ in range(jobs_at_once)]
        job_ids = await asyncio.gather(*(_run_job(client, one) for one in tags))
        await tasktrail_client.wait_for_projections(client, job_ids[-1], tree_id)
        position = (await client.audit.head()).position
        print(f"{position:,} events", end="\r", file=sys.stderr)


async def at_a_fixed_rate(
    call: Callable[[], Awaitable[object]], until: asyncio.Future[None]
) -> list[float]:
    """Each call's time, from when it was due. No call waits for another, so a stall shows."""

    async def timed(due: float) -> float:
        await call()
        return time.perf_counter() - due

    calls, due = list[asyncio.Task[float]](), time.perf_counter()
    while not (calls and until.done()):
        calls.append(asyncio.create_task(timed(due)))
        due += 1 / _CALLS_A_SECOND
        await asyncio.sleep(due - time.perf_counter())
    return await asyncio.gather(*calls)


async def _others_calls(other: Client, work: Awaitable[None]) -> dict[str, list[float]]:
    until = asyncio.ensure_future(work)
    spawns, lists = await asyncio.gather(
        at_a_fixed_rate(lambda: other.jobs.spawn("chain", input=0), until),
        at_a_fixed_rate(lambda: other.jobs.list(limit=20), until),
    )
    await until
    return {"spawns": spawns, "lists": lists}


def _latency(what: str, seconds: list[float], *, has_target: bool) -> Figure:
    p99 = measuring.percentiles(seconds)["p99_seconds"]
    text = f"{p99 * 1000:,.0f} ms ({max(seconds) * 1000:,.0f} ms)"
    figure = Figure(f"Another principal's {what}: p99 (longest)", text)
    if has_target:
        return figure._replace(target="under 250 ms", misses=p99 >= _P99_TARGET_S)
    return figure


async def _erasure(url: str, args: argparse.Namespace) -> list[Figure]:
    figures = []

    async def erase() -> None:
        began = time.perf_counter()
        erasure = await client.data.erase(tags=_CUSTOMER, reason="a benchmark")
        invisible_s = time.perf_counter() - began
        assert erasure.erasure_id
        await client.data.wait(erasure.erasure_id)
        finished_s = time.perf_counter() - began
        row = f"Erasing one job in {_ONE_IN} from {args.events:,} events: until invisible"
        figures.append(Figure(row, f"{invisible_s:.2f} s ({erasure.events:,} events)"))
        figures.append(Figure("The same, until finished", f"{finished_s:.1f} s"))

    async with connect(url) as client, connect(url, principal="other") as other:
        await _fill(client, args.events, args.size or measuring.SIZES["w1"])
        before = await _others_calls(other, asyncio.sleep(args.idle_s / 3))
        during = await _others_calls(other, erase())
        measuring.expect((await client.jobs.list(tags=_CUSTOMER)).items, [])
    for calls, seconds in during.items():
        figures.append(_latency(f"{calls} before it", before[calls], has_target=False))
        figures.append(_latency(f"{calls} during it", seconds, has_target=True))
    return figures


def retention(bench: Bench, system: str, args: argparse.Namespace) -> list[Figure]:
    with bench.empty_database(system) as db:
        return _retention(db, args.soak_s)


def erasure(bench: Bench, system: str, args: argparse.Namespace) -> list[Figure]:
    with bench.empty_database(system) as db, running(db) as parts:
        return asyncio.run(_erasure(parts.nats.url, args))
