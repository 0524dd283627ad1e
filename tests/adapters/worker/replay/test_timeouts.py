"""A step's `timeout_s`, and asyncio's own timeouts around the calls of a context."""

import asyncio
import time

import anyio
import pytest

from tasktrail import App, Retry, StepFailed
from tests.support.database import on_both_databases
from tests.support.expecting import ended, everything, spawned, status_of


async def _wait_for(call, seconds):
    return await asyncio.wait_for(call, seconds)


async def _timeout(call, seconds):
    async with asyncio.timeout(seconds):
        return await call


async def _fail_after(call, seconds):
    with anyio.fail_after(seconds):
        return await call


async def _wait(call, seconds):
    done, [*pending] = await asyncio.wait([asyncio.create_task(call)], timeout=seconds)
    if pending:
        pending[0].cancel()
        raise TimeoutError
    return done.pop().result()


async def _call_later(call, seconds):
    task = asyncio.create_task(call)
    timer = asyncio.get_running_loop().call_later(seconds, task.cancel)
    await asyncio.wait([task])
    timer.cancel()
    if task.cancelled():
        raise TimeoutError
    return task.result()


each_way = pytest.mark.parametrize(
    "limited", [_wait_for, _timeout, _fail_after, _wait, _call_later]
)


def _pays(app, limited, seconds):
    paid, began = [], []

    async def slow(step):
        began.append(1)
        await asyncio.sleep(3600 if len(began) == 1 else 0)
        paid.append("primary")

    @app.job
    async def work(ctx):
        try:
            await limited(ctx.step("primary", slow), seconds(began))
        except TimeoutError:
            await ctx.step("backup", lambda step: paid.append("backup"))
        await ctx.sleep("nap", 1)

    return paid, began


@each_way
async def test_only_the_backup_pays_and_a_re_entry_does_not_wait_again(
    app, through_a_restart, limited
):
    paid, began = _pays(app, limited, lambda began: 3600 if began else 0.1)
    assert (await through_a_restart("work")).status == "succeeded"
    assert paid == ["backup"] and len(began) <= 1


@on_both_databases
async def test_an_abandonment_is_recorded_before_the_fallback_takes_effect(app, start):
    @app.job
    async def work(ctx):
        async def backup(step):
            return [[one.key, one.status] for one in await everything(jobs.steps, ctx.job_id)]

        with pytest.raises(TimeoutError):
            await asyncio.wait_for(ctx.step("primary", lambda step: asyncio.Event().wait()), 0.02)
        return await ctx.step("backup", backup)

    client = (await start()).client
    jobs = client.jobs
    assert (await ended(client, "work")).output == [["primary", "abandoned"]]


@each_way
async def test_a_step_that_came_in_time_does_so_again_however_slow_the_replay(
    app, through_a_restart, limited
):
    entries = []

    @app.job
    async def work(ctx):
        async def stalled():
            if len(entries) > 1:
                time.sleep(0.03)
            return await ctx.step("quick", lambda step: "in time")

        entries.append(1)
        result = await limited(stalled(), 60 if len(entries) == 1 else 0.02)
        await ctx.sleep("nap", 1)
        return result

    assert (await through_a_restart("work")).output == "in time"


@each_way
@pytest.mark.parametrize("is_answered", [False, True])
async def test_a_long_timeout_around_a_wait_is_durable(app, start, limited, is_answered):
    @app.job
    async def work(ctx):
        try:
            answer = (await limited(ctx.wait_for_signal("ask", "ok"), 86400)).payload
        except TimeoutError:
            answer = "nobody"
        await ctx.sleep("nap", 1)
        return answer

    engine = await start()
    job_id = await spawned(engine.client, "work")
    await engine.advance(86000)
    await engine.restart()
    assert await status_of(engine.client, job_id) == "suspended"
    if is_answered:
        await engine.client.jobs.signal(job_id, "ok", "yes")
        await engine.settle()
        assert [wait.key for wait in (await engine.client.jobs.get(job_id)).waits] == ["nap"]
    await engine.advance(401)
    assert await engine.client.jobs.result(job_id, timeout=0) == (
        "yes" if is_answered else "nobody"
    )


