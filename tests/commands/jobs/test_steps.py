import asyncio
import threading
from datetime import date

import pytest

from tasktrail import App, NonRetryable, Retry, StepFailed
from tests.support.expecting import ended, everything, history, output_of, spawned, status_of


async def test_a_completed_step_is_never_called_again_and_replays_the_same_value(app, start):
    calls, seen = [], []

    def make(step):
        calls.append(step)
        return {"z": (1, 2), "a": date(2026, 1, 2)}

    @app.job
    async def work(ctx):
        value = await ctx.step("make", make, input={"n": 1})
        seen.append(repr(value))
        value["z"].append("changed by the handler")
        await ctx.sleep("warm", 1)
        await ctx.sleep("cold", 1)

    engine = await start()
    job_id = await spawned(engine.client, "work")
    await engine.advance(1)
    await engine.restart()
    await engine.advance(1)
    assert seen == ["{'z': [1, 2], 'a': '2026-01-02'}"] * 3
    assert [(step.input, step.attempt) for step in calls] == [({"n": 1}, 1)]
    [step] = await everything(engine.client.jobs.steps, job_id)
    assert (step.key, step.version, step.status, step.output["z"]) == (
        "make",
        "1",
        "completed",
        [1, 2],
    )


async def test_a_step_returns_only_after_its_commit(app, start):
    @app.job
    async def work(ctx):
        await ctx.step("s", lambda step: 7)
        return [step.output for step in (await engine.client.jobs.steps(ctx.job_id)).items]

    engine = await start()
    assert await output_of(engine.client, "work") == [7]


@pytest.mark.parametrize(
    "change", [{"input": 2}, {"input_schema": True}, {"output_schema": True}, {"retry": Retry(2)}]
)
async def test_the_same_step_with_other_settings_is_an_error_that_suggests_a_version(
    app, start, change
):
    @app.job
    async def work(ctx, version):
        await ctx.step("s", lambda step: "first", input=1)
        return await ctx.step(
            "s", lambda step: "second", **{"input": 1, "version": version, **change}
        )

    client = (await start()).client
    error = (await ended(client, "work", input="1")).error
    assert (
        error.code == "conflict" and "step 's'" in error.message and "new version" in error.message
    )
    assert await output_of(client, "work", input="2") == "second"


async def test_retries_back_off_on_durable_timers_that_hold_no_slot(app, start):
    tries = []

    def flaky(step):
        tries.append((step.attempt, (engine.now - began).total_seconds(), step.idempotency_key))
        if step.attempt < 4:
            raise OSError("not yet")
        return "through"

    @app.job
    async def work(ctx):
        return await ctx.step("s", flaky, retry=Retry(5, 1000, 3, 5000))

    app.job(name="other")(lambda ctx: "free")
    engine = await start(concurrency=1)
    began = engine.now
    job_id = await spawned(engine.client, "work")
    assert await output_of(engine.client, "other") == "free"
    waiting = (await engine.client.jobs.get(job_id)).waiting_for
    assert (waiting.kind, waiting.key, (waiting.until - began).total_seconds()) == ("retry", "s", 1)
    [step] = await everything(engine.client.jobs.steps, job_id)
    assert (step.status, step.attempt, step.error.message) == ("retrying", 1, "OSError: not yet")

    await engine.restart()
    await engine.advance(60)
    assert await engine.client.jobs.result(job_id) == "through"
    assert [one[:2] for one in tries] == [(1, 0), (2, 1), (3, 4), (4, 9)]
    assert len({one[2] for one in tries}) == 1
    [step] = await everything(engine.client.jobs.steps, job_id)
    assert (step.status, step.attempt, step.error) == ("completed", 4, None)


@pytest.mark.parametrize(
    ("error", "retry", "attempts"),
    [(OSError, None, 1), (OSError, Retry(2), 2), (NonRetryable, Retry(9), 1)],
)
async def test_an_exhausted_step_raises_and_raises_again_on_replay(
    app, start, error, retry, attempts
):
    calls, caught = [], []

    async def doomed(step):
        calls.append(step.attempt)
        raise error("no")

    @app.job
    async def work(ctx):
        try:
            await ctx.step("s", doomed, retry=retry)
        except StepFailed as failure:
            caught.append((failure.key, failure.attempts, failure.error.message.endswith("no")))
            await ctx.sleep("replay", 100)
            raise

    engine = await start()
    job_id = await spawned(engine.client, "work")
    await engine.advance(50)
    await engine.restart()
    await engine.advance(100)
    assert (len(calls), caught) == (attempts, [("s", attempts, True)] * 2)
    assert (await engine.client.jobs.get(job_id)).error.code == "step_failed"


