"""Retrying a job whose calls were open together."""

import asyncio

from tasktrail import Retry
from tests.support.expecting import ended, retried


async def test_a_retry_runs_a_failed_step_again_though_its_siblings_ended_later(app, start):
    ran, failed = [], asyncio.Event()

    async def act(step):
        if step.input != "bad":
            await failed.wait()
        ran.append(step.input)
        if ran == ["bad"]:
            raise OSError("not now")

    @app.job
    async def work(ctx):
        async def bad():
            try:
                await ctx.step("bad", act, "bad")
            finally:
                failed.set()

        async def good():
            await ctx.step("first", act, "first")
            await ctx.step("second", act, "second")

        for result in await asyncio.gather(bad(), good(), return_exceptions=True):
            if result:
                raise result

    client = (await start()).client
    job = await ended(client, "work")
    assert (job.status, (await retried(client, job.job_id)).status) == ("failed", "succeeded")
    assert ran == ["bad", "first", "second", "bad"]


async def test_a_retry_has_the_same_winner_and_the_same_fallback(app, start):
    ran, tries, child_won = [], [], asyncio.Event()
    app.job(name="child")(lambda ctx: "child")

    async def after_the_child(step):
        await child_won.wait()
        return "step"

    @app.job
    async def work(ctx):
        child = await ctx.spawn("child", key="child")
        join = asyncio.create_task(ctx.wait_for_dependencies("join", {"it": child.job_id}))
        step = asyncio.create_task(ctx.step("rival", after_the_child))
        done, _ = await asyncio.wait([join, step], return_when=asyncio.FIRST_COMPLETED)
        winner = "child" if join in done else "step"
        child_won.set()
        await step
        try:
            await asyncio.wait_for(ctx.step("primary", lambda step: asyncio.Event().wait()), 0.02)
        except TimeoutError:
            await ctx.step("backup", lambda step: ran.append(winner), winner)
        await ctx.step("last", lambda step: tries.append(1) or 1 / (len(tries) - 1))
        return winner

    client = (await start()).client
    job = await ended(client, "work")
    assert (job.error.code, (await retried(client, job.job_id)).output) == ("step_failed", "child")
    assert ran == ["child"]


async def test_a_retry_from_one_of_several_steps_runs_it_and_those_that_ended_later(app, start):
    ran, turn = [], {key: asyncio.Event() for key in "abcd"}
    turn["a"].set()

    async def in_turn(step):
        await turn[step.input].wait()
        ran.append(step.input)

    @app.job
    async def work(ctx):
        async def one(key, following):
            await ctx.step(key, in_turn, key)
            turn[following].set()

        await asyncio.gather(*map(one, "cba", "dcb"))
        assert len(ran) > 3

    client = (await start()).client
    job = await ended(client, "work")
    assert (await retried(client, job.job_id, from_step="b")).status == "succeeded"
    assert (ran[:3], sorted(ran[3:])) == (["a", "b", "c"], ["b", "c"])


async def test_a_step_given_up_before_a_clean_up_needs_a_retry_from_it(app, start):
    began, failures = asyncio.Event(), [ValueError("passing trouble")]

    async def slow(step):
        began.set()
        return await asyncio.Event().wait() if failures else "done"

    async def shaky():
        await began.wait()
        if failures:
            raise failures[0]

    @app.job(retry=Retry(2, 0))
    async def work(ctx):
        try:
            async with asyncio.TaskGroup() as group:
                task = group.create_task(ctx.step("slow", slow))
                group.create_task(shaky())
        finally:
            await ctx.step("clean up", lambda step: failures.clear())
        return task.result()

    client = (await start()).client
    failed = await ended(client, "work")
    assert "retry the job with from_step='slow'" in failed.error.message
    assert (await retried(client, failed.job_id, from_step="slow")).output == "done"
