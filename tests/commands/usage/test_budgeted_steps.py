"""`ctx.step(reserve=…)`, with a real worker."""

import asyncio
import time
from decimal import Decimal

import pytest

from tasktrail import (
    BudgetExhausted,
    JobFailed,
    Reservation,
    Retry,
    TasktrailError,
    ToolContext,
    drafts,
)
from tests.support.expecting import eventually

DAY_S = 24 * 3600


async def ask(ctx, key="ask", *, reserves=100, uses=10, meanwhile=None):
    async def send(step):
        if meanwhile:
            await meanwhile()
        await ctx.record_usage(key, "m", input_tokens=uses)
        return step.is_budgeted

    return await ctx.step(key, send, reserve=Reservation("m", input_tokens=reserves))


async def figures(client):
    [budget] = (await client.budgets.list()).items
    return budget.spent, budget.reserved, budget.waiting


async def test_forty_jobs_with_children_never_pass_the_limit(app, start):
    held = []

    async def look():
        held.append(sum((await figures(client))[:2]))

    @app.job
    async def child(ctx):
        return await ask(ctx, uses=20, meanwhile=look)

    @app.job
    async def parent(ctx):
        await ctx.spawn("child", key="child", tags={"customer": "other"})
        return await ask(ctx, uses=20, meanwhile=look)

    engine = await start(concurrency=80)
    client, tags = engine.client, {"customer": "acme"}
    await client.budgets.set(tags=tags, tokens=1000)
    await asyncio.gather(*(client.jobs.spawn("parent", tags=tags) for _ in range(40)))
    await engine.settle()

    # The 46th call is the last whose reservation fits.
    assert len(held) == 46 and max(held) <= 1000
    assert await figures(client) == (920, 0, 0)
    failed = (await client.jobs.list(status="failed")).items
    assert [job.error.code for job in failed] == ["budget_exhausted"] * 34
    assert (
        "used 920 tokens of 1,000 tokens, and this call needs up to 100" in failed[0].error.message
    )
    assert len((await client.audit.log(type="job.claimed", limit=1000)).items) <= 2 * 80

    await engine.restart()
    await engine.client.projections.rebuild()
    assert await figures(engine.client) == (920, 0, 0)
    assert (await engine.client.usage()).input_tokens == 920


async def test_parallel_steps_of_one_job_take_turns(app, start):
    @app.job
    async def fan(ctx):
        return await asyncio.gather(*(ask(ctx, str(number), uses=1) for number in range(12)))

    engine = await start()
    await engine.client.budgets.set(owner="local", tokens=250)
    jobs = [await engine.client.jobs.spawn("fan") for _ in range(3)]
    for job in jobs:
        assert await engine.client.jobs.result(job.job_id, timeout=30) == [True] * 12
    assert await figures(engine.client) == (36, 0, 0)


async def test_a_waiting_job_survives_a_restart_and_its_timeout(app, start):
    @app.job(timeout_s=5)
    async def asker(ctx):
        return [await ask(ctx, key, uses=100) for key in ("a", "b", "c", "d")]

    engine = await start()
    terms = {"owner": "local", "per": "day", "on_exhausted": "wait"}
    budget = await engine.client.budgets.set(tokens=100, **terms)
    job_id = (await engine.client.jobs.spawn("asker")).job_id

    async def waits_at():
        await engine.settle()
        job = await engine.client.jobs.get(job_id)
        assert (job.status, job.waiting_for.kind, job.wait_count) == ("suspended", "budget", 1)
        assert job.waiting_for.subject == budget.budget_id
        return job.waiting_for.key

    assert await waits_at() == "b"
    await engine.restart()
    await engine.advance(DAY_S)
    assert await waits_at() == "c"
    await engine.client.budgets.set(tokens=200, **terms)
    assert await waits_at() == "d"
    await engine.client.budgets.remove(budget.budget_id)
    assert await engine.client.jobs.result(job_id, timeout=30) == [True, True, True, False]
    assert (await engine.client.projections.verify()).differences == []


