"""Calls that are open together, under each of asyncio's ways to combine them."""

import asyncio
import threading
from contextlib import asynccontextmanager

import anyio
import pytest

from tasktrail import App, NonRetryable, Retry
from tasktrail.domain import limits
from tests.support.database import on_both_databases
from tests.support.expecting import (
    ended,
    eventually,
    everything,
    history,
    open_keys,
    output_of,
    spawned,
    status_of,
)


@on_both_databases
async def test_gathered_steps_run_once_and_together(app, through_a_restart):
    ran, meeting, entries = [], threading.Barrier(3, timeout=60), []

    def meet(step):
        meeting.wait()
        ran.append(step.input)
        return step.input

    @app.job
    async def work(ctx):
        steps = [ctx.step(key, meet, key) for key in "abc"]
        entries.append(await asyncio.gather(*steps, return_exceptions=True))
        await ctx.sleep("nap", 1)

    assert (await through_a_restart("work")).status == "succeeded"
    assert (sorted(ran), entries) == (["a", "b", "c"], [["a", "b", "c"]] * 2)


async def test_steps_end_in_the_same_order_on_every_entry(app, through_a_restart):
    orders, gates = [], {key: asyncio.Event() for key in "abc"}
    gates["c"].set()

    @app.job
    async def work(ctx):
        orders.append([])
        steps = [ctx.step(key, lambda step: after(step.input), key) for key in "abc"]
        for step in asyncio.as_completed(steps):
            orders[-1].append(key := await step)
            gates[{"c": "a", "a": "b", "b": "b"}[key]].set()
        await ctx.sleep("nap", 1)

    async def after(key):
        await gates[key].wait()
        return key

    await through_a_restart("work")
    assert orders == [["c", "a", "b"]] * 2


@on_both_databases
@pytest.mark.parametrize("first", ["yes", "no"])
async def test_the_first_of_two_signals_wins(app, start, first):
    @app.job
    async def work(ctx):
        tasks = {asyncio.create_task(ctx.wait_for_signal(one, one)): one for one in ("yes", "no")}
        [won], _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        await ctx.sleep("nap", 1)
        return tasks[won]

    engine = await start()
    job_id = await spawned(engine.client, "work")
    await engine.settle()
    job = await engine.client.jobs.get(job_id)
    assert (job.status, open_keys(job), job.waiting_for.key) == ("suspended", ["yes", "no"], "yes")
    await engine.client.jobs.signal(job_id, first)
    await engine.client.jobs.signal(job_id, "no" if first == "yes" else "yes")
    await engine.restart()
    await engine.advance(1)
    assert await engine.client.jobs.result(job_id) == first


@on_both_databases
async def test_a_wait_resolves_while_a_step_runs_and_the_loser_is_cancelled(app, start):
    began, stopped = asyncio.Event(), []

    async def slow(step):
        began.set()
        try:
            await asyncio.Event().wait()
        finally:
            stopped.append(step.attempt)

    @app.job
    async def work(ctx):
        working = asyncio.create_task(ctx.step("slow", slow))
        await ctx.wait_for_signal("stop", "stop")
        working.cancel()
        await ctx.sleep("nap", 1)
        return "stopped"

    engine = await start()
    job_id = await spawned(engine.client, "work")
    await began.wait()
    await eventually(lambda: _waits(engine, job_id))
    assert await status_of(engine.client, job_id) == "running"
    await engine.client.jobs.signal(job_id, "stop")
    await engine.advance(1)
    assert (await engine.client.jobs.result(job_id), stopped) == ("stopped", [1])


async def _waits(engine, job_id):
    return open_keys(await engine.client.jobs.get(job_id))


