import asyncio

import pytest
from pydantic import BaseModel

from tasktrail import App, JobFailed, NonRetryable, Retry, TasktrailError
from tasktrail.domain import limits
from tests.support.expecting import ended, everything, history, output_of, refused, spawned


class Order(BaseModel):
    item: str
    count: int = 1


@pytest.fixture
def app(app):
    @app.job
    async def echo(ctx, input):
        return input

    return app


async def test_a_key_gives_the_same_job_for_ever_and_other_content_is_a_conflict(start):
    engine = await start()
    first = await engine.client.jobs.spawn("echo", key="k", input={"a": 1, "b": 2})
    assert (first.key, first.status, first.handler_known) == ("k", "queued", True)
    await engine.advance(10 * 365 * 86400)
    await engine.restart()
    client = engine.client
    head = await client.audit.head()

    again = await client.jobs.spawn("echo", key="k", input={"b": 2.0, "a": 1}, priority=0)
    assert (again.job_id, again.status) == (first.job_id, "succeeded")
    for change in ({"input": {"a": 2, "b": 2}}, {"input": {"a": 1, "b": 2}, "title": "t"}):
        with refused("conflict", "'k'", field="key"):
            await client.jobs.spawn("echo", key="k", **change)
    assert await client.audit.head() == head
    assert (await client.jobs.get(key="k")).output == {"a": 1, "b": 2}


async def test_each_principal_has_keys_of_its_own(start):
    engine = await start()
    ids = {
        await spawned(engine.client_for(name), "echo", key="k", input=name)
        for name in ("alice", "bob")
    }
    assert len(ids) == 2
    assert (await engine.client_for("bob").jobs.get(key="k")).input == "bob"


async def test_a_job_shows_what_it_was_given_and_the_handler_sees_it_too(app, start):
    @app.job
    async def about(ctx):
        return [ctx.job_id, ctx.owner, ctx.destination, ctx.tags, ctx.title, ctx.objective]

    engine = await start()
    job = await ended(engine.client, "about", title="T", objective="O", tags={"c": "x"}, priority=3)
    assert job.output == [job.job_id, "local", "personal", {"c": "x"}, "T", "O"]
    assert (job.created_at, job.started_at, job.ended_at) == (engine.now,) * 3
    assert (job.priority, job.root_id, job.handler_version) == (3, job.job_id, "1")
    assert (
        job
        == await engine.client.jobs.get(job.job_id)
        == (await engine.client.audit.show(job.job_id)).job
    )


async def test_input_is_checked_before_anything_is_stored(start):
    client = (await start()).client
    head = await client.audit.head()
    schema = {"properties": {"xs": {"items": {"type": "string"}}}}
    with refused("invalid", "is not of type", field="input.xs[1]"):
        await client.jobs.spawn("echo", input={"xs": ["a", 2]}, input_schema=schema)
    with refused("invalid", "not a usable JSON Schema", field="output_schema"):
        await client.jobs.spawn("echo", output_schema={"type": "nonsense"})
    assert await client.audit.head() == head


async def test_an_output_that_breaks_its_schema_fails_the_job_and_names_the_path(start):
    client = (await start()).client
    schema = {"properties": {"n": {"type": "integer"}}}
    job = await ended(client, "echo", input={"n": "x"}, output_schema=schema, retry=Retry(3))
    assert (job.status, job.error.code, job.output) == ("failed", "invalid_output", None)
    assert "output.n" in job.error.message
    assert await output_of(client, "echo", input={"n": 1}, output_schema=schema) == {"n": 1}


async def test_annotations_become_schemas_that_the_server_enforces(app, start):
    @app.job
    async def order(ctx, input: Order) -> list[Order]:
        return [input] if input.item else [{"count": "many"}]

    client = (await start()).client
    assert await output_of(client, "order", input={"item": "tea"}) == [{"item": "tea", "count": 1}]
    assert await output_of(client, "order", input=Order(item="a", count=2)) == [
        {"item": "a", "count": 2}
    ]
    with refused("invalid", field="input.count"):
        await client.jobs.spawn("order", input={"item": "tea", "count": "2"})
    assert (await ended(client, "order", input={"item": ""})).error.code == "invalid_output"


async def test_a_job_without_a_worker_stays_queued_until_one_offers_its_handler(start):
    engine = await start()
    job = await engine.client.jobs.spawn("later")
    assert not job.handler_known
    await engine.advance(3600)
    with pytest.raises(TimeoutError, match=r"still queued.* ever offered handler 'later'"):
        await engine.client.jobs.result(job.job_id, timeout=0.05)

    deployed = App()
    deployed.job(name="later")(lambda ctx: "done")
    await engine.restart(deployed)
    assert await engine.client.jobs.result(job.job_id) == "done"


async def test_higher_priority_goes_first_and_then_arrival(start):
    engine = await start(concurrency=1)
    for name, handler, priority in zip("abcde", "xyxyx", (0, 0, 5, -1, 5), strict=True):
        await engine.client.jobs.spawn(handler, input=name, priority=priority)
    order, deployed = [], App()
    for handler in "xy":
        deployed.job(name=handler)(lambda ctx, name: order.append(name))
    await engine.restart(deployed)
    await engine.settle()
    assert "".join(order) == "ceabd"


async def test_a_failed_step_gives_its_job_the_traceback_of_the_step_alone(app, start):
    def look_up(step):
        return {}["city"]

    app.job(name="broken")(lambda ctx: ctx.step("look", look_up))
    error = (await ended((await start()).client, "broken")).error
    assert error.code == "step_failed" and error.traceback.count("  File ") == 1
    assert "in look_up" in error.traceback and "KeyError: 'city'" in error.traceback


