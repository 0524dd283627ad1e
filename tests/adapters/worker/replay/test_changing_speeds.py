"""Work outside a step may be slow on one entry and fast on the next. The past must not change."""

import asyncio
import time

import pytest

from tests.support.expecting import spawned


async def _timeout(ctx, work):
    await asyncio.wait_for(work, 0.3)


async def _sleep(ctx, work):
    await _race(work, asyncio.sleep(0.3))


async def _step(ctx, work):
    await _race(work, ctx.step("rival", lambda step: time.sleep(0.3)))


async def _race(work, rival):
    task = asyncio.create_task(work)
    await rival
    if task.cancel():
        raise TimeoutError


@pytest.mark.parametrize("limited", [_timeout, _sleep, _step])
@pytest.mark.parametrize("is_cached", [False, True])
async def test_a_request_that_has_lost_a_race_does_not_go_on_while_another_branch_is_slow(
    app, through_a_restart, limited, is_cached
):
    paid, entries = [], []

    @app.job
    async def work(ctx):
        is_first = not entries
        entries.append(1)

        async def other():
            await asyncio.to_thread(time.sleep, 0 if is_first else 0.2)
            await ctx.now("early")

        async def primary():
            if is_first:
                await asyncio.get_running_loop().create_future()
            if not is_cached:
                await asyncio.to_thread(time.sleep, 0.01)
            await ctx.step("primary", lambda step: paid.append("primary"))

        async def pay():
            try:
                await limited(ctx, primary())
            except TimeoutError:
                await ctx.step("backup", lambda step: paid.append("backup"))

        await asyncio.gather(other(), pay())
        await ctx.sleep("nap", 1)

    assert (await through_a_restart("work")).status == "succeeded"
    assert paid == ["backup"] and len(entries) == 2


async def test_the_loser_of_a_race_does_not_go_on_while_the_winner_is_slow(app, through_a_restart):
    paid, entries = [], []

    @app.job
    async def work(ctx):
        is_first = not entries
        entries.append(1)

        async def primary():
            if is_first:
                await asyncio.get_running_loop().create_future()
            await ctx.step("primary", lambda step: paid.append("primary"))

        async def backup():
            await asyncio.to_thread(time.sleep, 0 if is_first else 0.2)
            await ctx.step("backup", lambda step: paid.append("backup"))

        with pytest.raises(TimeoutError):
            await _race(primary(), backup())
        await ctx.sleep("nap", 1)

    assert (await through_a_restart("work")).status == "succeeded"
    assert paid == ["backup"] and len(entries) == 2


@pytest.mark.parametrize("limited", [_timeout, _sleep])
async def test_a_call_that_only_a_re_entry_has_reached_leaves_no_note_to_wait_for(
    app, start, limited
):
    entries = []

    @app.job
    async def work(ctx):
        entries.append(1)

        async def primary():
            if len(entries) != 2:
                await asyncio.get_running_loop().create_future()
            await ctx.step("primary", lambda step: None)

        with pytest.raises(TimeoutError):
            await limited(ctx, primary())
        for number in range(2):
            await ctx.sleep(f"nap-{number}", 60)

    engine = await start()
    job_id = await spawned(engine.client, "work")
    for _ in range(2):
        await engine.settle()
        await engine.restart()
        await engine.advance(60)

    assert (await engine.client.jobs.get(job_id)).status == "succeeded" and len(entries) == 3
    events = (await engine.client.audit.log(job_id=job_id)).items
    assert [one.type for one in events if one.body.get("key") == "primary"] == []