class TestOnOneDatabase:
    @pytest.fixture
    def db(self, sqlite_db):
        return sqlite_db

    async def test_a_refusal_is_the_same_on_re_entry(self, app, start):
        @app.job
        async def careful(ctx):
            try:
                answer = await ask(ctx)
            except BudgetExhausted as refusal:
                answer = [refusal.key, refusal.reason]
            await ctx.sleep("nap", 5)
            return answer

        engine = await start()
        budget = await engine.client.budgets.set(owner="local", tokens=5)
        job = await engine.client.jobs.spawn("careful")
        await engine.settle()
        await engine.client.budgets.remove(budget.budget_id)
        await engine.advance(5)
        assert await engine.client.jobs.result(job.job_id) == ["ask", "budget_exhausted"]

    async def test_a_refused_job_is_not_tried_again_until_it_is_retried(self, app, start):
        @app.job(retry=Retry(max_attempts=3))
        async def asker(ctx):
            return [await ask(ctx, "a"), await ask(ctx, "b")]

        client = (await start()).client
        await client.budgets.set(owner="local", tokens=100)
        job = await client.jobs.spawn("asker")
        with pytest.raises(JobFailed, match="token budget for local") as failed:
            await client.jobs.result(job.job_id, timeout=30)
        assert failed.value.job.attempt == 1
        await client.budgets.set(owner="local", tokens=110)
        again = await client.jobs.retry(job.job_id)
        assert await client.jobs.result(again.job_id, timeout=30) == [True, True]
        assert await figures(client) == (20, 0, 0)

    async def test_each_run_of_a_callback_reserves_and_counts(self, app, start):
        attempts = []

        @app.job
        async def shaky(ctx):
            async def send(step):
                for _ in range(2):
                    await ctx.record_usage("call", "m", input_tokens=1, cost=Decimal("0.1"))
                attempts.append(step.attempt)
                if len(attempts) == 1:
                    await asyncio.Event().wait()
                if len(attempts) == 2:
                    raise ConnectionError

            reserve = Reservation("m", cost=0.2 + len(attempts) / 100)
            await ctx.step("ask", send, retry=Retry(max_attempts=2), reserve=reserve)

        engine = await start()
        await engine.client.budgets.set(owner="local", cost=1)
        job = await engine.client.jobs.spawn("shaky")
        await eventually(lambda: attempts)
        await engine.restart()
        await engine.advance(5)
        await engine.client.jobs.result(job.job_id, timeout=30)
        assert attempts == [1, 1, 2] and await figures(engine.client) == (0.3, 0, 0)
        assert len((await engine.client.audit.log(type="job.budget_reserved")).items) == 3

    async def test_a_step_that_is_given_up_leaves_the_line(self, app, start):
        @app.job
        async def impatient(ctx):
            waits = [asyncio.create_task(call) for call in (ask(ctx), ctx.sleep("patience", 5))]
            await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED)
            waits[0].cancel()
            return await ask(ctx, "smaller", reserves=10)

        engine = await start()
        await engine.client.budgets.set(owner="local", tokens=50, on_exhausted="wait")
        job = await engine.client.jobs.spawn("impatient")
        await engine.advance(5)
        assert await engine.client.jobs.result(job.job_id, timeout=30)
        assert await figures(engine.client) == (10, 0, 0)

    async def test_mistakes_are_named(self, app, start):
        @app.job
        async def wrong(ctx, input):
            if input == "waits":
                await ask(ctx, meanwhile=lambda: ctx.sleep("nap", 1))
            await ctx.step("ask", print, reserve=Reservation("m", -1) if input == "minus" else 5)

        client = (await start()).client
        for mistake, saying in {
            "waits": "make the wait 'nap' before or after the step",
            "minus": "reserve.input_tokens",
            "number": "must be a Reservation",
        }.items():
            job = await client.jobs.spawn("wrong", input=mistake)
            with pytest.raises(JobFailed, match=saying):
                await client.jobs.result(job.job_id, timeout=30)


async def test_a_tree_includes_its_sub_agents_and_their_children(app, start):
    @app.job
    async def delegate(ctx, input):
        await ask(ctx)
        if input:
            call = drafts.tool_call("think", {"depth": input - 1})
            await ctx.trees.append("sub-agent", [call], tags={"level": str(input)})

    @app.tool
    async def think(ctx: ToolContext, depth: int) -> None:
        await ctx.sleep("until the budget is set", 1)
        await ask(ctx)
        await ctx.spawn("delegate", key="delegate", input=depth)

    engine = await start()
    alice = engine.client_for("alice")
    ours, other = [
        (await alice.trees.append([drafts.tool_call("think", {"depth": depth})])).tree_id
        for depth in (2, 0)
    ]
    with pytest.raises(TasktrailError, match="no tree"):
        await engine.client_for("bob").budgets.set(tree_id=ours, tokens=0)
    await alice.budgets.set(tree_id=ours, tokens=140)
    await engine.advance(10)
    assert await figures(alice) == (50, 0, 0)
    assert [(await alice.usage(tree_id=one)).calls for one in (ours, other)] == [5, 2]
    by_level = await alice.usage_by("tags.level", tree_id=ours)
    assert [(one.group["tags.level"], one.calls) for one in by_level] == [
        (None, 2),
        ("1", 1),
        ("2", 2),
    ]
    assert (await engine.client_for("bob").usage(tree_id=ours)).calls == 0


async def test_usage_with_a_step_is_recorded_however_the_step_ends(app, start):
    @app.job
    async def asks(ctx, ending):
        async def send(step):
            await ctx.record_usage("call", "m", input_tokens=10, with_step=True)
            if ending == "raises":
                raise ValueError
            if ending == "is cancelled":
                handler.cancel()
                await asyncio.sleep(60)
            return object() if ending == "cannot be stored" else None

        handler = asyncio.create_task(ctx.step("ask", send, reserve=Reservation("m", 100)))
        await asyncio.wait([handler])

    client = (engine := await start()).client
    await client.budgets.set(owner="local", tokens=1000)
    for number, ending in enumerate(["returns", "raises", "cannot be stored", "is cancelled"], 1):
        await client.jobs.spawn("asks", input=ending)
        await engine.settle()
        assert await figures(client) == (10 * number, 0, 0), ending
    recorded = (await client.audit.log(type="usage.recorded")).items
    alone = ["lease.record_usage"] * 3
    assert [one.command for one in recorded] == ["lease.complete_model_step", *alone]


async def test_a_first_budget_holds_for_the_next_step_of_a_running_job(app, start):
    @app.job
    async def twice(ctx):
        first = await ask(
            ctx, "first", meanwhile=lambda: client.budgets.set(owner="local", tokens=1000)
        )
        return [first, await ask(ctx, "second")]

    client = (await start()).client
    assert await client.jobs.result((await client.jobs.spawn("twice")).job_id) == [False, True]


async def test_a_first_budget_holds_for_a_job_that_has_idled_since_its_claim(app, start):
    @app.job
    async def idles(ctx):
        await client.budgets.set(owner="local", tokens=1000)
        await asyncio.to_thread(time.sleep, 0.2)
        return await ask(ctx)

    client = (await start()).client
    assert await client.jobs.result((await client.jobs.spawn("idles")).job_id) is True