@pytest.mark.parametrize("paused", [False, True], ids=["one by one", "both before it wakes"])
async def test_an_abandoned_wait_consumes_no_signal(app, start, paused):
    @app.job
    async def work(ctx):
        mail = asyncio.create_task(ctx.wait_for_signal("early", "mail"))
        await ctx.wait_for_signal("go", "go")
        mail.cancel()
        await ctx.sleep("nap", 1)
        return (await ctx.wait_for_signal("late", "mail")).payload

    engine = await start()
    jobs, job_id = engine.client.jobs, await spawned(engine.client, "work")
    await engine.settle()
    await (jobs.pause if paused else jobs.resume)(job_id)
    await jobs.signal(job_id, "go")
    await engine.settle()
    await jobs.signal(job_id, "mail", "the letter")
    await jobs.resume(job_id)
    await engine.advance(1)
    assert await jobs.result(job_id, timeout=0) == "the letter"


async def test_neither_a_shutdown_nor_a_suspension_abandons_anything(app, start):
    ran, began = [], asyncio.Event()

    async def interrupted_once(step):
        ran.append(step.input)
        began.set()
        await asyncio.sleep(3600 if len(ran) <= 2 else 0)

    @app.job
    async def work(ctx):
        async with asyncio.TaskGroup() as group:
            for key in "ab":
                group.create_task(ctx.step(key, interrupted_once, key))
                group.create_task(ctx.sleep(key, 10))

    engine = await start()
    job_id = await spawned(engine.client, "work")
    await began.wait()
    await engine.restart()
    await engine.advance(10)
    assert (await status_of(engine.client, job_id), ran) == ("succeeded", ["a", "b"] * 2)
    assert "call_abandoned" not in await history(engine.client, job_id)


async def test_steps_past_the_limit_wait_their_turn(app, start, monkeypatch, full):
    limit = limits.PARALLEL_STEPS if full else 20
    monkeypatch.setattr(limits, "PARALLEL_STEPS", limit)
    running, most, is_full = set(), [], asyncio.Event()

    async def count(step):
        running.add(step.input)
        most.append(len(running))
        if len(running) == limit:
            is_full.set()
        await is_full.wait()
        running.remove(step.input)
        return step.input

    @app.job
    async def work(ctx):
        return await asyncio.gather(*(ctx.step(f"s{n}", count, n) for n in range(2 * limit + 1)))

    assert await output_of((await start()).client, "work") == list(range(2 * limit + 1))
    assert max(most) == limit


async def test_a_backoff_holds_up_no_other_branch_and_is_not_cut_short(app, start):
    tries = []

    def flaky(step):
        tries.append((engine.now - began).total_seconds())
        return 1 / (step.attempt - 1)

    @app.job
    async def work(ctx):
        async def other():
            await ctx.sleep("short", 1)
            return await ctx.step("other", lambda step: (engine.now - began).total_seconds())

        return await asyncio.gather(ctx.step("flaky", flaky, retry=Retry(2, 30_000)), other())

    engine = await start()
    began, job_id = engine.now, await spawned(engine.client, "work")
    await engine.advance(60)
    assert (await engine.client.jobs.result(job_id), tries) == ([1, 1], [0, 30])


async def test_a_pause_lets_running_steps_finish_and_starts_no_other(app, start):
    ran, gates = [], {key: asyncio.Event() for key in "ab"}

    async def note(step):
        ran.append(step.input)
        await gates[step.input[0]].wait()

    @app.job
    async def work(ctx):
        async def twice(key):
            for number in "12":
                await ctx.step(key + number, note, key + number)

        await asyncio.gather(twice("a"), twice("b"))

    engine = await start()
    jobs, job_id = engine.client.jobs, await spawned(engine.client, "work")
    await eventually(lambda: len(ran) == 2)
    await jobs.pause(job_id)
    gates["a"].set()
    await eventually(lambda: everything(jobs.steps, job_id))
    gates["b"].set()
    await engine.settle()
    assert (await status_of(engine.client, job_id), ran) == ("queued", ["a1", "b1"])
    await jobs.resume(job_id)
    await jobs.result(job_id)
    assert ran == ["a1", "b1", "a2", "b2"]


