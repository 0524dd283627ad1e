"""Absurd on PostgreSQL, workloads w1-w4, with workers in their own processes.

Give it an empty database after `absurdctl init` (which bundles the schema). Results are
polled with fetch_task_result, because await_task_result backs off from a fixed 50 ms.
"""

import argparse
import asyncio
import multiprocessing
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from absurd_sdk import Absurd, AsyncAbsurd, AsyncTaskContext, TaskContext

from infra.benchmark import measuring

QUEUE = "bench"
PARENTS = "parents"  # A task may not wait for a task of its own queue.


def noop(i: int) -> int:
    return i


async def anoop(i: int) -> int:
    return i


def serve(args: argparse.Namespace) -> None:
    def chain(steps: int, ctx: TaskContext) -> int:
        for i in range(steps):
            ctx.step(f"s{i}", partial(noop, i))
        return steps

    async def achain(steps: int, ctx: AsyncTaskContext) -> int:
        for i in range(steps):
            await ctx.step(f"s{i}", partial(anoop, i))
        return steps

    options = {
        "concurrency": args.concurrency,
        "batch_size": args.batch,
        "poll_interval": args.poll,
    }
    if args.aio:
        aapp = AsyncAbsurd(args.target, queue_name=QUEUE)
        aapp.register_task("chain")(achain)
        asyncio.run(aapp.start_worker(**options))
    else:
        app = Absurd(args.target, queue_name=QUEUE)
        app.register_task("chain")(chain)
        app.start_worker(**options)


def serve_parents(args: argparse.Namespace) -> None:
    app = Absurd(args.target, queue_name=PARENTS)

    def spawn(key: str) -> str:
        return str(
            app.spawn("chain", args.child_steps, queue=QUEUE, idempotency_key=key)["task_id"]
        )

    @app.register_task("fan_out")
    def fan_out(n: int, ctx: TaskContext) -> int:
        ids = ctx.step("spawn", lambda: [spawn(f"{ctx.task_id}:{i}") for i in range(n)])
        return sum(
            ctx.await_task_result(i, queue_name=QUEUE).result == args.child_steps for i in ids
        )

    app.start_worker(poll_interval=args.poll)


def measure(args: argparse.Namespace, app: Absurd) -> dict[str, float]:
    def start(n: int, task: str = "chain", queue: str = QUEUE) -> str:
        return app.spawn(task, n, queue=queue)["task_id"]

    def result(task_id: str, queue: str = QUEUE) -> object:
        while True:
            snapshot = app.fetch_task_result(task_id, queue)
            if not snapshot or snapshot.state in ("failed", "cancelled"):
                raise RuntimeError(f"task {task_id} did not complete: {snapshot}")
            if snapshot.state == "completed":
                return snapshot.result
            time.sleep(args.poll)

    def timed(n: int, task: str = "chain", queue: str = QUEUE) -> float:
        began = time.perf_counter()
        measuring.expect(result(start(n, task, queue), queue), n)
        return time.perf_counter() - began

    if alone := measuring.warm_up_and_time_alone(args, timed):
        return alone
    if args.workload == "w4":
        timed(1, "fan_out", PARENTS)
        return measuring.elapsed(timed(args.size, "fan_out", PARENTS))
    began = time.perf_counter()
    with ThreadPoolExecutor(args.submitters) as pool:
        ids = list(pool.map(start, [3] * args.size))
    measuring.expect([result(i) for i in ids], [3] * args.size)
    return measuring.elapsed(time.perf_counter() - began)


def main() -> None:
    parser = measuring.parser(__doc__, ["w1", "w2", "w3", "w4"])
    parser.add_argument("--aio", action="store_true", help="async worker")
    parser.add_argument(
        "--poll", type=float, default=0.01, help="claim and result polling, seconds"
    )
    parser.add_argument("--workers", type=int, default=1, help="worker processes")
    parser.add_argument("--concurrency", type=int, default=1)
    parser.add_argument("--batch", type=int, default=32)
    parser.add_argument("--submitters", type=int, default=4)
    parser.add_argument("--child-steps", type=int, default=0)
    args = measuring.parse(parser)
    app = Absurd(args.target, queue_name=QUEUE)
    app.create_queue(QUEUE)
    app.create_queue(PARENTS)
    roles = [serve] * args.workers + ([serve_parents] if args.workload == "w4" else [])
    for role in roles:  # Daemon processes end when this one does.
        multiprocessing.get_context("spawn").Process(target=role, args=(args,), daemon=True).start()
    time.sleep(0.5)  # Let every worker finish importing.
    measuring.report("absurd-sdk", args, measure(args, app))
    app.close()


if __name__ == "__main__":
    main()