@pytest.mark.parametrize("seconds", [0, 0.05])
@pytest.mark.parametrize("limited", [_wait_for, _timeout])
async def test_a_short_timeout_around_a_wait_fires_on_the_worker(app, start, limited, seconds):
    @app.job
    async def work(ctx):
        with pytest.raises(TimeoutError):
            await limited(ctx.sleep("long", 3600), seconds)
        return "fired"

    assert (await ended((await start()).client, "work")).output == "fired"


async def test_of_two_nested_timeouts_the_same_one_fires_on_every_entry(app, through_a_restart):
    fired = []

    @app.job
    async def work(ctx):
        try:
            async with asyncio.timeout(3600 if fired else 0.05):
                try:
                    await asyncio.wait_for(ctx.step("slow", lambda step: asyncio.Event().wait()), 1)
                except TimeoutError:
                    fired.append("inner")
        except TimeoutError:
            fired.append("outer")
        await ctx.sleep("nap", 1)

    await through_a_restart("work")
    assert fired == ["outer", "outer"]


async def test_a_join_that_has_timed_out_can_be_awaited_again(app, through_a_restart):
    app.job(name="child")(lambda ctx: ctx.sleep("nap", 100))

    @app.job
    async def work(ctx):
        batch = await ctx.spawn_children("all", [{"handler": "child"}])
        for tries in range(1, 10):
            try:
                await asyncio.wait_for(ctx.wait_for_batch(batch.batch_id), 30)
            except TimeoutError:
                continue
            return tries
        return None

    assert (await through_a_restart("work")).output == 4


async def test_an_uncaught_timeout_is_tried_again_by_the_jobs_next_attempt(app, through_a_restart):
    began = []

    async def slow_at_first(step):
        began.append(1)
        await asyncio.sleep(3600 if len(began) == 1 else 0)

    @app.job(retry=Retry(2))
    async def work(ctx):
        await asyncio.wait_for(ctx.step("slow", slow_at_first), 60 if began else 0.2)

    job = await through_a_restart("work")
    assert (job.status, job.attempt) == ("succeeded", 2)


async def test_code_that_waits_for_an_abandoned_step_fails_and_says_why(app, start):
    _pays(app, _wait_for, lambda began: 0.05)
    deployed = App()
    deployed.job(name="work")(lambda ctx: ctx.step("primary", lambda step: "again"))
    engine = await start()
    job_id = await spawned(engine.client, "work")
    await engine.settle()
    await engine.restart(deployed)
    await engine.advance(1)
    error = (await engine.client.jobs.get(job_id)).error
    assert error.code == "conflict" and "step 'primary', which it has cancelled" in error.message


@on_both_databases
async def test_timeout_s_fails_an_attempt_and_replays_at_once(app, start):
    attempts, caught, began = [], [], asyncio.Event()

    async def slow(step):
        attempts.append(step.attempt)
        began.set()
        await asyncio.Event().wait()

    @app.job
    async def work(ctx):
        try:
            await ctx.step("slow", slow, timeout_s=3600, retry=Retry(2, 0))
        except StepFailed as failed:
            caught.append((failed.attempts, failed.error.code, type(failed.__cause__)))
        await ctx.sleep("nap", 1)

    engine = await start()
    job_id = await spawned(engine.client, "work")
    for _ in range(2):
        await began.wait()
        began.clear()
        await engine.advance(3600, settle=False)
    await engine.settle()
    await engine.restart()
    await engine.advance(1)
    assert await status_of(engine.client, job_id) == "succeeded"
    assert (attempts, caught) == ([1, 2], [(2, "timeout", TimeoutError)] * 2)


async def test_timeout_s_ends_a_plain_callbacks_attempt_and_a_wait_inside_a_step(app, start):
    @app.job
    async def blocks(ctx):
        await ctx.step("slow", lambda step: time.sleep(1), timeout_s=0.02)

    @app.job
    async def asks(ctx):
        async def ask(step):
            return [step.attempt, (await ctx.wait_for_signal("ask", "ok")).payload]

        return await ctx.step("ask", ask, timeout_s=100, retry=Retry(2))

    engine = await start()
    assert "timeout_s of 0.02" in (await ended(engine.client, "blocks")).error.message
    job_id = await spawned(engine.client, "asks")
    await engine.advance(150)
    await engine.client.jobs.signal(job_id, "ok", "yes")
    assert await engine.client.jobs.result(job_id, timeout=90) == [2, "yes"]


