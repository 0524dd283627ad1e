"""What every adapter gives: kills, approvals, usage, budgets, streams, errors and erasure."""

import asyncio
import subprocess
import sys
import time

import pytest

from tasktrail import Retry, connect
from tasktrail.testing import Reply
from tests.support import frameworks
from tests.support.expecting import ended, eventually, output_of, refused, retried, spawned
from tests.support.frameworks import FRAMEWORKS, add_handler, effects_in
from tests.support.stores import assert_sound, erased, holding

pytestmark = pytest.mark.parametrize("framework", FRAMEWORKS)

OSLO = Reply(calls=[("weather", {"city": "Oslo"})])
REFUND = Reply(calls=[("refund", {"order": "A7"})])


@pytest.fixture
def agent(framework, where, tmp_path):
    return lambda *name, **options: getattr(frameworks, framework)(
        (*where, *name), tmp_path, **options
    )


async def waits_of(client, job_id, count=1):
    async def look():
        job = await client.jobs.get(job_id)
        assert job.status != "failed", job.error
        return job.waits if job.status == "suspended" and len(job.waits) == count else None

    return await eventually(look)


async def recorded_tools(client, job_id):
    """How many calls of `weather` are on record. LangGraph's are in the writes of its thread."""
    keys = [step.key for step in (await client.jobs.steps(job_id)).items]
    threads = [await client.threads.read(one.name) for one in (await client.threads.list()).items]
    paths = [entry.get("task_path", "") for thread in threads for entry in thread.entries]
    return sum("tool weather" in one for one in keys) + sum("push" in one for one in paths)


async def test_no_finished_call_runs_again_after_a_kill(
    framework, model, where, processes, nats, sqlite_db, tmp_path
):
    together = [("weather", {"city": "Oslo"}), ("weather", {"city": "Rome"}), ("slow", {})]
    handoff = [Reply(calls=[("transfer_to_clerk", {})])] if framework == "openai_agents" else []
    model.script += (script := [*handoff, Reply(calls=together), REFUND, "All done."])
    variables = {"FRAMEWORK": framework, "URL": where[0], "KEY": where[1]}

    def start_worker():
        arguments = ("worker", "tests.support.frameworks:app", "--nats", nats.url)
        return processes.start(*arguments, env=variables).wait_for_output("offers")

    processes.serve(sqlite_db, nats, "--lease-s", "2")
    worker = start_worker()
    async with connect(nats.url) as client:
        job_id = await spawned(client, "chat", input="To the desk")

        async def both_are_recorded():
            return await recorded_tools(client, job_id) == 2 and "slow" in effects_in(tmp_path)

        await eventually(both_are_recorded)
        worker.kill_9()
        (tmp_path / "go").touch()
        start_worker()
        [wait] = await waits_of(client, job_id)
        await client.jobs.answer(job_id, wait, True)
        assert await client.jobs.result(job_id, timeout=90) == "All done."

        assert effects_in(tmp_path) == ["Oslo", "Rome", "refund A7", "slow", "slow"]
        assert len(model.requests) == len(script) == (await client.usage()).calls
        usage = (await client.audit.log(type="usage.recorded")).items[-1]
        why = await client.audit.why(usage.position, every_cause=True)
        causes = [one.type for one in why.items]
        assert {"job.signalled", "job.spawned"} <= set(causes)


async def test_a_refusal_reaches_the_model_and_only_approvers_answer(
    app, start, agent, model, tmp_path
):
    add_handler(app, agent(approvers=["bob"]))
    model.script += [Reply(calls=[("refund", {"order": one}) for one in ("A7", "B8")]), "One."]
    engine = await start()
    job_id = await spawned(engine.client, "chat", input="Refund both")
    waits = await waits_of(engine.client, job_id, 2)
    first, second = sorted(waits, key=lambda wait: wait.details["arguments"]["order"])
    assert first.details == {"tool": "refund", "arguments": {"order": "A7"}}
    with refused("forbidden"):
        await engine.client.jobs.answer(job_id, first, True)
    await engine.restart()

    bob = engine.client_for("bob")
    await bob.jobs.answer(job_id, second, {"approved": False, "reason": "Too old."})
    await bob.jobs.answer(job_id, first, True)
    assert await engine.client.jobs.result(job_id, timeout=90) == "One."
    assert effects_in(tmp_path) == ["refund A7"] and len(model.requests) == 2
    assert [one["content"] for one in model.requests[1]["messages"][-2:]] == [
        "refunded",
        "Too old.",
    ]


