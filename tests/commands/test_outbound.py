import asyncio

from tasktrail import SendFailed, SendPending
from tests.support.expecting import ended, output_of, refused, spawned


async def test_a_key_is_sent_once_among_the_jobs_of_one_root(app, start):
    sent = []

    def send(step):
        sent.append(step.input)
        return 1 / step.input

    @app.job
    async def sender(ctx, n):
        try:
            return await ctx.send_once("mail", send, n)
        except SendFailed as failed:
            return failed.error.message

    @app.job
    async def parent(ctx, n):
        outputs = []
        for key in "ab":
            child = await ctx.spawn("sender", key=key, input=n)
            outputs.append((await ctx.wait_for_dependencies(key, {key: child.job_id}))[key].output)
        return outputs

    client = (await start()).client
    assert await output_of(client, "parent", input=2) == [0.5, 0.5]
    assert await output_of(client, "parent", input=0) == ["ZeroDivisionError: division by zero"] * 2
    assert sent == [2, 0]


async def test_a_send_that_was_interrupted_is_pending_until_a_person_settles_it(app, start):
    sent, began = [], asyncio.Event()

    async def send(step):
        sent.append(step.idempotency_key)
        began.set()
        await asyncio.Event().wait()

    @app.job
    async def sender(ctx):
        try:
            return await ctx.send_once("mail", send)
        except SendPending as pending:
            await ctx.wait_for_signal("ask", "settled", prompt=pending.send_id)
            raise

    engine = await start()
    job_id = await spawned(engine.client_for("alice"), "sender")
    await began.wait()
    await engine.restart()
    await engine.settle()
    alice = engine.client_for("alice")
    operation = {"send_id": (await alice.jobs.get(job_id)).waiting_for.prompt}
    with refused("not_found"):
        await engine.client_for("bob").command("outbound.settle", **operation)
    await alice.command("outbound.settle", **operation, output="it went out")
    with refused("conflict", "already recorded"):
        await alice.command("outbound.settle", **operation)
    await alice.jobs.signal(job_id, "settled")
    assert await alice.jobs.result(job_id, timeout=90) == "it went out"
    assert sent == [operation["send_id"]]


async def test_a_tool_can_be_called_at_most_once(app, start):
    sent = []
    app.tool(name="mail")(lambda to: sent.append(to) or len(sent))

    @app.job
    async def twice(ctx, name):
        return [await ctx.call_tool(key, name, {"to": key}, once="welcome") for key in "ab"]

    client = (await start()).client
    assert (await output_of(client, "twice", input="mail"), sent) == ([1, 1], ["a"])
    assert "no worker has ever" in (await ended(client, "twice", input="fax")).error.message