@pytest.mark.parametrize("how", ["gather", "task", "anyio", "thread"])
async def test_a_branch_that_is_busy_outside_a_step_keeps_the_job_awake(app, start, how):
    @app.job
    async def work(ctx):
        async def notify():
            await (
                asyncio.to_thread(threading.Event().wait, 0.05)
                if how == "thread"
                else asyncio.sleep(0.05)
            )
            await ctx.step("notify", lambda step: None)

        if how == "anyio":
            async with anyio.create_task_group() as group:
                group.start_soon(notify)
                group.start_soon(ctx.wait_for_signal, "ask", "ok")
        elif how == "task":
            notifying = asyncio.create_task(notify())
            await ctx.wait_for_signal("ask", "ok")
            await notifying
        else:
            await asyncio.gather(ctx.wait_for_signal("ask", "ok"), notify())

    engine = await start()
    job_id = await spawned(engine.client, "work")
    await engine.settle()
    assert await status_of(engine.client, job_id) == "suspended"
    assert [step.key for step in await everything(engine.client.jobs.steps, job_id)] == ["notify"]


async def _keep_alive():
    while True:
        await asyncio.sleep(0.01)


async def test_a_librarys_background_task_neither_holds_up_a_suspension_nor_is_cancelled(
    app, start
):
    background = set()

    @app.job
    async def work(ctx):
        background.add(task := asyncio.create_task(_keep_alive()))
        task.add_done_callback(background.discard)
        await asyncio.gather(ctx.sleep("a", 1), asyncio.shield(ctx.sleep("b", 2)))

    engine = await start()
    job_id = await spawned(engine.client, "work")
    await engine.settle()
    assert (await status_of(engine.client, job_id), len(background)) == ("suspended", 1)
    background.pop().cancel()


async def test_what_a_handler_checks_after_a_wait_of_its_own_is_the_same_on_every_entry(
    app, through_a_restart
):
    seen, nudged = [], asyncio.Event()

    @app.job
    async def work(ctx):
        slow = asyncio.create_task(ctx.step("slow", lambda step: nudged.wait()))
        await asyncio.sleep(0.02)
        seen.append(slow.done())
        if not slow.done():
            await ctx.step("nudge", nudge)
        await slow
        await ctx.sleep("nap", 1)

    async def nudge(step):
        nudged.set()
        await eventually(lambda: len(seen) == 1)
        await asyncio.sleep(0.05)

    await through_a_restart("work")
    assert seen == [False, False]


async def test_a_task_that_was_left_to_run_finishes_and_the_loser_of_a_race_does_not(app, start):
    sent = []

    async def mail(step):
        await asyncio.sleep(0.02)
        sent.append(step.input)

    @app.job
    async def work(ctx):
        slow = asyncio.create_task(ctx.step("slow", lambda step: asyncio.Event().wait()))
        fast = asyncio.create_task(ctx.step("fast", lambda step: None))
        await asyncio.wait([slow, fast], return_when=asyncio.FIRST_COMPLETED)
        left = [ctx.step("note", mail, "note"), ctx.send_once("mail", mail, "mail")]
        return len(list(map(asyncio.create_task, left)))

    client = (await start()).client
    job = await ended(client, "work")
    steps = {step.key: step.status for step in await everything(client.jobs.steps, job.job_id)}
    assert (job.output, sorted(sent)) == (2, ["mail", "note"])
    assert steps == {"fast": "completed", "note": "completed", "slow": "abandoned"}


async def test_a_call_that_is_cancelled_before_it_begins_is_no_forgotten_await(app, start):
    @app.job
    async def work(ctx):
        asyncio.create_task(ctx.step("never", lambda step: None)).cancel()
        await asyncio.sleep(0.01)
        return await ctx.step("after", lambda step: "fine")

    assert await output_of((await start()).client, "work") == "fine"