async def test_text_streams_and_usage_has_a_price(app, start, agent, model):
    add_handler(app, agent("gpt-4o", stream=True))
    model.script += [OSLO, "It is cold in Oslo, so take a coat and a hat."]
    client = (await start()).client
    job_id, pieces, cursor = await spawned(client, "chat", input="Oslo?"), [], 0
    while True:
        found = await client.jobs.stream(job_id, cursor)
        pieces, cursor = pieces + found.items, found.cursor
        if found.status in ("succeeded", "failed"):
            break
    assert len(pieces) > 1 and "".join(one.text for one in pieces) == await client.jobs.result(
        job_id
    )
    [usage] = await client.usage_by("model")
    assert (usage.group, usage.calls, usage.input_tokens) == ({"model": "gpt-4o"}, 2, 40)
    assert usage.cost > 0 and usage.output_tokens > 0


async def test_a_budget_stops_the_calls_and_raising_it_lets_them_go_on(
    app, start, agent, model, tmp_path
):
    add_handler(app, agent())
    model.script += [OSLO, "Cold.", OSLO, "Still cold."]
    client = (await start()).client
    await client.budgets.set(tags={"plan": "fail"}, tokens=100)
    failed = await ended(client, "chat", input="Oslo?", tags={"plan": "fail"})
    assert failed.error.code == "budget_exhausted" and not model.requests
    await client.budgets.set(tags={"plan": "fail"}, tokens=100_000)
    assert (await retried(client, failed.job_id)).output == "Cold."

    await client.budgets.set(tags={"plan": "wait"}, tokens=100, on_exhausted="wait")
    job_id = await spawned(client, "chat", input="Oslo?", tags={"plan": "wait"})
    assert [wait.kind for wait in await waits_of(client, job_id)] == ["budget"]
    await client.budgets.set(tags={"plan": "wait"}, tokens=100_000, on_exhausted="wait")
    assert await client.jobs.result(job_id, timeout=90) == "Still cold."
    for budget in (await client.budgets.list()).items:
        usage = await client.usage(tags=budget.tags)
        assert (budget.spent, budget.reserved) == (usage.input_tokens + usage.output_tokens, 0)


async def test_a_retry_goes_on_from_the_call_that_failed(app, start, agent, model, tmp_path):
    add_handler(app, agent(retry=Retry(2, initial_backoff_ms=0)))
    down = Reply("The provider is down.", status=503)
    model.script += [OSLO, down, down, "Cold."]
    client = (await start()).client
    failed = await ended(client, "chat", input="Oslo?")
    assert "The provider is down." in failed.error.message and len(model.requests) == 3
    assert (await retried(client, failed.job_id)).output == "Cold."
    assert effects_in(tmp_path) == ["Oslo"] and len(model.requests) == 4


async def test_runs_side_by_side_keep_their_own_answers(app, start, agent, model):
    answer = agent()
    model.otherwise = lambda request: request["messages"][-1]["content"].upper()

    async def late(text, seconds):
        await asyncio.to_thread(time.sleep, seconds)
        return await answer(text)

    delays = [0.1, 0]

    @app.job
    async def both(ctx):
        # Each entry starts the two runs in another order.
        delays.reverse()
        answers = await asyncio.gather(late("one", delays[0]), late("two", delays[1]))
        await ctx.wait_for_signal("go", "go")
        return [*answers, await answer("one")]

    engine = await start()
    job_id = await spawned(engine.client, "both")
    await waits_of(engine.client, job_id)
    await engine.restart()
    await engine.client.jobs.signal(job_id, "go")
    assert await engine.client.jobs.result(job_id, timeout=90) == ["ONE", "TWO", "ONE"]
    assert len(model.requests) == 3


async def test_erasing_a_customer_takes_all_that_the_agent_stored(app, start, agent, model, db):
    add_handler(app, agent())
    model.script += [Reply(calls=[("weather", {"city": "Zeldaville"})]), "Cold.", "Hello."]
    client = (await start()).client
    await output_of(client, "chat", input="I am Zelda", tags={"customer": "z"})
    other = await ended(client, "chat", input="Hi", tags={"customer": "y"})
    await erased(client, tags={"customer": "z"})
    assert holding(db, "Zelda") == []
    events = (await client.audit.log(limit=1000)).items
    assert {one.tags["customer"] for one in events if one.tags} == {"y"}
    assert (await client.jobs.get(other.job_id)).output == "Hello."
    await assert_sound(client)


async def test_outside_a_job_it_says_what_to_do(agent, model):
    with refused("invalid", "call it from a function that has @app.job"):
        await agent()("Hello")
    with pytest.raises(TypeError, match="approvers must list"):
        await agent(approvers="bob")("Hello")


def test_a_missing_package_names_the_extra(framework):
    package = {"openai_agents": "agents"}.get(framework, framework)
    code = f"import sys; sys.modules[{package!r}] = None; import tasktrail.{framework}"
    said = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr
    assert f"install tasktrail[{framework.replace('_', '-')}]" in said
