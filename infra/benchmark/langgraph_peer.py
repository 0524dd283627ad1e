"""LangGraph with the Postgres saver, workloads w1-w3 and w5. Give it an empty database.

A workflow is one invoke on a new thread and a step is one superstep. The library has no
queue or worker: everything runs in the caller. It has no child jobs, and so no w4.
"""

import argparse
import asyncio
import time
import uuid
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Annotated, Any, TypedDict

from langchain_core.messages import AIMessage, AnyMessage
from langchain_core.runnables import RunnableConfig
from langgraph.channels import DeltaChannel
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
from langgraph.graph import END, START, MessagesState, StateGraph

from infra.benchmark import measuring

Builder = StateGraph[Any, Any, Any, Any]


class Chain(TypedDict):
    left: int


def append(messages: list[AnyMessage], writes: Sequence[list[AnyMessage]]) -> list[AnyMessage]:
    return [*messages, *(m for write in writes for m in write)]


class DeltaState(TypedDict):
    messages: Annotated[list[AnyMessage], DeltaChannel(append)]


def chain(aio: bool) -> Builder:
    def step(state: Chain) -> Chain:
        return {"left": state["left"] - 1}

    def route(state: Chain) -> str:
        return "step" if state["left"] else END

    async def astep(state: Chain) -> Chain:
        return step(state)

    async def aroute(state: Chain) -> str:
        return route(state)

    graph = StateGraph(Chain).add_node("step", astep if aio else step).add_edge(START, "step")
    return graph.add_conditional_edges("step", aroute if aio else route)


def new_thread(args: argparse.Namespace) -> RunnableConfig:
    return {"configurable": {"thread_id": str(uuid.uuid4())}, "recursion_limit": args.size + 10}


def run_sync(args: argparse.Namespace, saver: PostgresSaver) -> dict[str, float]:
    graph = chain(False).compile(saver)

    def timed(steps: int) -> float:
        began = time.perf_counter()
        measuring.expect(
            graph.invoke({"left": steps}, new_thread(args), durability=args.durability), {"left": 0}
        )
        return time.perf_counter() - began

    if alone := measuring.warm_up_and_time_alone(args, timed):
        return alone
    began = time.perf_counter()
    with ThreadPoolExecutor(args.concurrency) as pool:
        list(pool.map(timed, [3] * args.size))
    return measuring.elapsed(time.perf_counter() - began)


async def run_async(args: argparse.Namespace) -> dict[str, float]:
    async with AsyncPostgresSaver.from_conn_string(args.target) as saver:
        graph = chain(True).compile(saver)
        gate = asyncio.Semaphore(args.concurrency)

        async def timed(steps: int) -> float:
            async with gate:
                began = time.perf_counter()
                out = await graph.ainvoke(
                    {"left": steps}, new_thread(args), durability=args.durability
                )
                measuring.expect(out, {"left": 0})
                return time.perf_counter() - began

        if alone := await measuring.warm_up_and_time_alone_async(args, timed):
            return alone
        began = time.perf_counter()
        await asyncio.gather(*(timed(3) for _ in range(args.size)))
        return measuring.elapsed(time.perf_counter() - began)


def grow_thread(args: argparse.Namespace, saver: PostgresSaver) -> dict[str, float]:
    """Each turn is one invoke whose node appends one message, and which returns them all."""

    def reply(state: Any) -> dict[str, list[AnyMessage]]:
        return {"messages": [AIMessage(measuring.message_text(), id=str(uuid.uuid4()))]}

    builder: Builder = StateGraph(DeltaState if args.delta else MessagesState)
    graph = builder.add_node("reply", reply).add_edge(START, "reply").compile(saver)
    config = new_thread(args)
    turns = []
    for turn in range(args.size):
        began = time.perf_counter()
        out = graph.invoke({}, config, durability=args.durability)
        turns.append(time.perf_counter() - began)
        measuring.expect(len(out["messages"]), turn + 1)
    return measuring.last_turns(turns)


def main() -> None:
    parser = measuring.parser(__doc__, ["w1", "w2", "w3", "w5"])
    parser.add_argument("--aio", action="store_true", help="async graph and saver (w1-w3)")
    parser.add_argument("--durability", choices=["sync", "async", "exit"], default="sync")
    parser.add_argument("--concurrency", type=int, default=8)
    parser.add_argument("--delta", action="store_true", help="w5: DeltaChannel, not add_messages")
    args = measuring.parse(parser)
    with PostgresSaver.from_conn_string(args.target) as saver:
        saver.setup()
        if args.workload == "w5":
            result = grow_thread(args, saver)
        else:
            result = asyncio.run(run_async(args)) if args.aio else run_sync(args, saver)
    measuring.report("langgraph", args, result)


if __name__ == "__main__":
    main()
