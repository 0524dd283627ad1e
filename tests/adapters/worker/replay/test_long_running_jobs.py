"""Held invocations, continuing as new, and patches."""

import asyncio
from contextlib import AsyncExitStack

import pytest

from tasktrail import App, embedded
from tasktrail.adapters.sdk import in_process
from tasktrail.adapters.sdk.client import Client
from tasktrail.adapters.sdk.offers import offers_of
from tasktrail.adapters.worker.worker import Worker
from tasktrail.domain import limits
from tests.support.database import on_both_databases
from tests.support.expecting import (
    ended,
    eventually,
    everything,
    output_of,
    retried,
    spawned,
    status_of,
)


@pytest.fixture
def invocations(app):
    """Notes the start and the end of each invocation of a job with `count` signals to wait for."""
    noted = []

    @app.job
    async def inbox(ctx, count):
        noted.append("top")
        try:
            return [(await ctx.wait_for_signal(f"m{n}", "mail")).payload for n in range(count)]
        finally:
            noted.append("end")

    return noted


async def _is_suspended(client, job_id):
    return await status_of(client, job_id) == "suspended"


async def _mail(client, job_id, numbers):
    for number in numbers:
        await eventually(lambda: _is_suspended(client, job_id))
        await client.jobs.signal(job_id, "mail", number)


async def test_many_waits_cost_a_bounded_number_of_entries(app, db):
    entries = []

    @app.job
    async def naps(ctx):
        entries.append(1)
        for number in range(150):
            await ctx.sleep(f"nap-{number}", 0.001)
        return number

    async with embedded(app, db) as client:
        assert await output_of(client, "naps") == 149
    assert len(entries) <= limits.HELD_AFTER_CALLS


async def test_the_testing_engine_always_enters_from_the_top(start, invocations):
    client = (await start()).client
    count = limits.HELD_AFTER_CALLS + 3
    job_id = await spawned(client, "inbox", input=count)
    await _mail(client, job_id, range(count))
    assert await client.jobs.result(job_id) == list(range(count))
    assert invocations.count("top") == count + 1


async def test_a_held_invocation_has_no_slot_and_ends_when_it_is_crowded_out(
    app, db, invocations, monkeypatch
):
    monkeypatch.setattr(limits, "HELD_AFTER_CALLS", 0)
    monkeypatch.setattr(limits, "HELD_INVOCATIONS", 2)
    async with embedded(app, db, concurrency=1) as client:
        job_ids = [await spawned(client, "inbox", input=1) for _ in range(3)]
        await eventually(lambda: invocations == ["top", "top", "top", "end"])
        for job_id in job_ids[::-1]:
            await client.jobs.signal(job_id, "mail", "hello")
            assert await client.jobs.result(job_id) == ["hello"]
    assert invocations[4:] == ["end", "end", "top", "end"]


async def test_a_held_invocation_ends_after_its_time(app, db, invocations, monkeypatch):
    monkeypatch.setattr(limits, "HELD_AFTER_CALLS", 0)
    options = {"namespace": "default", "principal": "local", "embeddings": None}
    async with in_process.running(app, db, hold_s=0.01, **options) as server:
        client = Client(in_process.connection_to(server, "local"))
        job_id = await spawned(client, "inbox", input=1)
        await eventually(lambda: invocations == ["top", "end"])
        await client.jobs.signal(job_id, "mail", "hello")
        assert await client.jobs.result(job_id) == ["hello"]


async def test_a_job_that_goes_back_and_forth_between_workers_enters_once_on_each(
    app, db, invocations, monkeypatch
):
    monkeypatch.setattr(limits, "HELD_AFTER_CALLS", 0)
    async with embedded(App(), db) as client, AsyncExitStack() as stack:
        for _ in range(2):
            await stack.enter_async_context(Worker(offers_of(app), client._connection, drain_s=0))
        job_id = await spawned(client, "inbox", input=12)
        await _mail(client, job_id, range(12))
        assert await client.jobs.result(job_id) == list(range(12))
        claims = await everything(client.audit.log, job_id=job_id, type="job.claimed")
    assert len({claim.body["worker_id"] for claim in claims}) == invocations.count("top") == 2


async def test_a_branch_that_gets_a_lock_from_another_job_wakes_its_own(app, db):
    lock = asyncio.Lock()

    @app.job
    async def work(ctx):
        async def notify():
            async with lock:
                await ctx.step("notify", lambda step: None)

        await asyncio.gather(ctx.wait_for_signal("ask", "ok"), notify())

    async with embedded(app, db) as client:
        async with lock:
            job_id = await spawned(client, "work")
            await eventually(lambda: _is_suspended(client, job_id))
        assert await eventually(lambda: everything(client.jobs.steps, job_id))


