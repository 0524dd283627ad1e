"""What is particular to the adapter of the OpenAI Agents SDK."""

import pytest
from agents import (
    Agent,
    GuardrailFunctionOutput,
    LocalShellTool,
    ModelProvider,
    RunConfig,
    Runner,
    SQLiteSession,
    function_tool,
    handoff,
    input_guardrail,
)
from pydantic import BaseModel

from tasktrail.openai_agents import TasktrailProvider, TasktrailSession, durable_tool, run
from tasktrail.testing import Reply
from tests.support.expecting import ended, refused, spawned
from tests.support.frameworks import agents_model


async def after_a_re_entry(engine, handler, **options):
    """The output of a job that waits for the signal `go`, and then runs again from its top."""
    job_id = await spawned(engine.client, handler, **options)
    await engine.settle()
    await engine.restart()
    await engine.client.jobs.signal(job_id, "go")
    return await engine.client.jobs.result(job_id, timeout=90)


def said(request):
    return [message["content"] for message in request["messages"]]


async def test_a_session_gets_each_item_once_and_shows_each_entry_the_same(
    app, start, model, where
):
    agent, seen = Agent(name="a", model=agents_model(*where)), []

    @app.job
    async def chat(ctx, text: str):
        result = await run(agent, text, session=TasktrailSession("chat"))
        seen.append(result.to_input_list())
        await ctx.wait_for_signal("go", "go")

    model.script += ["One.", "Two."]
    engine = await start()
    for text in "ab":
        await after_a_re_entry(engine, "chat", input=text)
    assert said(model.requests[1]) == ["a", "One.", "b"] and seen[2] == seen[3]

    session = TasktrailSession("chat", engine.client)
    assert len(await session.get_items()) == 4
    assert (await session.pop_item())["content"][0]["text"] == "Two."
    assert await session.get_items(limit=1) == [{"content": "b", "role": "user"}]
    await session.clear_session()
    assert await session.get_items() == [] and await session.pop_item() is None
    await session.erase()
    assert (await engine.client.threads.list()).items == []


async def test_a_session_holds_an_approved_call_once(app, start, model, where):
    @function_tool(needs_approval=True)
    def refund() -> str:
        return "refunded"

    agent = Agent(name="a", model=agents_model(*where), tools=[refund])

    @app.job
    async def chat(ctx):
        await run(agent, "Refund", session=TasktrailSession("chat"), context={"user": "ann"})

    model.script += [Reply(calls=[("refund", {})]), "Done."]
    engine = await start()
    job_id = await spawned(engine.client, "chat")
    await engine.settle()
    await engine.restart()
    await engine.client.jobs.signal(job_id, "approval", True)
    await engine.client.jobs.result(job_id, timeout=90)
    items = await TasktrailSession("chat", engine.client).get_items()
    kinds = [item.get("type", "user") for item in items]
    assert kinds == ["user", "function_call", "function_call_output", "message"]


async def test_a_guardrail_a_configured_handoff_and_a_typed_output(app, start, model, where):
    class Verdict(BaseModel):
        fine: bool

    judge = Agent(name="judge", model=agents_model(*where), output_type=Verdict)

    @input_guardrail(run_in_parallel=False)
    async def is_fine(context, agent, text):
        verdict = (await run(judge, text)).final_output
        return GuardrailFunctionOutput(verdict, tripwire_triggered=not verdict.fine)

    expert = Agent(name="expert", model=agents_model(*where))
    desk = Agent(
        name="desk",
        model=agents_model(*where),
        handoffs=[handoff(expert, tool_name_override="escalate")],
        input_guardrails=[is_fine],
    )

    @app.job
    async def chat(ctx):
        result = await run(desk, "Help")
        await ctx.wait_for_signal("go", "go")
        return [result.last_agent.name, result.final_output]

    model.script += ['{"fine": true}', Reply(calls=[("escalate", {})]), "Here."]
    assert await after_a_re_entry(await start(), "chat") == ["expert", "Here."]
    assert len(model.requests) == 3


@pytest.mark.parametrize("streams", [False, True])
async def test_the_provider_and_the_wrapper_work_with_the_sdks_own_runner(
    app, start, model, where, streams
):
    class Provider(ModelProvider):
        def get_model(self, name):
            return agents_model(*where, name)

    calls = []

    @durable_tool
    @function_tool
    def look() -> dict:
        calls.append("look")
        return {"seen": (1, 2)}

    agent = Agent(name="a", model="small", tools=[look])
    config = RunConfig(model_provider=TasktrailProvider(Provider()))

    @app.job
    async def chat(ctx):
        if streams:
            result = Runner.run_streamed(agent, "Look", run_config=config)
            assert "run_item_stream_event" in [one.type async for one in result.stream_events()]
        else:
            result = await Runner.run(agent, "Look", run_config=config)
        await ctx.wait_for_signal("go", "go")
        return [result.final_output, result.context_wrapper.usage.input_tokens]

    model.script += [Reply(calls=[("look", {})]), "Two things."]
    engine = await start()
    assert await after_a_re_entry(engine, "chat") == ["Two things.", 40]
    assert calls == ["look"] and (await engine.client.usage(model="small")).calls == 2


async def test_what_could_not_be_replayed_is_refused(app, start, model, where):
    @function_tool(needs_approval=True)
    def refund() -> str:
        return "refunded"

    @function_tool
    def connect():
        return object()

    def agent_with(tool):
        return Agent(name="a", model=agents_model(*where), tools=[tool])

    tries = {
        "offer it as a @function_tool": (agent_with(LocalShellTool(lambda request: "")), {}),
        "use TasktrailSession": (agent_with(refund), {"session": SQLiteSession("s")}),
        "cannot be stored as JSON": (agent_with(connect), {}),
        "hand off to that agent": (agent_with(agent_with(refund).as_tool("clerk", "Asks.")), {}),
    }

    @app.job
    async def chat(ctx, advice: str):
        await run(tries[advice][0], "Go", **tries[advice][1])

    model.script += [Reply(calls=[("connect", {})]), Reply(calls=[("clerk", {"input": "Pay"})])]
    model.script += [Reply(calls=[("refund", {})])]
    client = (await start()).client
    for advice in tries:
        assert advice in (await ended(client, "chat", input=advice)).error.message


async def test_another_frameworks_thread_is_no_session(app, start):
    client = (await start()).client
    await client.threads.append("chat", [{"cells": []}], after=None)
    with refused("conflict", "holds something else"):
        await TasktrailSession("chat", client).get_items()
