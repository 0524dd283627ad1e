import asyncio

import pytest
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from tasktrail import Retry, connect_blocking
from tests.support.database import on_both_databases
from tests.support.expecting import ended, everything, output_of, refused, spawned
from tests.support.trees import call, finished

TRACE, SPAN = "1" * 32, "2" * 16


@pytest.fixture
def db(request):
    return request.getfixturevalue(f"{getattr(request, 'param', 'sqlite')}_db")


@pytest.fixture
def spans(monkeypatch):
    exporter, provider = InMemorySpanExporter(), TracerProvider(shutdown_on_exit=False)
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    # `set_tracer_provider` cannot be undone.
    monkeypatch.setattr(trace, "_TRACER_PROVIDER", provider)
    return exporter.get_finished_spans


def own_span(name):
    return trace.get_tracer("shop").start_as_current_span(name)


async def paths(engine, spans):
    """Each span's name after those of its ancestors. A stopped worker has ended all its spans."""
    await engine.restart()
    by_id = {span.context.span_id: span for span in spans()}

    def path(span):
        parent = span.parent and by_id[span.parent.span_id]
        assert not parent or parent.context.trace_id == span.context.trace_id
        return f"{path(parent)} > {span.name}" if parent else span.name

    return sorted(map(path, spans()))


@on_both_databases
async def test_a_trace_follows_a_command_to_its_steps_across_a_restart(app, start, spans):
    def query(step):
        with own_span("sql"):
            return "secret"

    app.job(name="child")(lambda ctx: ctx.step("read", query))

    @app.job
    async def parent(ctx, input):
        await ctx.step("first", lambda step: step.input, input=input)
        await ctx.spawn("child", key="child")
        await ctx.sleep("nap", 5)
        await ctx.step("second", lambda step: None)

    engine = await start()
    with own_span("checkout"):
        job_id = await spawned(engine.client, "parent", input="secret")
    await engine.settle()
    await engine.restart()
    await engine.advance(5)

    job = "checkout > command job.spawn > job parent"
    below = ["job child", "job child > step read", "job child > step read > sql"]
    below += ["step first", "step second"]
    expected = ["checkout", "checkout > command job.spawn", job, job]
    assert await paths(engine, spans) == expected + [f"{job} > {one}" for one in below]
    [first] = [span for span in spans() if span.name == "step first"]
    assert dict(first.attributes) == {
        "tasktrail.job.id": job_id,
        "tasktrail.handler": "parent",
        "tasktrail.step.key": "first",
        "tasktrail.step.attempt": 1,
    }
    entries = [span for span in spans() if span.name == "job parent"]
    assert [span.attributes.get("tasktrail.interrupted") for span in entries] == [True, None]
    assert all(span.status.is_ok and "secret" not in span.to_json() for span in spans())


async def test_failures_are_marked_with_their_code_and_not_their_message(app, start, spans):
    def fail(step):
        raise ValueError("secret")

    app.job(name="failing")(lambda ctx: ctx.step("pay", fail, retry=Retry(2)))
    engine = await start()
    await spawned(engine.client, "failing")
    await engine.advance(5)
    with refused("not_found"):
        await engine.client.jobs.cancel("secret")
    await engine.restart()
    failures = [(span.name, span.status.description) for span in spans() if not span.status.is_ok]
    assert sorted(failures) == [
        ("command job.cancel", "not_found"),
        ("job failing", "step_failed"),
        *[("step pay", "exception")] * 2,
    ]
    assert not any("secret" in span.to_json() for span in spans())


async def test_the_calls_of_a_tree_and_a_retry_follow_their_commands(app, start, spans):
    app.tool(name="one")(lambda: 1)
    app.tool(name="two")(lambda: 2)
    app.job(name="failing")(lambda ctx: 1 / 0)
    with own_span("the worker's own"):
        engine = await start()
    await finished(engine.client, [[call("one"), call("two")]])
    await engine.client.jobs.retry((await ended(engine.client, "failing")).job_id)
    await engine.settle()
    assert [path for path in await paths(engine, spans) if " > " in path] == [
        "command job.retry > job failing",
        "command job.spawn > job failing",
        "command tree.append > job tool:one",
        "command tree.append > job tool:one > job tool:two",
    ]


async def test_a_traceparent_on_the_wire_is_no_part_of_the_commands_content(app, start, spans):
    app.job(name="idle")(lambda ctx: None)
    engine = await start()
    spawn = {"handler": "idle", "key": "k", "command_id": "c"}
    first = await engine.client.command("job.spawn", **spawn, traceparent=f"00-{TRACE}-{SPAN}-01")
    assert await engine.client.command("job.spawn", **spawn) == first
    assert await spawned(engine.client, "idle", key="k") == first["job_id"]
    await engine.client.command("job.spawn", handler="idle", traceparent=f"00-{TRACE}-{SPAN}-00")
    with refused("invalid", "W3C traceparent", field="traceparent"):
        await engine.client.command("job.spawn", handler="idle", traceparent="00-1-2-01")
    await engine.settle()
    await engine.restart()
    [sampled] = [span for span in spans() if span.name == "job idle"]
    assert (sampled.context.trace_id, sampled.parent.span_id) == (int(TRACE, 16), int(SPAN, 16))


@pytest.mark.parametrize("db", ["postgres"], indirect=True)
async def test_the_blocking_client_takes_the_span_of_its_callers_thread(start, spans):
    engine = await start()

    def view():
        with connect_blocking(engine.url) as client, own_span("view"):
            client.jobs.spawn("nobody")

    await asyncio.to_thread(view)
    assert await paths(engine, spans) == ["view", "view > command job.spawn"]


async def test_without_a_provider_nothing_is_sent_or_stored(app, start):
    app.job(name="idle")(lambda ctx: "done")
    client = (await start()).client
    assert await output_of(client, "idle") == "done"
    assert "traceparent" not in repr(await everything(client.audit.log))