async def test_a_handler_that_raises_fails_its_job_with_the_traceback(app, start):
    @app.job
    async def broken(ctx, how):
        raise {
            "value": ValueError("no \0 \ud800"),
            "exit": SystemExit(3),
            "cancel": asyncio.CancelledError(),
        }[how]

    client = (await start()).client
    with pytest.raises(JobFailed, match="ValueError: no") as caught:
        await output_of(client, "broken", input="value")
    error = caught.value.job.error
    assert (error.code, error.retryable, error.message) == (
        "exception",
        True,
        "ValueError: no \0 \\ud800",
    )
    assert error.traceback.splitlines()[1].endswith("in broken")
    assert "SystemExit" in (await ended(client, "broken", input="exit")).error.message
    assert "CancelledError" in (await ended(client, "broken", input="cancel")).error.message


async def test_a_retry_policy_backs_off_and_keeps_finished_steps(app, start):
    steps, entries = [], []

    @app.job(retry=Retry(3, initial_backoff_ms=10_000))
    async def flaky(ctx, fatal):
        await ctx.step("once", lambda step: steps.append(1))
        entries.append(engine.now)
        raise NonRetryable("stop") if fatal else OSError("again")

    engine = await start()
    began = engine.now
    job_id = await spawned(engine.client, "flaky")
    await engine.advance(3600)
    job = await engine.client.jobs.get(job_id)
    assert (job.status, job.attempt, len(steps)) == ("failed", 3, 1)
    assert [(at - began).total_seconds() for at in entries] == [0, 10, 30]
    assert (await ended(engine.client, "flaky", input=True)).attempt == 1
    assert (await ended(engine.client, "flaky", retry=Retry(1))).attempt == 1


async def test_a_timeout_counts_only_time_under_a_lease(app, start):
    running, interrupted = asyncio.Event(), asyncio.Event()

    @app.job(timeout_s=60)
    async def slow(ctx):
        await ctx.sleep("long", 3600)
        running.set()
        try:
            await asyncio.Event().wait()
        finally:
            interrupted.set()

    engine = await start()
    job_id = await spawned(engine.client, "slow")
    await engine.advance(3599)
    await engine.advance(1, settle=False)
    await running.wait()
    await engine.advance(59, settle=False)
    assert (await engine.client.jobs.get(job_id)).status == "running"
    await engine.advance(1, settle=False)
    assert (await engine.client.jobs.wait(job_id)).error.code == "timeout"
    await interrupted.wait()


async def test_children_inherit_tags_and_are_spawned_once_however_often_the_parent_runs(app, start):
    @app.job
    async def parent(ctx):
        spawns = (ctx.spawn("echo", key=f"c{n}", input=n, tags={"n": str(n)}) for n in range(3))
        children = await asyncio.gather(*spawns)
        await ctx.sleep("again", 1)
        return [child.job_id for child in children]

    engine = await start()
    job_id = await spawned(engine.client, "parent", tags={"customer": "x"})
    await engine.settle()
    await engine.restart()
    await engine.advance(1)
    children = await everything(engine.client.jobs.list, parent_id=job_id)
    assert await engine.client.jobs.result(job_id) == [child.job_id for child in children]
    assert [child.tags for child in children] == [{"customer": "x", "n": n} for n in "012"]
    assert {child.root_id for child in children} == {job_id}
    assert (await history(engine.client, job_id)).count("child_spawned") == 3


async def test_a_child_key_with_other_content_is_a_conflict(app, start):
    @app.job
    async def parent(ctx, gathered):
        if gathered:
            await asyncio.gather(*(ctx.spawn("echo", key="k", input=n) for n in (1, 2)))
        await ctx.spawn("echo", key="k", input=1)
        await ctx.spawn("echo", key="k", input=2)

    client = (await start()).client
    for gathered in (False, True):
        job = await ended(client, "parent", input=gathered)
        assert job.error.code == "conflict"
        assert [
            child.input for child in await everything(client.jobs.list, parent_id=job.job_id)
        ] == [1]


async def test_the_live_jobs_under_one_root_are_limited(app, start, monkeypatch):
    monkeypatch.setattr(limits, "LIVE_JOBS_UNDER_ROOT", 2)

    @app.job
    async def parent(ctx):
        first = await ctx.spawn("nobody", key="1")
        await ctx.spawn("nobody", key="2")
        try:
            await ctx.spawn("nobody", key="3")
        except TasktrailError as error:
            await ctx.cancel(first.job_id)
            return error.code, (await ctx.spawn("nobody", key="3")).status

    assert await output_of((await start()).client, "parent") == ["too_large", "queued"]


async def test_a_job_stays_with_the_handler_version_that_first_claimed_it(start):
    def version(number):
        deployed = App()

        @deployed.job(version=number)
        async def work(ctx):
            await ctx.wait_for_signal("go", "go")
            return number

        return deployed

    engine = await start()
    await engine.restart(version("1"))
    old = await spawned(engine.client, "work")
    await engine.settle()
    await engine.restart(version("2"))
    new = await spawned(engine.client, "work")
    for job_id in (old, new):
        await engine.client.jobs.signal(job_id, "go")
    assert await engine.client.jobs.result(new) == "2"
    await engine.settle()
    assert (await engine.client.jobs.get(old)).status == "queued"
    listed = (await engine.client.jobs.handlers(name="work")).items
    assert [(one.version, one.current) for one in listed] == [("1", False), ("2", True)]

    await engine.restart(version("1"))
    assert await engine.client.jobs.result(old) == "1"
