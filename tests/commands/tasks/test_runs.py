import pytest

from tasktrail import RunFailed, SendFailed, Unrecoverable
from tests.support.database import on_both_databases
from tests.support.expecting import everything, refused
from tests.support.tasks import (
    DAILY,
    DAY,
    MONDAY,
    created,
    result_of,
    runs_of,
    statuses_of,
)


@pytest.fixture
def app(app):
    @app.tool
    async def slow(ctx):
        await ctx.sleep("nap", 60)
        seen = await ctx.get_execution_task_chain()
        said = [node.content.data for node in seen if node.role == "user"]
        return ctx.create_subtasks_result(ctx.message(" + ".join(said)))

    @app.job
    async def family(ctx):
        child = await ctx.spawn("hold", key="child")
        await ctx.trees.append("tree", {"role": "function", "content": CALL})
        await ctx.wait_for_dependencies("j", {"child": child.job_id})

    return app


CALL = {"type": "functioncall", "data": {"name": "slow", "arguments": {}}}


@on_both_databases
async def test_an_agentic_run_is_paused_interjected_and_recorded_with_nobody_waiting(engine):
    client = engine.client
    task_id = await created(client, None, entry_node="slow")
    run = await client.tasks.execute(task_id)
    await engine.settle()
    await run.pause()
    await run.interject("and refunds")
    await engine.advance(DAY)
    with pytest.raises(TimeoutError):
        await run.result(timeout=0)
    assert (await run.get()).paused
    await run.resume()
    await engine.advance(60)
    await engine.restart()
    run = engine.client.tasks.run(run.run_key)
    assert await run.result() == "do it + and refunds"
    info = await run.get()
    assert (info, info.duration_s) == (await run.wait(), DAY + 60)
    assert (await engine.client.tasks.instances(task_id)).items[0].info == info.result_summary
    assert await run.stop() == "completed"
    with refused("conflict", reason="completed"):
        await run.interject("too late")


async def test_priority_pause_and_stop_reach_all_the_work_of_a_run(engine, client):
    run = await client.tasks.execute(
        await created(client, "family", priority="urgent"), tags={"a": "b"}
    )

    async def jobs():
        found = await everything(client.jobs.list, tags={"a": "b"})
        assert len(found) == 3
        return {(job.status, job.paused, job.priority) for job in found}

    await engine.settle()
    await run.pause()
    assert await jobs() == {("suspended", True, 2)}
    assert await run.stop("enough") == "cancelled"
    assert await jobs() == {("cancelled", False, 2)}
    with pytest.raises(RunFailed, match="was cancelled by local: enough"):
        await run.result()


async def test_urgent_runs_go_first(app, start):
    order = []
    app.job(name="note")(lambda ctx: order.append(ctx.run.name))
    engine = await start(now=MONDAY, concurrency=1)
    for priority in ("low", "normal", "urgent", "high"):
        await engine.client.tasks.create(
            priority, "d", entrypoint="note", repeat=DAILY, priority=priority
        )
    await engine.advance(DAY)
    assert order == ["urgent", "high", "normal", "low"]


async def test_a_run_ends_as_its_tree_or_job_does(app, start):
    @app.tool
    def hopeless():
        raise Unrecoverable("no key")

    app.tool(name="odd")(lambda ctx: ctx.create_subtasks_result(ctx.error(["any", "data"])))
    engine = await start()
    client = engine.client
    for entry_node in ("hopeless", "odd", None, "slow"):
        await client.tasks.execute(await created(client, None, entry_node=entry_node))
    await client.tasks.execute(task_id := await created(client, "hold"))
    await engine.advance(10)
    *_, slow, held = await runs_of(client)
    await client.trees.cancel(slow.tree_id)
    await client.jobs.cancel(held.job_id)
    assert [(run.state, run.error.code) for run in await runs_of(client)] == [
        *(("failed", code) for code in ("unrecoverable", "error", "unknown_tool")),
        *[("cancelled", "cancelled")] * 2,
    ]
    assert await statuses_of(client, task_id) == ["cancelled", "scheduled"]


@on_both_databases
async def test_a_send_happens_once_in_each_run_whichever_of_its_jobs_asks(app, start):
    sent = []

    @app.tool
    async def mail(ctx):
        with pytest.raises(SendFailed):
            await ctx.send_once("bounce", lambda step: 1 / 0)
        return await ctx.send_once("hello", lambda step: sent.append(ctx.run.run_key) or len(sent))

    app.tool(name="twice")(
        lambda ctx: ctx.create_subtasks_result([ctx.tool_call("mail", label=["no-entry"])] * 2)
    )
    client = (await start()).client
    task_id = await created(client, None, entry_node="twice")
    assert [await result_of(client, task_id) for _ in "12"] == [1, 2]
    ledger = (await client.tasks.outbound(task_id=task_id, status="sent")).items
    assert [(one.run_key, one.output) for one in ledger] == [(sent[0], 1), (sent[1], 2)]
    by_status = await client.tasks.aggregate("outbound", group_by="status", run_key=sent[0])
    assert [(one.group["status"], one.value) for one in by_status] == [("failed", 1), ("sent", 1)]


async def test_a_stored_function_runs_in_the_sandbox_with_input_and_the_runs_context(app, start):
    app.tool(name="double")(lambda n: 2 * n)
    engine = await start()
    client, code = engine.client, "[call_tool('double', {'n': input}), run['content']]"
    stored = {"name": "f", "code": code, "input_schema": {"type": "integer"}}
    function_id = await client.tasks.store_function(**stored)
    assert await client.tasks.store_function(**stored) == function_id
    assert await client.tasks.store_function(**stored | {"code": "1"}) != function_id
    assert (await client.tasks.function(function_id)).code == code
    for bad, cause in [("x = 1\nif x\n", "line 2"), ("1\0", "null"), ("-" * 30_000 + "1", "deep")]:
        with refused("invalid", cause, field="code", reason="syntax"):
            await client.tasks.store_function("bad", bad)
    await client.tasks.store_function("not run", "while True:\n    await nothing()")
    assert len((await client.audit.log(type="function.stored")).items) == 3
    with refused("invalid", field="input"):
        await created(client, function_id, input="4")
    with refused("not_found"):
        await engine.client_for("bob").tasks.function(function_id)
    with refused("not_found", field="entrypoint"):
        await created(engine.client_for("bob"), function_id, input=4)
    await created(client, function_id, input=4, trigger={"medium": "m", "judge": "none"})
    [started] = await client.tasks.receive("m", "r", content="hi")
    assert await client.tasks.run(started.run_key).result(timeout=90) == [8, "hi"]
