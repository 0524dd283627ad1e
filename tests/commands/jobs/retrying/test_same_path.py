"""A retry takes the path that the failed job took, so that it does not also take the other one."""

import pytest

from tasktrail import DependencyFailed, NonRetryable, StepFailed
from tests.support.expecting import ended, everything, retried, spawned


async def joined(ctx, key, names):
    child = await ctx.spawn("steps", key=key, input=names)
    return await ctx.wait_for_dependencies(key, {"it": child.job_id})


@pytest.mark.parametrize("primary", ["step", "child"])
@pytest.mark.parametrize("fallback", ["send", "child", "tool"])
async def test_a_fallback_stands_in_a_retry_and_in_its_retry(app, start, world, primary, fallback):
    @app.tool
    async def transfer(ctx):
        return await ctx.step("pay", world.effect("bank"))

    @app.job
    async def pay(ctx):
        try:
            if primary == "step":
                await ctx.step("card", world.effect("card"))
            else:
                await joined(ctx, "card", ["card"])
        except (StepFailed, DependencyFailed):
            if fallback == "send":
                await ctx.send_once("bank", world.effect("bank"))
            elif fallback == "child":
                await joined(ctx, "bank", ["bank"])
            else:
                await ctx.call_tool("bank", "transfer")
        world.require("end")

    client, world.broken = (await start()).client, {"card", "end"}
    first = await ended(client, "pay")
    world.broken = {"end"}
    second = await retried(client, first.job_id)
    world.broken = set()
    assert ((await retried(client, second.job_id)).status, world.done) == ("succeeded", ["bank"])


async def test_a_time_and_an_approval_that_a_send_acted_on_are_kept(app, start, world):
    @app.job
    async def refund(ctx):
        day = (await ctx.now("day")).isoformat()
        answer = await ctx.wait_for_signal("approve", "answer")
        await ctx.send_once(f"refund {day}", world.effect("refund"))
        world.require("end")
        return answer.payload

    engine = await start()
    client, world.broken = engine.client, {"end"}
    job_id = await spawned(client, "refund")
    await client.jobs.signal(job_id, "answer", "yes")
    await engine.advance(86_400)
    world.broken = set()
    assert ((await retried(client, job_id)).output, world.done) == ("yes", ["refund"])


async def test_a_child_that_its_parent_cancelled_stays_cancelled(app, start, world):
    @app.job
    async def race(ctx):
        loser = await ctx.spawn("nobody", key="loser")
        await joined(ctx, "winner", ["won"])
        await ctx.cancel(loser.job_id)
        world.require("end")

    client, world.broken = (await start()).client, {"end"}
    failed = await ended(client, "race")
    world.broken = set()
    assert (await retried(client, failed.job_id)).status == "succeeded"
    losers = await everything(client.jobs.list, handler="nobody")
    assert [job.status for job in losers] == ["cancelled"]


async def test_work_that_an_earlier_try_asked_for_is_found_after_other_work(app, start, world):
    wanted = ["a"]

    @app.job
    async def parent(ctx):
        await joined(ctx, "child", wanted)
        world.require("end")

    client, world.broken = (await start()).client, {"end"}
    job = await ended(client, "parent")
    for name in "ba":
        wanted[0] = name
        job = await retried(client, job.job_id)
    assert "end is down" in job.error.message and world.done == ["a", "b"]


async def test_a_batch_that_has_shifted_runs_only_its_new_children(app, start, world):
    names = ["a", "b", "b", "c"]

    @app.job
    async def parent(ctx):
        children = [{"handler": "steps", "input": [name]} for name in names]
        batch = await ctx.spawn_children("batch", children, max_concurrency=1)
        results = await ctx.wait_for_batch(batch.batch_id)
        world.require("end")
        return [result.output[0] for result in results]

    client, world.broken = (await start()).client, {"end"}
    failed = await ended(client, "parent")
    world.broken, names = set(), ["new", "c", "b", "b", "b"]
    assert (await retried(client, failed.job_id)).output == names
    assert world.done == ["a", "b", "b", "c", "new", "b"]


async def test_a_child_that_acted_on_a_failed_dependency_keeps_that_dependency(app, start, world):
    @app.job
    async def report(ctx):
        statuses = {alias: result.status for alias, result in ctx.dependencies.items()}
        await ctx.step("tell", world.effect("tell"), input=statuses)
        world.require("report")
        return statuses

    @app.job
    async def parent(ctx):
        first = await ctx.spawn("steps", key="first", input=["a"])
        needs = {"dependencies": {"it": first.job_id}, "failure_policy": "all_settled"}
        last = await ctx.spawn("report", key="last", **needs)
        both = {"first": first.job_id, "last": last.job_id}
        results = await ctx.wait_for_dependencies("done", both, failure_policy="all_settled")
        if results["last"].error:
            raise NonRetryable("no report")
        return results["last"].output

    client, world.broken = (await start()).client, {"a", "report"}
    failed = await ended(client, "parent")
    world.broken = set()
    assert (await retried(client, failed.job_id)).output == {"it": "failed"}
    assert sorted(world.done) == ["a", "tell"]