@on_both_databases
async def test_a_job_that_continues_as_new_starts_afresh_and_keeps_its_ties(app, start):
    keys, children = [], []
    app.job(name="child")(lambda ctx: ctx.wait_for_signal("end", "end"))

    @app.job
    async def monthly(ctx, month: int):
        await ctx.step("charge", lambda step: keys.append(step.idempotency_key))
        child = await ctx.spawn("child", key="child")
        await ctx.step("note", lambda step: children.append(child.job_id))
        loser = asyncio.create_task(ctx.wait_for_signal("early", "other" if month == 2 else "mail"))
        await ctx.sleep("month", 30)
        if month < 3:
            await ctx.continue_as_new(month + 1)
        return [month, (await loser).payload, ctx.dependencies["first"].output]

    app.job(name="first")(lambda ctx: "first")
    app.job(name="waiter")(lambda ctx: ctx.dependencies["it"].output)
    engine = await start()
    first = {"first": await spawned(engine.client, "first")}
    job_id = await spawned(engine.client, "monthly", input=1, dependencies=first)
    waiter = await spawned(engine.client, "waiter", dependencies={"it": job_id})
    await engine.settle()
    await engine.client.jobs.pause(job_id)
    await engine.advance(30)
    await engine.client.jobs.signal(job_id, "mail", "unread")
    await engine.client.jobs.resume(job_id)
    await engine.restart()
    await engine.advance(30)
    jobs = engine.client.jobs
    job = await jobs.get(job_id)
    assert (job.input, job.round, len(set(keys)), len(set(children))) == (3, 2, 3, 3)
    assert [step.key for step in await everything(jobs.steps, job_id)] == ["charge", "note"]
    await engine.advance(30)
    assert await jobs.result(waiter) == [3, "unread", "first"]
    assert (await jobs.cancel(job_id)).cancelled_job_ids == children


async def test_continuing_needs_no_await_and_a_retry_begins_in_the_last_round(app, start):
    charged = []

    @app.job
    async def count(ctx, number: int):
        await ctx.step("charge", lambda step: charged.append(number))
        if number == 2:
            await ctx.step("fail", lambda step: charged.append("tried") or 1 / (len(charged) - 4))
        if number < 3:
            ctx.continue_as_new(number + 1)
        return number

    @app.job
    async def wrong(ctx, number: int):
        if number:
            await ctx.step("inside", lambda step: ctx.continue_as_new(0))
        ctx.continue_as_new("one")

    client = (await start()).client
    job = await ended(client, "count", input=0)
    assert ((await retried(client, job.job_id)).output, charged) == (
        3,
        [0, 1, 2, "tried", "tried", 3],
    )
    assert "input does not match" in (await ended(client, "wrong", input=0)).error.message
    assert "inside step 'inside'" in (await ended(client, "wrong", input=1)).error.message


@pytest.mark.parametrize("beside", [False, True], ids=["alone", "beside another branch"])
async def test_a_patch_is_false_only_for_a_job_that_has_passed_it_on_older_code(app, start, beside):
    def declare(app, has_patch):
        async def main(ctx):
            await ctx.wait_for_signal("before", "before")
            applies = has_patch and await ctx.patched("tax")
            if applies:
                await ctx.step("tax", lambda step: None)
            await ctx.wait_for_signal("after", "after")
            await ctx.sleep("nap", 1)
            return [applies, await ctx.patched("tax"), await ctx.patched("later")]

        @app.job
        async def work(ctx):
            if beside:
                return (await asyncio.gather(main(ctx), ctx.wait_for_signal("other", "other")))[0]
            return await main(ctx)

        return app

    declare(app, False)
    engine = await start()
    passed, waiting = [await spawned(engine.client, "work") for _ in range(2)]
    await engine.client.jobs.signal(passed, "before")
    await engine.settle()
    await engine.restart(declare(App(), True))
    jobs, new = engine.client.jobs, await spawned(engine.client, "work")
    for job_id in (passed, waiting, new):
        await jobs.pause(job_id)
        for name in ("before", "other", "after"):
            await jobs.signal(job_id, name)
        await jobs.resume(job_id)
    await engine.advance(1)
    assert [await jobs.result(job_id, timeout=0) for job_id in (passed, waiting, new)] == [
        [False, False, True],
        [True, True, True],
        [True, True, True],
    ]
