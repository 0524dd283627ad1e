"""One agent, written in each framework. Its tools note each run in the file `effects`."""

import asyncio
import os
from pathlib import Path

import httpx2

from tasktrail import App

FRAMEWORKS = ["pydantic_ai", "langgraph", "openai_agents"]


def tools_in(folder):
    def note(text):
        with (folder / "effects").open("a") as file:
            file.write(f"{text}\n")

    def weather(city: str) -> str:
        """The weather in a city."""
        note(city)
        return f"4 degrees in {city}"

    async def slow() -> str:
        """Ends when the file `go` exists."""
        note("slow")
        while not (folder / "go").exists():
            await asyncio.sleep(0.02)
        return "at last"

    async def refund(order: str) -> str:
        """Pay an order back."""
        note(f"refund {order}")
        return "refunded"

    return weather, slow, refund


def effects_in(folder):
    path = folder / "effects"
    return sorted(path.read_text().splitlines()) if path.exists() else []


def _http():
    """OpenAI's default client loads certificates, and closes itself on some later test's loop."""
    return httpx2.AsyncClient(verify=False)


def _openai(url, key):
    from openai import AsyncOpenAI

    return AsyncOpenAI(base_url=url, api_key=key, max_retries=0, http_client=_http())


def pydantic_model(url, key, name="scripted"):
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    return OpenAIChatModel(name, provider=OpenAIProvider(openai_client=_openai(url, key)))


def langchain_model(url, key, name="scripted"):
    from langchain_openai import ChatOpenAI

    return ChatOpenAI(
        model=name,
        base_url=url,
        api_key=key,
        max_retries=0,
        stream_usage=True,
        http_async_client=_http(),
    )


def agents_model(url, key, name="scripted"):
    from agents import OpenAIChatCompletionsModel, set_tracing_disabled

    set_tracing_disabled(True)  # Otherwise the SDK sends traces to OpenAI.
    return OpenAIChatCompletionsModel(name, _openai(url, key))


def pydantic_ai(where, folder, **options):
    from pydantic_ai import Agent, Tool

    from tasktrail.pydantic_ai import TasktrailDurability

    weather, slow, refund = tools_in(folder)
    agent = Agent(
        pydantic_model(*where),
        tools=[weather, slow, Tool(refund, requires_approval=True)],
        capabilities=[TasktrailDurability(**options)],
    )

    async def answer(text):
        return (await agent.run(text)).output

    return answer


def langgraph(where, folder, **options):
    from langchain.agents import create_agent
    from langgraph.types import interrupt

    from tasktrail.langgraph import run_graph

    weather, slow, pay_back = tools_in(folder)

    async def refund(order: str) -> str:
        """Pay an order back."""
        answer = interrupt({"tool": "refund", "arguments": {"order": order}})
        return await pay_back(order) if answer is True else answer["reason"]

    agent = create_agent(langchain_model(*where), [weather, slow, refund])

    async def answer(text):
        state = await run_graph(agent, {"messages": [("user", text)]}, **options)
        return state["messages"][-1].content

    return answer


def openai_agents(where, folder, **options):
    """The agent with the tools is reached by a handoff, if the model asks for one."""
    from agents import Agent, function_tool

    from tasktrail.openai_agents import run

    weather, slow, refund = tools_in(folder)
    tools = [
        function_tool(weather),
        function_tool(slow),
        function_tool(refund, needs_approval=True),
    ]
    clerk = Agent(name="clerk", model=agents_model(*where), tools=tools)
    desk = Agent(name="desk", model=agents_model(*where), tools=tools[:2], handoffs=[clerk])
    clerk.handoffs.append(desk)

    async def answer(text):
        return (await run(desk if "desk" in text else clerk, text, **options)).final_output

    return answer


def add_handler(app, answer):
    @app.job
    async def chat(ctx, text: str) -> str:
        return await answer(text)


if framework := os.environ.get("FRAMEWORK"):
    app = App(sandbox=False)
    add_handler(app, globals()[framework]((os.environ["URL"], os.environ["KEY"]), Path.cwd()))