async def test_an_interrupted_step_runs_again_with_the_same_attempt_and_key(app, start):
    effects, effected = [], asyncio.Event()

    async def effect(step):
        effects.append((step.attempt, step.idempotency_key))
        effected.set()
        if len(effects) == 1:
            await asyncio.Event().wait()

    @app.job
    async def work(ctx):
        await ctx.step("s", effect)

    engine = await start()
    first = await spawned(engine.client, "work")
    await effected.wait()
    await engine.restart()
    await engine.client.jobs.result(first)
    assert effects == [(1, effects[0][1])] * 2
    await output_of(engine.client, "work")
    assert effects[2][1] != effects[0][1]


async def test_a_wait_inside_a_step_suspends_and_the_callback_runs_again(app, start):
    entries = []

    @app.job
    async def work(ctx):
        async def ask(step):
            entries.append((step.attempt, step.idempotency_key))
            return (await ctx.wait_for_signal("w", "answer")).payload

        return await ctx.step("s", ask, retry=Retry(3))

    engine = await start()
    job_id = await spawned(engine.client, "work")
    await engine.settle()
    await engine.client.jobs.signal(job_id, "answer", 42)
    assert await engine.client.jobs.result(job_id) == 42
    assert entries == [(1, entries[0][1])] * 2


async def test_a_step_inside_a_step_points_to_spawn(app, start):
    @app.job
    async def nested(ctx):
        await ctx.step("a", lambda step: ctx.step("b", lambda step: 2), retry=Retry(5))

    message = (await ended((await start()).client, "nested")).error.message
    assert "step 'b' was started while step 'a' is active" in message and "ctx.spawn" in message


async def test_a_step_checks_its_input_and_output(app, start):
    calls = []

    @app.job
    async def work(ctx, input):
        schemas = {
            "input_schema": {"type": "array"},
            "output_schema": {"items": {"type": "string"}},
        }
        return await ctx.step(
            "s", lambda step: calls.append(1) or step.input, input, retry=Retry(5), **schemas
        )

    client = (await start()).client
    assert "input does not match" in (await ended(client, "work", input=1)).error.message
    assert not calls
    assert "output[1] does not match" in (await ended(client, "work", input=["a", 1])).error.message
    assert len(calls) == 1


async def test_plain_callbacks_block_only_their_own_thread(app, start):
    meeting = threading.Barrier(40, timeout=60)

    @app.job
    async def work(ctx):
        return await ctx.step("meet", lambda step: meeting.wait())

    app.job(name="exhausted")(lambda ctx: next(iter([])))
    client = (await start()).client
    assert sorted(await asyncio.gather(*(output_of(client, "work") for _ in range(40)))) == list(
        range(40)
    )
    assert "StopIteration" in (await ended(client, "exhausted")).error.message


async def test_pause_holds_a_job_at_its_next_step(app, start):
    ran, inside, go_on = [], asyncio.Event(), asyncio.Event()

    async def first(step):
        ran.append("first")
        inside.set()
        await go_on.wait()

    @app.job
    async def work(ctx):
        await ctx.step("first", first)
        await ctx.step("second", lambda step: ran.append("second"))

    engine = await start()
    job_id = await spawned(engine.client, "work")
    await inside.wait()
    await engine.client.jobs.pause(job_id)
    go_on.set()
    await engine.advance(3600)
    job = await engine.client.jobs.get(job_id)
    assert (job.status, job.paused, ran) == ("queued", True, ["first"])

    await engine.client.jobs.resume(job_id)
    await engine.client.jobs.result(job_id)
    assert ran == ["first", "second"]


async def test_a_paused_job_is_not_claimed_even_when_its_wait_ends(start):
    engine = await start()
    job_id = await spawned(engine.client, "work")
    await engine.client.jobs.pause(job_id)
    await engine.client.jobs.pause(job_id)
    deployed = App()
    deployed.job(name="work")(lambda ctx: ctx.sleep("nap", 10))
    await engine.restart(deployed)
    await engine.settle()
    assert await history(engine.client, job_id) == ["spawned", "paused"]

    await engine.client.jobs.resume(job_id)
    await engine.settle()
    await engine.client.jobs.pause(job_id)
    await engine.advance(60)
    assert await status_of(engine.client, job_id) == "queued"


async def test_a_step_whose_caller_gave_up_on_its_commit_is_not_run_again(app, start):
    calls = []

    async def pay(step):
        calls.append(1)
        # The cancellation arrives at the next await, which is for the commit.
        deadline.reschedule(0)
        return len(calls)

    @app.job
    async def work(ctx):
        nonlocal deadline
        with pytest.raises(TimeoutError):
            async with asyncio.timeout(0.05 if calls else None) as deadline:
                await ctx.step("pay", pay)
        await ctx.sleep("re-enter", 1)
        return "gave up"

    deadline = None
    engine = await start()
    job_id = await spawned(engine.client, "work")
    await engine.advance(1)
    assert (await engine.client.jobs.result(job_id), calls) == ("gave up", [1])
    assert [step.status for step in await everything(engine.client.jobs.steps, job_id)] == [
        "abandoned"
    ]
