"""How costs grow with the size of a tree, of a job, and of the work that waits."""

import argparse
import asyncio
import statistics
import time
from collections.abc import Awaitable, Callable
from datetime import UTC, datetime, timedelta
from functools import wraps

from cachetools import LRUCache

from infra.benchmark import machine, measuring, tasktrail_client
from infra.benchmark.figures import Figure, Measure, at_most, memory
from infra.benchmark.systems import Bench, Running, instant_model, running
from tasktrail import Client, connect, drafts
from tasktrail.domain import limits
from tasktrail.domain.trees import agent

_READS = 200
_TAIL = 50
_WAITS = 150
_TURNS, _EARLY_TURN = 1_000, 10
_LATE_TURNS = 50
"""These span a whole cycle from one summary to the next."""
_WINDOW = 4_000
_NODES_AT_ONCE = 2_000
_DUE_AT_ONCE = 1_000
_SPAWNS_AT_ONCE = 1_000
_MILESTONES = {"run.started": "run starts", "job.claimed": "job is claimed"}


def on_a_new_server(
    work: Callable[[Client, Running, argparse.Namespace], Awaitable[list[Figure]]],
) -> Measure:
    @wraps(work)
    def measure(bench: Bench, system: str, args: argparse.Namespace) -> list[Figure]:
        async def run(parts: Running) -> list[Figure]:
            async with connect(parts.nats.url) as client:
                return await work(client, parts, args)

        with bench.empty_database(system) as db, running(db) as parts:
            return asyncio.run(run(parts))

    return measure


async def conversation(client: Client, length: int) -> tuple[str, str]:
    """Makes a tree of `length` messages. Returns its id, and the id of its last node."""
    tree_id = None
    for done in range(0, length, _NODES_AT_ONCE):
        count = min(_NODES_AT_ONCE, length - done)
        chain = [drafts.message(measuring.message_text()) for _ in range(count)]
        appended = await client.trees.append(chain, tree_id=tree_id)
        tree_id, last = appended.tree_id, appended.node_ids[0][-1]
        await asyncio.gather(client.trees.info(tree_id), client.audit.log(limit=1))
    return appended.tree_id, last


