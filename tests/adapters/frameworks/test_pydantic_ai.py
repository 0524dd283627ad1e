"""What is particular to Pydantic AI's adapter."""

import threading

import pytest
from pydantic import BaseModel
from pydantic_ai import Agent, ModelHTTPError, ModelRetry, RunContext
from pydantic_ai.external_events import wait_for_external_event

from tasktrail.pydantic_ai import TasktrailDurability
from tasktrail.testing import Reply
from tests.support.expecting import ended, eventually, output_of, spawned
from tests.support.frameworks import pydantic_model
from tests.support.stores import rows_of


@pytest.fixture
def agent_with(where):
    return lambda **options: Agent(
        pydantic_model(*where), capabilities=[TasktrailDurability()], **options
    )


async def test_a_typed_output_and_a_models_error_are_the_same_on_each_entry(
    app, start, agent_with, model
):
    class City(BaseModel):
        name: str

    def check(name: str) -> str:
        raise ModelRetry("Try another.")

    agent, seen = agent_with(output_type=City, tools=[check]), []
    model.script += [Reply("Slow down.", status=429), Reply(calls=[("check", {"name": "x"})])]
    model.script += [Reply(calls=[("final_result", {"name": "Oslo"})])]

    @app.job
    async def chat(ctx):
        with pytest.raises(ModelHTTPError) as caught:
            await agent.run("Where?")
        result = await agent.run("Where?")
        seen.append((caught.value.status_code, result.output, result.run_id))
        await ctx.wait_for_signal("go", "go")

    engine = await start()
    job_id = await spawned(engine.client, "chat")
    await engine.settle()
    await engine.restart()
    await engine.client.jobs.signal(job_id, "go")
    await engine.client.jobs.result(job_id, timeout=90)
    assert seen[0] == seen[1] and seen[0][:2] == (429, City(name="Oslo"))
    assert "Try another." in model.requests[2]["messages"][-1]["content"]


async def test_a_result_that_is_not_json_fails_the_job_and_says_what_to_do(
    app, start, agent_with, model
):
    def connect():
        return object()

    agent = agent_with(tools=[connect])
    model.script += [Reply(calls=[("connect", {})])]

    @app.job
    async def chat(ctx):
        await agent.run("Go")

    error = (await ended((await start()).client, "chat")).error
    assert "have the tool return plain data" in error.message and not error.retryable


@pytest.mark.parametrize("durable", [True, False])
async def test_an_agent_inside_a_tool_keeps_to_the_budget(app, start, agent_with, model, durable):
    """With `durable=False` the tool is no step, so the inner agent's calls are."""
    inner, outer = agent_with(name="inner"), agent_with(name="outer")

    @outer.tool_plain(durable=durable)
    async def ask(question: str) -> str:
        return (await inner.run(question)).output

    @app.job
    async def chat(ctx):
        return (await outer.run("Go")).output

    model.script += [Reply(calls=[("ask", {"question": "Why?"})]), "Because.", "Done."]
    client = (await start()).client
    await client.budgets.set(owner="local", tokens=100_000)
    job = await ended(client, "chat")
    keys = [step.key for step in (await client.jobs.steps(job.job_id)).items]
    assert job.output == "Done." and sum(key.startswith("inner") for key in keys) == (not durable)
    assert [one["max_completion_tokens"] for one in model.requests] == [4096] * 3
    [budget], usage = (await client.budgets.list()).items, await client.usage()
    assert (usage.calls, budget.reserved) == (3, 0)
    assert budget.spent == usage.input_tokens + usage.output_tokens


async def test_a_call_that_is_lost_with_its_job_is_charged_in_full(app, start, agent_with, model):
    arrived, may_answer, agent = threading.Event(), threading.Event(), agent_with()
    model.script += [lambda request: arrived.set() or (may_answer.wait(90) and "Too late.")]

    @app.job
    async def chat(ctx):
        await agent.run("Go")

    client = (await start()).client
    await client.budgets.set(owner="local", tokens=100_000)
    job_id = await spawned(client, "chat")
    await eventually(arrived.is_set)
    await client.jobs.cancel(job_id)
    may_answer.set()
    [budget] = (await client.budgets.list()).items
    assert budget.spent > 4096 and budget.reserved == 0


async def test_an_external_event_is_a_signal(app, start, agent_with, model):
    agent, tokens = agent_with(), []

    async def hand_out(token):
        tokens.append(token)

    @agent.tool(durable=False)
    async def ask_a_person(run: RunContext) -> str:
        return await wait_for_external_event("person", ask=hand_out)

    @app.job
    async def chat(ctx):
        return (await agent.run("Go")).output

    model.script += [Reply(calls=[("ask_a_person", {})]), lambda r: r["messages"][-1]["content"]]
    engine = await start()
    job_id = await spawned(engine.client, "chat")
    await engine.settle()
    await engine.restart()
    [token] = tokens
    await engine.client.jobs.signal(*token.split(" ", 1), "Blue.")
    assert await engine.client.jobs.result(job_id, timeout=90) == "Blue." and tokens == [token]


async def test_a_long_run_stores_bytes_in_proportion(app, start, agent_with, model, db):
    def look() -> str:
        return "x" * 500

    agent = agent_with(tools=[look])

    @app.job
    async def chat(ctx, rounds: int):
        await agent.run("Go")

    client, sizes = (await start()).client, []
    for rounds in (0, 8, 16):
        model.script += [Reply(calls=[("look", {})])] * rounds + ["Done."]
        before = sum(len(row[4]) for row in rows_of(db).values())
        await output_of(client, "chat", input=rounds)
        sizes.append(sum(len(row[4]) for row in rows_of(db).values()) - before)
    assert sizes[2] - sizes[1] < 1.1 * (sizes[1] - sizes[0]) + sizes[0] / 2
