"""`asyncio.sleep` beside the calls of a context."""

import asyncio

import pytest

from tests.support.expecting import history, retried


async def _raced(ctx, task, seconds):
    pause = asyncio.create_task(asyncio.sleep(seconds))
    await asyncio.wait([task, pause], return_when=asyncio.FIRST_COMPLETED)
    return task.done()


async def _looked_at(ctx, task, seconds):
    await asyncio.sleep(seconds)
    return task.done()


async def _polled(ctx, task, seconds):
    for _ in range(20):
        if task.done():
            return True
        await asyncio.sleep(seconds / 20)
    return False


@pytest.mark.parametrize("is_in_time", [_raced, _looked_at, _polled])
async def test_a_sleep_that_has_outrun_a_step_does_so_on_every_entry(
    app, through_a_restart, is_in_time
):
    seen = []

    @app.job
    async def work(ctx):
        may_end = asyncio.Event()
        task = asyncio.create_task(ctx.step("slow", lambda step: may_end.wait()))
        seen.append(await is_in_time(ctx, task, 3600 if seen else 0.05))
        may_end.set()
        await task
        await ctx.sleep("nap", 1)

    assert (await through_a_restart("work")).status == "succeeded"
    assert seen == [False, False]


async def test_a_sleep_that_nothing_awaits_ends_a_loop_at_the_same_turn(app, through_a_restart):
    turns = []

    @app.job
    async def work(ctx):
        timer, number = asyncio.create_task(asyncio.sleep(3600 if turns else 0.05)), 0
        while not timer.done():
            await ctx.step(f"poll-{(number := number + 1)}", lambda step: asyncio.sleep(0.005))
        turns.append(number)
        await ctx.sleep("nap", 1)

    await through_a_restart("work")
    assert len(turns) == 2 and turns[0] == turns[1]


async def test_polling_counts_the_same_on_every_entry_and_does_not_fill_the_log(app, start):
    counts = []

    @app.job
    async def work(ctx):
        async def tick():
            while True:
                await asyncio.sleep(0.001)

        may_end, polls, ticker = asyncio.Event(), 0, asyncio.create_task(tick())
        task = asyncio.create_task(ctx.step("slow", lambda step: may_end.wait()))
        while not task.done():
            await asyncio.sleep(0.001)
            if (polls := polls + 1) == 100:
                may_end.set()
        counts.append(polls)
        await ctx.sleep("nap", 1)
        ticker.cancel()

    engine = await start()
    job_id = (await engine.client.jobs.spawn("work")).job_id
    await engine.advance(1)
    assert len(counts) == 2 and counts[0] == counts[1] >= 100
    assert len(await history(engine.client, job_id)) < 25


async def test_a_retry_keeps_a_sleep_that_the_handler_has_acted_on(app, start):
    acted = []

    @app.job
    async def work(ctx):
        may_end = asyncio.Event()
        task = asyncio.create_task(ctx.step("slow", lambda step: may_end.wait()))
        is_in_time = await _polled(ctx, task, 3600 if acted else 0.05)
        may_end.set()
        await task
        await ctx.step(f"told {is_in_time}", lambda step: acted.append(is_in_time))
        if not failed:
            raise ValueError("once")

    client, failed = (await start()).client, []
    failed.append(await client.jobs.wait((await client.jobs.spawn("work")).job_id))
    assert (await retried(client, failed[0].job_id)).status == "succeeded"
    assert acted == [False]
