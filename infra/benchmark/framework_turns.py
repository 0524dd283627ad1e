"""Turns of one agent with one tool call, in a framework, on Tasktrail or on its usual engine.

Both environments run this, so each way imports its own packages.
"""

import argparse
import asyncio
import os
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import Any
from uuid import uuid4

from infra.benchmark import measuring
from infra.benchmark.measuring import ANSWER, AT_ONCE, MODEL_VARIABLE, QUESTION

Turn = Callable[[], Awaitable[Any]]


async def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


def pydantic_agent(tool: Any, durability: Any) -> Any:
    from pydantic_ai import Agent
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    provider = OpenAIProvider(base_url=os.environ[MODEL_VARIABLE], api_key="none")
    model = OpenAIChatModel("instant", provider=provider)
    return Agent(model, name="adder", tools=[tool], capabilities=[durability])


def _graph_turn(saver: Any, *, streams: bool = False) -> Turn:
    from langchain.agents import create_agent
    from langchain_openai import ChatOpenAI

    url = os.environ[MODEL_VARIABLE]
    model = ChatOpenAI(model="instant", base_url=url, api_key="none", streaming=streams)
    graph = create_agent(model, [add], checkpointer=saver)

    async def turn() -> Any:
        thread = {"configurable": {"thread_id": uuid4().hex}}
        state = await graph.ainvoke({"messages": [("user", QUESTION)]}, thread, durability="sync")
        return state["messages"][-1].content

    return turn


@asynccontextmanager
async def pydantic_ai_on_tasktrail(url: str) -> AsyncIterator[Turn]:
    from tasktrail import connect

    async with connect(url) as client:

        async def turn() -> Any:
            return await client.jobs.result((await client.jobs.spawn("turn")).job_id)

        yield turn


@asynccontextmanager
async def pydantic_ai_on_dbos(db: str, *, streams: bool = False) -> AsyncIterator[Turn]:
    from dbos import DBOS
    from pydantic_ai.durable_exec.dbos import DBOSDurability

    async def read_all(run: Any, events: AsyncIterator[Any]) -> None:
        async for _ in events:
            pass

    DBOS(config={"name": "bench", "system_database_url": db, "log_level": "ERROR"})
    durability = DBOSDurability(event_stream_handler=read_all if streams else None)
    agent = pydantic_agent(DBOS.step()(add), durability)

    async def turn() -> Any:
        return (await agent.run(QUESTION)).output

    workflow = DBOS.workflow()(turn)
    DBOS.launch()
    try:
        yield workflow
    finally:
        DBOS.destroy()


@asynccontextmanager
async def langgraph_on_tasktrail(url: str) -> AsyncIterator[Turn]:
    from tasktrail import connect
    from tasktrail.langgraph import TasktrailSaver

    async with connect(url) as client:
        yield _graph_turn(TasktrailSaver(client))


@asynccontextmanager
async def langgraph_on_postgres(db: str, *, streams: bool = False) -> AsyncIterator[Turn]:
    from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver

    async with AsyncPostgresSaver.from_conn_string(db) as saver:
        await saver.setup()
        yield _graph_turn(saver, streams=streams)


WAYS = {
    way.__name__: way
    for way in (
        pydantic_ai_on_tasktrail,
        pydantic_ai_on_dbos,
        langgraph_on_tasktrail,
        langgraph_on_postgres,
    )
}


async def _measure(args: argparse.Namespace) -> dict[str, float]:
    async with WAYS[args.way](args.target) as turn:
        await measuring.take_turns(turn, AT_ONCE)
        seconds = []
        for _ in range(-(-args.size // 5)):
            began = time.perf_counter()
            measuring.expect(await turn(), ANSWER)
            seconds.append(time.perf_counter() - began)
        turns_per_s = args.size / await measuring.take_turns(turn, args.size)
        return {"turns_per_s": turns_per_s, "alone_s": measuring.percentiles(seconds)["seconds"]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("target", help="the URL of a database or a server")
    parser.add_argument("way", choices=WAYS)
    parser.add_argument("--size", type=int, default=200)
    args = parser.parse_args()
    package = "langgraph" if args.way.startswith("langgraph") else "pydantic-ai-slim"
    measuring.report(package, args, asyncio.run(_measure(args)))


if __name__ == "__main__":
    main()
