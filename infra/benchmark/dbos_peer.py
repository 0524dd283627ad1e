"""DBOS on PostgreSQL, workloads w1-w4. Give it an empty database.

Routes: direct (start_workflow), queue (enqueue in the worker's process), wake (queue plus
DBOS.wake_queue) and client (DBOSClient, with the worker in a second process).
Conductor and OTLP stay off; DBOS 3 has no admin server.
"""

import argparse
import asyncio
import multiprocessing
import time
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.synchronize import Event

from dbos import DBOS, DBOSClient, EnqueueOptions, WorkflowHandle, WorkflowHandleAsync

from infra.benchmark import measuring

QUEUE = "bench"


@DBOS.step()
def noop(i: int) -> int:
    return i


@DBOS.workflow(name="chain")
def chain(steps: int) -> int:
    for i in range(steps):
        noop(i)
    return steps


@DBOS.workflow()
def fan_out(n: int, steps: int, route: str, poll: float) -> int:
    handles = [submit(route, steps) for _ in range(n)]
    return sum(h.get_result(polling_interval_sec=poll) == steps for h in handles)


def submit(route: str, steps: int) -> WorkflowHandle[int]:
    if route == "direct":
        return DBOS.start_workflow(chain, steps)
    handle = DBOS.enqueue_workflow(QUEUE, chain, steps)
    if route == "wake":
        DBOS.wake_queue(QUEUE)
    return handle


@DBOS.step()
async def anoop(i: int) -> int:
    return i


@DBOS.workflow(name="achain")
async def achain(steps: int) -> int:
    for i in range(steps):
        await anoop(i)
    return steps


@DBOS.workflow()
async def afan_out(n: int, steps: int, route: str, poll: float) -> int:
    handles = [await asubmit(route, steps) for _ in range(n)]
    return sum([await h.get_result(polling_interval_sec=poll) == steps for h in handles])


async def asubmit(route: str, steps: int) -> WorkflowHandleAsync[int]:
    if route == "direct":
        return await DBOS.start_workflow_async(achain, steps)
    handle = await DBOS.enqueue_workflow_async(QUEUE, achain, steps)
    if route == "wake":
        DBOS.wake_queue(QUEUE)
    return handle


def launch(args: argparse.Namespace) -> None:
    DBOS(
        config={
            "name": "bench",
            "system_database_url": args.target,
            "sys_db_pool_size": args.pool,
            "max_executor_threads": args.threads,
            "enable_otlp": False,
            "log_level": "ERROR",
        }
    )
    DBOS.launch()
    if args.route != "direct":
        DBOS.register_queue(
            QUEUE,
            polling_interval_sec=args.queue_poll or args.poll,
            worker_concurrency=args.concurrency,
        )


def serve(args: argparse.Namespace, ready: Event, stop: Event) -> None:
    launch(args)
    ready.set()
    stop.wait(120)
    DBOS.destroy()


def run_sync(args: argparse.Namespace, client: DBOSClient | None = None) -> dict[str, float]:
    options: EnqueueOptions = {
        "queue_name": QUEUE,
        "workflow_name": "achain" if args.aio else "chain",
    }

    def start(steps: int) -> WorkflowHandle[int]:
        return client.enqueue(options, steps) if client else submit(args.route, steps)

    def result(handle: WorkflowHandle[int]) -> int:
        return handle.get_result(polling_interval_sec=args.poll)

    def timed(steps: int) -> float:
        began = time.perf_counter()
        measuring.expect(result(start(steps)), steps)
        return time.perf_counter() - began

    if alone := measuring.warm_up_and_time_alone(args, timed):
        return alone
    began = time.perf_counter()
    if args.workload == "w1":
        with ThreadPoolExecutor(args.submitters) as pool:
            handles = list(pool.map(start, [3] * args.size))
        measuring.expect([result(h) for h in handles], [3] * args.size)
    else:
        measuring.expect(fan_out(args.size, args.child_steps, args.route, args.poll), args.size)
    return measuring.elapsed(time.perf_counter() - began)


async def run_async(args: argparse.Namespace) -> dict[str, float]:
    gate = asyncio.Semaphore(args.submitters)

    async def start(steps: int) -> WorkflowHandleAsync[int]:
        async with gate:
            return await asubmit(args.route, steps)

    async def result(handle: WorkflowHandleAsync[int]) -> int:
        return await handle.get_result(polling_interval_sec=args.poll)

    async def timed(steps: int) -> float:
        began = time.perf_counter()
        measuring.expect(await result(await start(steps)), steps)
        return time.perf_counter() - began

    if alone := await measuring.warm_up_and_time_alone_async(args, timed):
        return alone
    began = time.perf_counter()
    if args.workload == "w1":
        handles = await asyncio.gather(*(start(3) for _ in range(args.size)))
        measuring.expect([await result(h) for h in handles], [3] * args.size)
    else:
        measuring.expect(
            await afan_out(args.size, args.child_steps, args.route, args.poll), args.size
        )
    return measuring.elapsed(time.perf_counter() - began)


def run_client(args: argparse.Namespace) -> dict[str, float]:
    spawn = multiprocessing.get_context("spawn")
    ready, stop = spawn.Event(), spawn.Event()
    workers = []
    try:
        for _ in range(args.workers):
            workers.append(spawn.Process(target=serve, args=(args, ready, stop)))
            workers[-1].start()
            if not ready.wait(30):
                raise RuntimeError("a worker did not start")
            ready.clear()
        client = DBOSClient(system_database_url=args.target, application_name="bench")
        result = run_sync(args, client)
        client.destroy()
        return result
    finally:
        stop.set()
        for worker in workers:
            worker.join()


def main() -> None:
    parser = measuring.parser(__doc__, ["w1", "w2", "w3", "w4"])
    parser.add_argument("--route", choices=["direct", "queue", "wake", "client"], default="direct")
    parser.add_argument("--aio", action="store_true", help="async workflows and steps")
    parser.add_argument(
        "--poll", type=float, default=0.01, help="queue and result polling, seconds"
    )
    parser.add_argument("--queue-poll", type=float, help="queue polling, if not --poll")
    parser.add_argument("--submitters", type=int, default=4)
    parser.add_argument("--concurrency", type=int, help="the queue's worker_concurrency")
    parser.add_argument("--threads", type=int, help="max_executor_threads")
    parser.add_argument("--pool", type=int, default=20)
    parser.add_argument("--workers", type=int, default=1, help="worker processes (client route)")
    parser.add_argument("--child-steps", type=int, default=0)
    args = measuring.parse(parser)
    if args.route == "client":
        if args.workload == "w4":
            parser.error("w4 has no client route")
        result = run_client(args)
    else:
        launch(args)
        result = asyncio.run(run_async(args)) if args.aio else run_sync(args)
    measuring.report("dbos", args, result)
    DBOS.destroy()


if __name__ == "__main__":
    main()
