import asyncio
import threading

import pytest

from tasktrail import JobFailed
from tasktrail.domain import limits
from tests.support.expecting import everything, history, output_of, spawned, status_of


@pytest.fixture
def app(app):
    @app.job
    async def idle(ctx):
        await ctx.wait_for_signal("never", "never")

    @app.job
    async def relay(ctx, depth):
        """Ends at once, leaving a line of descendants of which only the last is live."""
        await ctx.spawn("relay" if depth else "idle", key="next", input=depth - 1)

    return app


async def test_cancel_reaches_any_depth_under_ended_parents_in_one_commit(app, start):
    @app.job
    async def root(ctx):
        await ctx.spawn("relay", key="a", input=30)
        await ctx.spawn("idle", key="b")

    engine = await start()
    root_id = await spawned(engine.client, "root")
    bystander = await spawned(engine.client, "relay", input=0)
    await engine.settle()
    await engine.restart()
    client = engine.client
    before = await client.audit.head()

    result = await client.jobs.cancel(root_id)
    assert (result.status, result.cancelled_count) == ("succeeded", 2)
    assert (await client.audit.head()).commit == before.commit + 1
    idlers = await everything(client.jobs.list, handler="idle")
    assert {job.job_id for job in idlers if job.status == "cancelled"} == set(
        result.cancelled_job_ids
    )
    assert [job.root_id for job in idlers if job.status == "suspended"] == [bystander]
    assert (await client.jobs.cancel(root_id)).cancelled_count == 0


async def test_cancel_never_follows_a_dependency_and_dependants_see_it(app, start):
    app.job(name="watcher")(lambda ctx: ctx.dependencies["it"].error.code)
    engine = await start()
    client = engine.client
    shared = await spawned(client, "idle")
    doomed = await spawned(client, "idle", dependencies={"shared": shared})
    watcher = await spawned(
        client, "watcher", dependencies={"it": doomed}, failure_policy="all_settled"
    )
    assert (await client.jobs.cancel(doomed)).cancelled_job_ids == [doomed]
    assert await client.jobs.result(watcher) == "cancelled"
    await engine.settle()
    assert await status_of(client, shared) == "suspended"
    with pytest.raises(JobFailed, match="was cancelled by local"):
        await client.jobs.result(doomed)


async def test_a_running_handler_is_interrupted_and_its_slot_is_free_at_once(app, start):
    inside, release, interrupted = threading.Event(), threading.Event(), asyncio.Event()

    @app.job
    async def stuck(ctx):
        try:
            await ctx.step("block", lambda step: (inside.set(), release.wait(90)))
        finally:
            interrupted.set()

    app.job(name="next")(lambda ctx: "ran")
    engine = await start(concurrency=1)
    job_id = await spawned(engine.client, "stuck")
    await asyncio.to_thread(inside.wait)
    await engine.client.jobs.cancel(job_id)
    await interrupted.wait()
    assert await output_of(engine.client, "next") == "ran"
    release.set()
    await engine.settle()
    assert await history(engine.client, job_id) == ["spawned", "claimed", "cancelled"]


async def test_of_a_racing_cancel_and_completion_one_wins_and_the_reply_says_which(app, start):
    @app.job
    async def quick(ctx):
        return "done"

    client = (await start()).client

    async def race(delay):
        job_id = await spawned(client, "quick")
        await asyncio.sleep(delay)
        told = (await client.jobs.cancel(job_id)).status
        return job_id, told

    for job_id, told in await asyncio.gather(*(race(n / 1000) for n in range(40))):
        ends = [one for one in await history(client, job_id) if one in ("succeeded", "cancelled")]
        assert ends == [told] == [await status_of(client, job_id)]


async def test_a_job_cancels_what_its_owner_may_and_a_replay_gets_the_first_result(app, start):
    results = []

    @app.job
    async def canceller(ctx, target):
        results.append((await ctx.cancel(target or ctx.job_id)).cancelled_count)
        await ctx.sleep("replay", 1)

    engine = await start()
    target = await spawned(engine.client, "idle")
    await spawned(engine.client, "canceller", input=target)
    own = await spawned(engine.client, "canceller")
    await engine.settle()
    await engine.restart()
    await engine.advance(1)
    assert results == [1, 1]
    assert [await status_of(engine.client, job) for job in (target, own)] == ["cancelled"] * 2


async def test_a_large_cancel_lists_only_the_first_ids(app, start):
    @app.job
    async def wide(ctx):
        batch = await ctx.spawn_children("all", [{"worker_kind": "nobody"}] * 1500)
        await ctx.wait_for_batch(batch.batch_id)

    engine = await start()
    job_id = await spawned(engine.client, "wide")
    await engine.settle()
    result = await engine.client.jobs.cancel(job_id)
    assert (result.cancelled_count, len(result.cancelled_job_ids)) == (
        1501,
        limits.LISTED_CANCELLATIONS,
    )
    assert (await engine.client.jobs.list(status="queued")).items == []
