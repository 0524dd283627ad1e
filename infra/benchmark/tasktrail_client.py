"""Tasktrail, workloads w1-w6. Give it the NATS URL of a server that has the workload's worker."""

import argparse
import asyncio
import time
from functools import partial

from infra.benchmark import measuring
from tasktrail import Client, connect, drafts

_COLD_TURNS = 7
TASK_PROJECTIONS = {"tasks", "activations", "runs", "outbound", "usage"}
# `wait_for_projections` waits for these. `warm_up` fails if there are others, which it would miss.
AWAITED_PROJECTIONS = {
    "jobs",
    "steps",
    "audit",
    "handlers",
    "trees",
    "context",
    "threads",
} | TASK_PROJECTIONS


async def run_job(client: Client, handler: str, size: int) -> str:
    job = await client.jobs.spawn(handler, input=size)
    measuring.expect(await client.jobs.result(job.job_id), size)
    return job.job_id


async def timed(client: Client, steps: int) -> float:
    began = time.perf_counter()
    await run_job(client, "chain", steps)
    return time.perf_counter() - began


async def wait_for_projections(client: Client, job_id: str, tree_id: str) -> None:
    """A query waits until the projections that it reads hold all that was acknowledged."""
    await asyncio.gather(
        client.jobs.steps(job_id, limit=1),
        client.audit.log(limit=1),
        client.jobs.handlers(limit=1),
        client.usage(),
        *(
            client.query(f"{kind}.list", limit=1)
            for kind in ("task", "activation", "run", "outbound", "thread")
        ),
        client.query("tree.view", tree_id=tree_id),
    )


async def take_turn(client: Client, tree_id: str, earlier: int) -> float:
    """A turn of w5, after this many earlier ones."""
    began, text = time.perf_counter(), measuring.message_text()
    appended = await client.trees.append(drafts.message(text), tree_id=tree_id)
    context = await client.trees.context(tree_id, appended.node_ids[0][0])
    seconds = time.perf_counter() - began
    measuring.expect((len(context), context[-1].content.data), (earlier + 1, text))
    return seconds


async def converse(client: Client, tree_id: str, size: int) -> list[float]:
    return [await take_turn(client, tree_id, earlier) for earlier in range(size)]


async def cold_turns(url: str, tree_id: str, size: int) -> float:
    """The median of further turns, each by a new client, which remembers no context."""
    turns = []
    for earlier in range(size, size + _COLD_TURNS):
        async with connect(url) as client:
            turns.append(await take_turn(client, tree_id, earlier))
    return measuring.percentiles(turns)["seconds"]


async def agent_turn(client: Client) -> object:
    turn = await client.trees.say(measuring.QUESTION, entry_node="entryNode")
    return turn.answer and turn.answer.content.data


async def warm_up(client: Client) -> str:
    """Runs a few jobs before the clock starts. Returns the id of an empty tree, for `measure`."""
    measuring.expect({one.name for one in await client.projections.status()}, AWAITED_PROJECTIONS)
    tree_id = (await client.trees.append([])).tree_id
    for _ in range(measuring.WARMUP):
        await wait_for_projections(client, await run_job(client, "chain", 1), tree_id)
    return tree_id


async def measure(client: Client, tree_id: str, workload: str, size: int) -> dict[str, float]:
    if workload == "w2":
        return measuring.percentiles([await timed(client, 1) for _ in range(size)])
    if workload == "w3":
        return measuring.elapsed(await timed(client, size))
    if workload == "w5":
        turns = await converse(client, tree_id, size)
        await wait_for_projections(client, await run_job(client, "chain", 0), tree_id)
        return measuring.last_turns(turns)

    began = time.perf_counter()
    if workload == "w6":
        await measuring.take_turns(partial(agent_turn, client), size)
        job_id = await run_job(client, "chain", 0)
    elif workload == "w1":
        job_id, *_ = await asyncio.gather(*(run_job(client, "chain", 3) for _ in range(size)))
    else:
        job_id = await run_job(client, "fan_out", size)
    await wait_for_projections(client, job_id, tree_id)
    return measuring.elapsed(time.perf_counter() - began)


async def run(args: argparse.Namespace) -> None:
    async with connect(args.target) as client:
        tree_id = await warm_up(client)
        if args.workload == "w6":
            await measure(client, tree_id, "w6", measuring.AT_ONCE)
        measured = await measure(client, tree_id, args.workload, args.size)
        if args.workload == "w5":
            measured["cold_seconds"] = await cold_turns(args.target, tree_id, args.size)
        measuring.report("tasktrail", args, measured)


if __name__ == "__main__":
    asyncio.run(run(measuring.parse(measuring.parser(__doc__, list(measuring.SIZES)))))