async def test_a_cancellation_is_recorded_before_the_step_has_cleaned_up(app, start):
    began, cleaned = asyncio.Event(), asyncio.Event()

    async def slow(step):
        began.set()
        try:
            await asyncio.Event().wait()
        finally:
            await cleaned.wait()

    @app.job
    async def work(ctx):
        async def backup(step):
            statuses = [one.status for one in await everything(client.jobs.steps, ctx.job_id)]
            cleaned.set()
            return statuses

        primary = asyncio.create_task(ctx.step("primary", slow))
        await began.wait()
        primary.cancel()
        return await ctx.step("backup", backup)

    client = (await start()).client
    assert (await ended(client, "work")).output == ["abandoned"]


@each_way
@pytest.mark.parametrize("has_a_step_first", [False, True])
async def test_a_timeout_that_fires_between_calls_fires_there_again(
    app, through_a_restart, limited, has_a_step_first
):
    acted, late = [], []

    @app.job
    async def work(ctx):
        async def body():
            if has_a_step_first:
                await ctx.step("first", lambda step: None)
            # Stands for a request outside a step, which is slow the first time only.
            await asyncio.to_thread(time.sleep, 0 if late else 1)
            await ctx.step("primary", lambda step: acted.append("primary"))

        try:
            await limited(body(), 3600 if late else 0.2)
        except TimeoutError:
            late.append(1)
            await ctx.step("backup", lambda step: acted.append("backup"))
        await ctx.sleep("nap", 1)

    assert (await through_a_restart("work")).status == "succeeded"
    assert acted == ["backup"]


def _approval(change=None):
    """The first timeout fires, though its step ends later. The second runs for a day."""
    app, seconds = App(), 3600 if change else 0.05

    async def ask(ctx):
        if change == "step":
            await ctx.step("added", lambda step: None)
        return await ctx.wait_for_signal("ask", "ok")

    async def renamed(ctx):
        async with asyncio.timeout(86400):
            return await ask(ctx)

    @app.job
    async def work(ctx):
        may_end = asyncio.Event()
        if change == "patched" and await ctx.patched("added"):
            await ctx.step("added", lambda step: None)
        if change == "step":
            await asyncio.wait_for(ctx.step("before", lambda step: None), 60)
        slow = asyncio.create_task(ctx.step("slow", lambda step: may_end.wait()))
        in_time, _ = await asyncio.wait([slow], timeout=seconds)
        may_end.set()
        await slow
        try:
            await (renamed(ctx) if change == "renamed" else asyncio.wait_for(ask(ctx), 86400))
        except TimeoutError:
            return [bool(in_time), "expired"]
        return [bool(in_time), "answered"]

    return app


@pytest.mark.parametrize("change", ["patched", "step", "renamed"])
async def test_timeouts_outlive_a_deploy(start, change):
    engine = await start()
    await engine.restart(_approval())
    job_id = await spawned(engine.client, "work")
    await engine.advance(86000)
    await engine.restart(_approval(change))
    await engine.advance(401)
    assert (await engine.client.jobs.get(job_id)).output == [False, "expired"]


async def test_a_step_that_new_code_skips_does_not_hold_up_a_later_timeout(start):
    def deployed(*steps, seconds):
        app = App()

        @app.job
        async def work(ctx):
            for key in steps:
                await ctx.step(key, lambda step: None)
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(request_that_hangs(), seconds)
            await ctx.sleep("nap", 1)

        return app

    async def request_that_hangs():
        await asyncio.get_running_loop().create_future()

    engine = await start()
    await engine.restart(deployed("removed", "kept", seconds=0.02))
    job_id = await spawned(engine.client, "work")
    await engine.settle()
    await engine.restart(deployed("kept", seconds=3600))
    await engine.advance(1)
    assert await status_of(engine.client, job_id) == "succeeded"
