"""Work outside a step may be slow on one entry and fast on the next. The past must not change."""

import asyncio
import threading
import time
from functools import partial

import pytest

from tasktrail import App, testing
from tasktrail.domain import limits
from tests.support.expecting import ended, spawned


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


@pytest.mark.parametrize(
    ("limited", "is_cached"), [(_timeout, True), (_timeout, False), (_sleep, False), (_step, False)]
)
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
            await asyncio.to_thread(time.sleep, 0.01)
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


@pytest.mark.parametrize("winner", ["send", "spawn"])
async def test_a_retry_does_not_start_the_loser_of_a_race(app, start, winner):
    paid = []

    @app.job
    async def work(ctx):
        is_first = not paid

        async def primary():
            if is_first:
                await asyncio.get_running_loop().create_future()
            await ctx.step("primary", lambda step: paid.append("primary"))

        send, spawn = (
            partial(ctx.send_once, "w", lambda step: None),
            partial(ctx.spawn, "h", key="w"),
        )
        with pytest.raises(TimeoutError):
            await _race(primary(), send() if winner == "send" else spawn())
        await ctx.step("backup", lambda step: paid.append("backup"))
        assert not is_first

    jobs = (client := (await start()).client).jobs
    retry = await jobs.retry((await ended(client, "work")).job_id)
    await jobs.result(retry.job_id, timeout=90)
    assert paid == ["backup"]


async def test_an_interrupted_step_does_not_wait_for_a_slow_branch(app, start):
    saved, charging = asyncio.Event(), asyncio.Event()

    @app.job
    async def work(ctx):
        is_first, has_charged = not charging.is_set(), threading.Event()

        async def report():
            if not is_first:
                assert await asyncio.to_thread(has_charged.wait, 30)
            await ctx.step("save", lambda step: None)
            saved.set()

        async def charge(step):
            charging.set()
            await asyncio.sleep(3600 if is_first else 0)
            has_charged.set()

        await asyncio.gather(report(), ctx.step("card", charge))

    engine = await start()
    job_id = await spawned(engine.client, "work")
    await asyncio.gather(saved.wait(), charging.wait())
    await engine.restart()
    await engine.client.jobs.result(job_id, timeout=90)


@pytest.mark.parametrize(("pause_s", "patience_s"), [(0.02, 3600), (3600, 0.2)])
async def test_an_added_step_runs_beside_a_background_loop(monkeypatch, pause_s, patience_s):
    monkeypatch.setattr(limits, "REPLAY_PATIENCE_S", patience_s)
    shipping = asyncio.Event()

    def version(is_new):
        app = App(sandbox=False)

        async def ship(step):
            shipping.set()
            await asyncio.sleep(0 if is_new else 3600)

        @app.job
        async def work(ctx):
            async def loop():
                while ctx:
                    await asyncio.sleep(pause_s)

            background = asyncio.create_task(loop())
            await asyncio.to_thread(time.sleep, 0.01)
            added = is_new and await ctx.step("added", lambda step: "ran")
            await ctx.step("price", lambda step: None)
            await ctx.step("ship", ship)
            background.cancel()
            return added

        return app

    async with testing.engine(version(False)) as engine:
        job_id = await spawned(engine.client, "work")
        await shipping.wait()
        await engine.restart(version(True))
        assert await engine.client.jobs.result(job_id, timeout=90) == "ran"


async def test_a_held_send_that_nothing_awaits_is_finished_before_the_job():
    mailed = []

    def version(is_new):
        app = App(sandbox=False)

        @app.job
        async def work(ctx):
            async def mail():
                await asyncio.to_thread(time.sleep, 0.01)
                has_read.set()
                await ctx.send_once("mail", lambda step: mailed.append(1))

            if not is_new:
                await ctx.sleep("nap", 60)
                return
            has_read = threading.Event()
            mailing = asyncio.create_task(mail())
            await asyncio.to_thread(has_read.wait, 60)
            assert not mailing.done()

        return app

    async with testing.engine(version(False)) as engine:
        job_id = await spawned(engine.client, "work")
        await engine.settle()
        await engine.restart(version(True))
        await engine.advance(60)
        await engine.client.jobs.result(job_id, timeout=90)
    assert mailed == [1]