async def test_a_failure_in_a_task_group_fails_the_job_as_it_would_bare(app, start):
    def refuse(step):
        raise NonRetryable("no")

    @app.job(retry=Retry(3))
    async def work(ctx):
        async with asyncio.TaskGroup() as group:
            group.create_task(ctx.step("refuse", refuse))
            group.create_task(ctx.sleep("nap", 10))

    job = await ended((await start()).client, "work")
    assert (job.error.code, job.attempt, job.waits) == ("step_failed", 1, [])
    assert "step 'refuse' failed" in job.error.message and "in refuse" in job.error.traceback


async def test_a_deploy_that_removes_a_step_and_a_wait_does_not_hang_the_job(app, start):
    @app.job(name="work")
    async def old(ctx):
        await asyncio.gather(*(ctx.step(key, lambda step: step.input, key) for key in "abc"))
        await asyncio.gather(ctx.wait_for_signal("gone", "mail"), ctx.sleep("nap", 1))

    deployed = App()

    @deployed.job(name="work")
    async def new(ctx):
        kept = await asyncio.gather(*(ctx.step(key, lambda step: "again", key) for key in "ac"))
        await ctx.sleep("nap", 1)
        return [*kept, (await ctx.wait_for_signal("new", "mail")).payload]

    engine = await start()
    job_id = await spawned(engine.client, "work")
    await engine.settle()
    await engine.restart(deployed)
    await engine.advance(1)
    assert await _waits(engine, job_id) == ["new"]
    await engine.client.jobs.signal(job_id, "mail", "hello")
    assert await engine.client.jobs.result(job_id, timeout=90) == ["a", "c", "hello"]


@pytest.mark.parametrize("call", ["step", "send_once"])
async def test_a_callback_may_use_a_task_group_that_fails(app, start, call):
    ran = []

    async def fail():
        raise ValueError("one of several")

    async def pay(step):
        ran.append(1)
        try:
            async with asyncio.TaskGroup() as group:
                group.create_task(fail())
        except* ValueError:
            pass
        return "paid"

    app.job(name="work")(lambda ctx: getattr(ctx, call)("pay", pay))
    assert (await output_of((await start()).client, "work"), ran) == ("paid", [1])


@on_both_databases
@pytest.mark.parametrize("sent", ["abc", "cab", "bca"])
async def test_of_signals_that_came_early_the_first_wins(app, start, sent):
    @app.job
    async def work(ctx):
        async def named(name):
            await ctx.wait_for_signal(name, name)
            return name

        await ctx.sleep("busy", 1)
        tasks = [asyncio.create_task(named(name)) for name in "xabc"]
        ended = asyncio.as_completed(tasks)
        return "".join([await next(ended) for _ in sent])

    engine = await start()
    job_id = await spawned(engine.client, "work")
    await engine.settle()
    for name in sent:
        await engine.client.jobs.signal(job_id, name)
    await engine.advance(1)
    assert await engine.client.jobs.result(job_id, timeout=90) == sent


async def _in_a_context_manager(call):
    @asynccontextmanager
    async def group():
        async with asyncio.TaskGroup() as tasks:
            yield tasks

    async with group() as tasks:
        task = tasks.create_task(call)
    return task.result()


async def _through_a_generator(call):
    async def results():
        for one in asyncio.as_completed([call]):
            yield await one

    return [one async for one in results()][0]  # noqa: RUF015


async def _through_a_queue(call):
    queue = asyncio.Queue()

    async def fill():
        await queue.put(await call)

    async def items():
        yield await queue.get()

    task = asyncio.create_task(fill())
    item = await anext(items(), None)
    await task
    return item


@pytest.mark.parametrize("way", [_in_a_context_manager, _through_a_generator, _through_a_queue])
async def test_a_job_suspends_inside_an_async_generator(app, start, way):
    @app.job
    async def work(ctx):
        return (await way(ctx.wait_for_signal("ask", "ok"))).payload

    engine = await start()
    job_id = await spawned(engine.client, "work")
    await engine.settle()
    assert await status_of(engine.client, job_id) == "suspended"
    await engine.client.jobs.signal(job_id, "ok", "yes")
    assert await engine.client.jobs.result(job_id, timeout=90) == "yes"
