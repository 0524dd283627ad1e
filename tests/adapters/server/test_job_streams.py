"""Any job streams text to those who may read it."""

import asyncio

from tasktrail import Context, Retry
from tests.support.expecting import refused, spawned


async def test_text_comes_by_part_and_a_new_attempt_replaces_it(app, start):
    async def write(step):
        await Context.current().stream(f"try {step.attempt}")
        assert step.attempt == 2

    @app.job
    async def report(ctx):
        await ctx.step("draft", write, retry=Retry(2, initial_backoff_ms=0))
        await ctx.stream("x" * 40_000, part="long")
        await ctx.stream("", part="long", attempt=2)

    engine = await start()
    job_id = await spawned(engine.client, "report")
    await engine.settle()
    found = await engine.client.jobs.stream(job_id)
    assert found.status == "succeeded"
    shown = [(one.part, one.text[:5]) for one in found.items]
    assert shown == [("draft", "try 1"), ("draft", "try 2"), *[("long", "xxxxx")] * 2, ("long", "")]
    attempts = [one.attempt for one in found.items]
    assert attempts[0] != attempts[1] and attempts[2] == attempts[3] != attempts[4]
    with refused("not_found"):
        await engine.client_for("bob").jobs.stream(job_id)


async def test_a_reader_is_told_once_of_a_suspension_and_then_of_the_end(app, start):
    @app.job
    async def report(ctx):
        await ctx.wait_for_signal("go", "go")

    engine = await start()
    jobs, job_id = engine.client.jobs, await spawned(engine.client, "report")
    await engine.settle()
    first = await jobs.stream(job_id, timeout=60)
    waiting = asyncio.create_task(jobs.stream(job_id, first.cursor, timeout=60))
    await asyncio.wait([waiting], timeout=0.2)
    assert first.status == "suspended" and not waiting.done()
    await jobs.signal(job_id, "go")
    assert (await waiting).status == "succeeded"


async def test_a_job_has_not_ended_for_a_reader_who_has_text_left(app, start):
    @app.job
    async def report(ctx):
        await ctx.stream("x" * 300_000)

    engine = await start()
    job_id, text, cursor, status = await spawned(engine.client, "report"), "", 0, "running"
    await engine.settle()
    while status == "running":
        found = await engine.client.jobs.stream(job_id, cursor)
        text += "".join(one.text for one in found.items)
        cursor, status = found.cursor, found.status
    assert (len(text), status) == (300_000, "succeeded")
