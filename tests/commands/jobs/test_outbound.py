import asyncio

from tasktrail import SendFailed, SendPending
from tests.support.expecting import ended, eventually, output_of, refused, retried, spawned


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
        return [await ctx.call_tool(key, name, {"to": "a"}, once="welcome") for key in "ab"]

    @app.job
    async def to_two(ctx):
        return [await ctx.call_tool(key, "mail", {"to": key}, once="welcome") for key in "xy"]

    client = (await start()).client
    assert (await output_of(client, "twice", input="mail"), sent) == ([1, 1], ["a"])
    assert "used before with other input" in (await ended(client, "to_two")).error.message
    assert sent == ["a", "x"]
    assert "no worker has ever" in (await ended(client, "twice", input="fax")).error.message


async def test_children_that_share_a_key_send_the_same_thing_once_and_nothing_else(app, start):
    sent, entered, go_on = [], [], asyncio.Event()

    async def send(step):
        await go_on.wait()
        sent.append(step.input)
        return "sent"

    @app.job
    async def sender(ctx, to):
        entered.append(to)
        return await ctx.send_once("mail", send, to)

    @app.job
    async def parent(ctx, recipients):
        children = [{"handler": "sender", "input": to} for to in recipients]
        results = await ctx.wait_for_batch((await ctx.spawn_children("all", children)).batch_id)
        return sorted(one.output or one.error.code for one in results)

    client = (await start()).client
    job_id = await spawned(client, "parent", input=["ann"] * 3)
    await eventually(lambda: len(entered) == 3)
    await client.jobs.get(job_id)
    go_on.set()
    assert (await client.jobs.result(job_id), sent) == (["sent"] * 3, ["ann"])
    assert await output_of(client, "parent", input=["a", "b", "c"]) == ["conflict"] * 2 + ["sent"]
    assert len(sent) == 2


async def test_a_send_that_is_settled_as_not_sent_is_sent_once_by_the_retry(app, start):
    tries, began = [], asyncio.Event()

    async def send(step):
        tries.append(step.idempotency_key)
        began.set()
        await asyncio.sleep(3600 if len(tries) == 1 else 0)
        return "sent"

    @app.job
    async def sender(ctx):
        return [await ctx.send_once("mail", send), await ctx.send_once("mail", send)]

    engine = await start()
    job_id = await spawned(engine.client, "sender")
    await began.wait()
    await engine.restart()
    client = engine.client
    assert (await client.jobs.wait(job_id, timeout=90)).error.code == "send_pending"
    error = {"code": "not_sent", "message": "the provider has no trace of it"}
    await client.command("outbound.settle", send_id=tries[0], error=error)
    assert (await retried(client, job_id)).output == ["sent", "sent"]
    assert tries == [tries[0]] * 2
    assert [one.status for one in (await client.tasks.outbound()).items] == ["sent"]
    assert (await client.projections.verify()).ok


async def test_a_pending_send_stays_pending_on_every_entry_and_a_later_call_looks_again(app, start):
    began = asyncio.Event()

    async def send(step):
        began.set()
        await asyncio.Event().wait()

    @app.job
    async def sender(ctx):
        try:
            return await ctx.send_once("mail", send)
        except SendPending as pending:
            await ctx.wait_for_signal("ask", "settled", prompt=pending.send_id)
            return ["was pending", await ctx.send_once("mail", send)]

    engine = await start()
    job_id = await spawned(engine.client, "sender")
    await began.wait()
    await engine.restart()
    await engine.settle()
    send_id = (await engine.client.jobs.get(job_id)).waiting_for.prompt
    await engine.client.command("outbound.settle", send_id=send_id, output="went out")
    await engine.client.jobs.signal(job_id, "settled")
    assert await engine.client.jobs.result(job_id, timeout=90) == ["was pending", "went out"]