async def first_read_s(url: str, tree_id: str, last: str, count: int, limit: int | None) -> float:
    """The median time to read a context, for a client that caches no contexts."""
    seconds = []
    async with connect(url) as client:
        client._connection.contexts = LRUCache(0)
        for _ in range(_READS if limit else _READS // 10):
            began = time.perf_counter()
            nodes = await client.trees.context(tree_id, last, limit=limit)
            seconds.append(time.perf_counter() - began)
            measuring.expect((len(nodes), nodes[-1].id), (count, last))
    return statistics.median(seconds)


@on_a_new_server
async def context(client: Client, parts: Running, args: argparse.Namespace) -> list[Figure]:
    """The small tree is read first, so that a cost that grows with the whole store shows too."""
    url, whole = parts.nats.url, args.size or measuring.SIZES["w5"]
    small = await first_read_s(url, *await conversation(client, 100), _TAIL, _TAIL)
    early = await conversation(client, whole)
    large = await first_read_s(url, *await conversation(client, args.many), _TAIL, _TAIL)
    cold = await first_read_s(url, *early, whole, None)
    row = f"The last {_TAIL} nodes of context in a tree of {args.many:,}, against one of 100"
    return [
        at_most(row, large / small, 2, f"{large * 1000:.1f} ms"),
        Figure(f"A new client's read of an old context of {whole:,}", f"{cold * 1000:.0f} ms"),
    ]


@on_a_new_server
async def scale(client: Client, parts: Running, args: argparse.Namespace) -> list[Figure]:
    tree_id, figures = await tasktrail_client.warm_up(client), []
    for workload in ("w3", "w4"):
        size = args.size or measuring.SIZES[workload]
        seconds: dict[int, list[float]] = {size: [], 10 * size: []}
        for one in [*seconds] * args.growth_rounds:
            measured = await tasktrail_client.measure(client, tree_id, workload, one)
            seconds[one].append(measured["seconds"])
        small, large = map(statistics.median, seconds.values())
        row = f"{workload.upper()} at {10 * size:,}, against {size:,}"
        figures.append(at_most(row, large / small, 12, f"{large:.1f} s"))
    return figures


@on_a_new_server
async def waits(client: Client, parts: Running, args: argparse.Namespace) -> list[Figure]:
    """The processor time of the worker and the server together, for one job of many sleeps."""
    await tasktrail_client.warm_up(client)
    size, pids = args.size or _WAITS, (parts.worker.pid, parts.server.pid)
    seconds: dict[int, list[float]] = {size: [], 10 * size: []}
    for count in [*seconds] * args.growth_rounds:
        before = sum(map(machine.processor_s, pids))
        await tasktrail_client.run_job(client, "naps", count)
        seconds[count].append(sum(map(machine.processor_s, pids)) - before)
    small, large = map(statistics.median, seconds.values())
    row = f"The processor time of a job of {10 * size:,} sleeps, against one of {size:,}"
    return [at_most(row, large / max(small, machine.TICK_S), 12, f"{large:.1f} s")]


async def arm(client: Client, count: int, start_at: datetime) -> None:
    """Creates `count` daily tasks, each with a description of 500 bytes."""
    task = {"name": "daily", "entrypoint": "chain", "input": 0, "timezone": "Europe/Berlin"}
    task |= {"schedule": {"start_at": start_at}, "repeat": {"frequency": "daily"}}
    for done in range(0, count, limits.TASKS_AT_ONCE):
        batch = range(min(limits.TASKS_AT_ONCE, count - done))
        await client.tasks.create_many(
            [task | {"description": measuring.message_text()} for _ in batch]
        )
        await asyncio.gather(client.tasks.list(limit=1), client.audit.log(limit=1))


async def idle(pid: int, what: str, idle_s: float) -> list[Figure]:
    await asyncio.sleep(idle_s / 3)
    before = machine.processor_s(pid)
    await asyncio.sleep(idle_s)
    share = (machine.processor_s(pid) - before) / idle_s
    return [
        Figure(f"An idle server with {what}", f"{share:.1%} of a core", "under 2%", share >= 0.02),
        memory(f"Its memory with {what}", machine.resident_bytes(pid)),
    ]


@on_a_new_server
async def armed_tasks(client: Client, parts: Running, args: argparse.Namespace) -> list[Figure]:
    await arm(client, args.many, datetime.now(UTC) + timedelta(days=1))
    measuring.expect((await client.tasks.aggregate("activation"))[0].value, args.many)
    return await idle(parts.server.pid, f"{args.many:,} armed tasks", args.idle_s)


@on_a_new_server
async def suspended_jobs(client: Client, parts: Running, args: argparse.Namespace) -> list[Figure]:
    """Measures an idle server whose jobs have each done a step and now wait for a signal."""
    for done in range(0, args.many, _SPAWNS_AT_ONCE):
        count = min(_SPAWNS_AT_ONCE, args.many - done)
        await asyncio.gather(*(client.jobs.spawn("approval") for _ in range(count)))
        await tasktrail_client.run_job(client, "chain", 3)
    while (await client.jobs.list(status="running", limit=1)).items:
        await asyncio.sleep(0.1)
    measuring.expect((await client.query("job.stats"))["live"]["suspended"], args.many)
    return await idle(parts.server.pid, f"{args.many:,} suspended jobs", args.idle_s)


@on_a_new_server
async def lateness(client: Client, parts: Running, args: argparse.Namespace) -> list[Figure]:
    """Measures how late runs start, and their jobs are claimed, when many tasks are due at once."""
    count = min(args.many, _DUE_AT_ONCE)
    due = datetime.now(UTC) + timedelta(seconds=1 + count / 250)
    await arm(client, count, due)
    measuring.expect(datetime.now(UTC) < due, True)
    await asyncio.sleep((due - datetime.now(UTC)).total_seconds() + count / 250)
    while (await client.tasks.aggregate("run", state="completed"))[0].value < count:
        await asyncio.sleep(0.5)
    figures = []
    for event, what in _MILESTONES.items():
        events = await client.audit.log(type=event, limit=limits.PAGE_ITEMS)
        late = [(one.at - due).total_seconds() for one in events.items]
        measuring.expect(len(late), count)
        row = f"{count:,} tasks due at one instant: how late the last {what}"
        figures.append(Figure(row, f"{max(late):.2f} s"))
    return figures


def conversation_turns(bench: Bench, system: str, args: argparse.Namespace) -> list[Figure]:
    """One conversation of W6's turns, with a window so small that it is compacted many times."""
    last = args.size or _TURNS

    async def converse(client: Client, turns: int) -> tuple[list[float], str]:
        settings = {"entryNode": {"context_window": _WINDOW}}
        begun = await client.trees.append([], entry_node="entryNode", tool_settings=settings)
        seconds = []
        for _ in range(turns):
            began = time.perf_counter()
            turn = await client.trees.say(measuring.QUESTION, tree_id=begun.tree_id)
            seconds.append(time.perf_counter() - began)
            measuring.expect(turn.answer and turn.answer.content.data, measuring.ANSWER)
        return seconds, begun.tree_id

    async def run(url: str) -> list[Figure]:
        async with connect(url) as client:
            await converse(client, measuring.WARMUP)
            seconds, tree_id = await converse(client, last)
            nodes = await client.trees.get(tree_id)
        summaries = sum(agent.SUMMARY in (node.label or ()) for node in nodes)
        early = statistics.median(seconds[: 2 * _EARLY_TURN - 1])
        late = statistics.median(seconds[-_LATE_TURNS:])
        row = f"An agent's turn {last:,}, against its turn {_EARLY_TURN}"
        return [at_most(row, late / early, 2, f"{late * 1000:.0f} ms, after {summaries} summaries")]

    with bench.empty_database(system) as db, instant_model(), running(db, "w6") as parts:
        return asyncio.run(run(parts.nats.url))
