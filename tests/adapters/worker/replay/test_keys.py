"""A key that is used twice, and refusals, in the first invocation and in later ones."""

import asyncio

import pytest

from tasktrail import Retry, TasktrailError
from tests.support.database import on_both_databases
from tests.support.expecting import ended, everything, output_of, spawned


@on_both_databases
async def test_a_polling_loop_with_one_key_fails_at_the_repeat(app, through_a_restart):
    polls = []

    @app.job
    async def work(ctx):
        while not await ctx.step("poll", lambda step: polls.append(1)):
            await ctx.sleep("pause", 1)

    error = (await through_a_restart("work")).error
    assert (error.code, polls) == ("conflict", [1])
    assert 'f"poll-{n}"' in error.message and "while not await" in error.traceback


CALLS = {
    "step": lambda ctx: ctx.step("k", lambda step: 1),
    "sleep": lambda ctx: ctx.sleep("k", 0),
    "signal": lambda ctx: ctx.wait_for_signal("k", "s", timeout_s=0),
}


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
async def test_a_repeated_key_fails_the_job_whatever_the_handler_catches(app, start, call):
    @app.job(retry=Retry(3))
    async def in_a_loop(ctx):
        while True:
            try:
                await call(ctx)
            except BaseException:
                continue

    @app.job
    async def gathered(ctx):
        await asyncio.gather(call(ctx), call(ctx), return_exceptions=True)

    client = (await start()).client
    for handler in ("in_a_loop", "gathered"):
        assert 'such as f"k-{n}"' in (await ended(client, handler)).error.message


async def test_a_key_from_inside_a_finished_step_is_still_taken_after_a_re_entry(
    app, through_a_restart
):
    @app.job
    async def work(ctx):
        await ctx.step("outer", lambda step: ctx.sleep("k", 0))
        await ctx.sleep("nap", 1)
        await ctx.sleep("k", 0)

    assert "already used" in (await through_a_restart("work")).error.message


async def test_calls_that_name_one_thing_may_be_repeated(app, through_a_restart):
    app.job(name="child")(lambda ctx: 7)

    @app.job
    async def work(ctx):
        async def once():
            child = await ctx.spawn("child", key="c")
            found = await ctx.wait_for_dependencies("c", {"c": child.job_id})
            return [child.job_id, child.status, found["c"].output, str(await ctx.now("t"))]

        seen = [*await asyncio.gather(once(), once()), await once()]
        await ctx.sleep("nap", 1)
        return [*seen, await once()]

    first, *others = (await through_a_restart("work")).output
    assert others == [first] * 3 and first[1:3] == ["queued", 7]


async def test_a_refusal_that_the_handler_got_past_is_the_same_on_every_entry(
    app, through_a_restart
):
    seen = []
    app.job(name="child")(lambda ctx: ctx.sleep("nap", 10))

    @app.job
    async def work(ctx):
        batch = await ctx.spawn_children("all", [{"handler": "child"}])
        try:
            await ctx.get_batch_results(batch.batch_id)
        except TasktrailError as error:
            seen.append(error.reason)
        await ctx.wait_for_batch(batch.batch_id)
        return len(await ctx.get_batch_results(batch.batch_id))

    assert ((await through_a_restart("work")).output, seen) == (1, ["unfinished"] * 2)


async def test_a_long_replay_lets_the_event_loop_run(app, start):
    turns = []

    @app.job
    async def work(ctx):
        for number in range(100):
            await ctx.now(f"t{number}")
            if number == 1:
                asyncio.get_running_loop().call_soon(turns.append, "a turn")
        turns.append("replayed")
        await ctx.sleep("nap", 1)

    engine = await start()
    await spawned(engine.client, "work")
    await engine.advance(1)
    assert turns == ["a turn", "replayed"] * 2


async def test_record_input_keeps_a_steps_input_for_auditors(app, start):
    large = "x" * 300_000

    @app.job
    async def work(ctx):
        await ctx.step("hidden", lambda step: 1, {"card": "4111"})
        await ctx.step("shown", lambda step: 2, {"order": "A7"}, record_input=True)
        await ctx.step("large", lambda step: 3, large, record_input=True)
        return ctx.job_id

    client = (await start()).client
    steps = await everything(client.jobs.steps, await output_of(client, "work"))
    assert [step.input for step in steps] == [None, {"order": "A7"}, large]
    assert (await client.projections.verify()).ok
