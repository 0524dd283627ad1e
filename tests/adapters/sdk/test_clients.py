import asyncio
import inspect
import multiprocessing
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest

from infra import blocking_stub
from tasktrail import App, JobFailed, Model, TasktrailError, connect_blocking, embedded, testing
from tasktrail.adapters.sdk import blocking, offers
from tasktrail.adapters.sdk.mirrors import MIRRORS
from tests.support.expecting import ended, everything, output_of, refused, spawned

APP = "tests.support.jobs_app:app"


@pytest.mark.filterwarnings("ignore:.*fork")
def test_the_blocking_client_serves_threads_and_forked_processes(processes, sqlite_db, nats):
    processes.start("worker", APP, "--nats", nats.url)
    processes.serve(sqlite_db, nats)
    with connect_blocking(nats.url) as shared:

        def double(n):
            return shared.jobs.result(shared.jobs.spawn("double", input=n).job_id, timeout=90)

        with ThreadPoolExecutor(4) as threads:
            assert list(threads.map(double, range(8))) == list(range(0, 16, 2))
        child = multiprocessing.get_context("fork").Process(target=double, args=(100,))
        child.start()
        child.join(90)
        assert shared.jobs.list(newest_first=True).items[0].output == 200
        with pytest.raises(JobFailed, match="TypeError"):
            double({})
        with refused("not_found"):
            shared.jobs.get("nope")
        assert shared.audit.verify(head=shared.audit.head().head).ok


@pytest.mark.parametrize(
    "name",
    [
        "Client",
        "Jobs",
        "Trees",
        "Files",
        "Tools",
        "Tasks",
        "RunHandle",
        "Conversation",
        "Audit",
        "Projections",
    ],
)
def test_the_blocking_client_has_every_method_of_the_async_one(name):
    def public(kind):
        names = [*dir(kind), *inspect.get_annotations(kind)]
        return {name for name in names if not name.startswith("_")}

    mirror = getattr(blocking, f"Blocking{name}")
    assert public(mirror) - {"close"} == public(getattr(blocking, name))


def test_the_type_stub_of_the_blocking_client_is_current():
    advice = "run `python -m infra.blocking_stub`"
    assert blocking_stub.STUB.read_text() == blocking_stub.stub(), advice


async def test_the_blocking_client_has_every_part_of_the_async_one(app):
    async with testing.engine(app) as engine:
        parts = {name: part for name, part in vars(engine.client).items() if name[0] != "_"}
    client = connect_blocking()
    assert "jobs" in parts
    for name, part in parts.items():
        assert type(getattr(client, name)) is MIRRORS[type(part)]


def test_a_blocking_run_handle_still_works_after_its_client_has_reconnected(
    processes, sqlite_db, nats
):
    processes.start("worker", APP, "--nats", nats.url)
    processes.serve(sqlite_db, nats)
    with connect_blocking(nats.url) as client:
        task = client.tasks.create("Double", "Double a number.", entrypoint="double", input=4)
        run = client.tasks.execute(task.task_id)
        client.close()
        assert run.result(timeout=90) == 8
        assert client.tasks.run(run.run_key).get().state == "completed"


async def test_the_client_retries_under_one_id_when_a_reply_is_lost(start):
    sdk = (await start()).client
    job_id = await spawned(sdk, "nobody")
    transport, lost = sdk._connection._transport, []
    send = transport.send

    async def lose_first_replies(route, body, wait_s=0):
        reply = await send(route, body, wait_s)
        if route.startswith("command") and body not in lost:
            lost.append(body)
            raise TasktrailError("unavailable", "lost")
        return reply

    transport.send = lose_first_replies
    await spawned(sdk, "nobody")
    await sdk.jobs.signal(job_id, "once")
    assert (await sdk.jobs.cancel(job_id)).cancelled_count == 1
    types = [event.type for event in await everything(sdk.audit.log) if event.owner]
    assert (len(lost), types) == (
        3,
        ["job.spawned", "job.spawned", "job.signalled", "job.cancelled"],
    )


async def test_embedded_runs_on_the_real_clock_and_goes_on_where_it_stopped(app, db):
    @app.job
    async def patient(ctx):
        await ctx.sleep("nap", 0.05)
        return (await ctx.wait_for_signal("go", "go")).payload

    async with embedded(app, db) as first:
        job_id = await spawned(first, "patient")
        waiting = asyncio.create_task(first.jobs.result(job_id))
    with refused("unavailable", "stopping"):
        await waiting
    async with embedded(app, db) as second:
        await second.jobs.signal(job_id, "go", 7)
        assert await second.jobs.result(job_id) == 7
    with refused("forbidden", "use its admin as principal: local"):
        async with embedded(app, db, principal="stranger"):
            pass


async def test_the_testing_engine_starts_at_a_chosen_time(app):
    app.job(name="clock")(lambda ctx: ctx.now("now"))
    async with testing.engine(app, now=datetime(2030, 1, 1, tzinfo=UTC)) as engine:
        await engine.advance(90)
        assert await output_of(engine.client, "clock") == "2030-01-01T00:01:30Z"


async def test_a_handlers_input_may_be_optional(app):
    @app.job
    def greet(ctx, name: str = "world") -> str:
        return f"hello {name}"

    async with testing.engine(app) as engine:
        assert await output_of(engine.client, "greet") == "hello world"
        assert await output_of(engine.client, "greet", input="you") == "hello you"


def test_a_handler_that_cannot_work_is_refused_where_it_is_defined():
    app = App()
    app.job(name="a")(lambda ctx: 1)
    with pytest.raises(ValueError, match="already has a handler named 'a'"):
        app.job(name="a")(lambda ctx: 1)
    for handler in (lambda: 1, lambda ctx, a, b: 1, lambda input: 1):
        with pytest.raises(TypeError, match=r"must take \(ctx\) or \(ctx, input\)"):
            app.job(handler)
    with refused("invalid", field="callers"):
        app.job(name="b", callers="alice")(lambda ctx: 1)


@pytest.mark.filterwarnings("ignore:coroutine .* was never awaited")
async def test_a_forgotten_await_fails_the_job_before_it_goes_on(app):
    paid = []

    @app.job
    async def careless(ctx, then_pay):
        ctx.wait_for_signal("ask", "approval")
        if then_pay:
            await ctx.step("pay", paid.append)

    async with testing.engine(app) as engine:
        for then_pay in (True, False):
            job = await ended(engine.client, "careless", input=then_pay)
            assert "ctx.wait_for_signal(…) was called without `await`" in job.error.message
    assert paid == []


async def test_an_app_that_lacks_an_extra_leaves_the_store_untouched(tmp_path, monkeypatch):
    monkeypatch.setattr(offers, "find_spec", lambda name: None)
    with refused("invalid", "tasktrail[agent]"):
        async with embedded(App(model=Model("m")), f"sqlite:///{tmp_path}/trail.db"):
            pass
    assert list(tmp_path.iterdir()) == []
