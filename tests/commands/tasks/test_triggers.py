import asyncio

from tasktrail import NonRetryable
from tasktrail.domain import limits
from tests.support.database import on_both_databases
from tests.support.expecting import output_of, refused
from tests.support.tasks import DAY, created, result_of, runs_of, statuses_of


async def listening(client, entrypoint="echo", medium="email", **trigger):
    return await created(client, entrypoint, trigger={"medium": medium, **trigger})


async def test_the_mechanical_stage_filters_by_medium_and_sender(engine, client):
    tasks = {
        await listening(client): "anyone",
        await listening(client, from_contact_ids=["ann", 7]): "listed",
        await listening(client, omit_contact_ids=["ann"]): "not ann",
        await listening(client, from_contact_ids=["ann"], omit_contact_ids=["ann"]): "nobody",
        await listening(client, medium="sms_message"): "sms",
        await listening(engine.client_for("bob")): "bob's",
    }
    await client.tasks.pause(await listening(client))
    await client.tasks.cancel(await listening(client))
    await client.tasks.save_contact("Ann", ["Ann@example.com"], contact_id="ann")
    await engine.restart()
    for sender, expected in [
        ({}, {"anyone", "not ann"}),
        ({"contact_id": "ann"}, {"anyone", "listed"}),
        ({"address": " ANN@example.com"}, {"anyone", "listed"}),
        ({"address": "who@example.com"}, {"anyone", "not ann"}),
        ({"contact_id": "7"}, {"anyone", "listed", "not ann"}),
    ]:
        found = await engine.client.tasks.receive("Email", str(sender), **sender)
        assert {tasks[one.task_id] for one in found} == expected
    assert await runs_of(engine.client) == []


@on_both_databases
async def test_a_token_is_durable_tied_to_its_task_and_good_once_for_a_day(engine):
    tasks = engine.client.tasks
    task_id, other = await listening(engine.client), await listening(engine.client, medium="fax")
    [first], [second], [third] = [await tasks.receive("email", ref) for ref in ("m1", "m2", "m3")]
    await engine.restart()
    client, token = engine.client, first.trigger_attempt_token
    assert await client.tasks.receive("email", "m1") == [first]
    for task, wrong in [(task_id, "guess"), (task_id, token[:-1]), (other, token)]:
        with refused("invalid", reason="token_unknown"):
            await client.tasks.execute(task, trigger_attempt_token=wrong)
    await asyncio.gather(
        *(
            result_of(client, task_id, trigger_attempt_token=one.trigger_attempt_token)
            for one in (first, second)
        )
    )
    with refused("conflict", reason="token_used"):
        await client.tasks.execute(task_id, trigger_attempt_token=token)
    runs = {run.source_ref: run for run in await runs_of(client)}
    assert runs.keys() == {"m1", "m2"} and runs["m1"].source_type == "trigger"
    assert (await client.tasks.receive("email", "m1"))[0].run_key == runs["m1"].run_key
    assert await statuses_of(client, task_id) == ["completed", "completed", "triggerable"]
    await client.tasks.edit(task_id, trigger={"medium": "email", "from_contact_ids": ["ann"]})
    with refused("stale", reason="activation_revision_mismatch"):
        await client.tasks.execute(task_id, trigger_attempt_token=third.trigger_attempt_token)
    await engine.advance(DAY + 1)
    with refused("stale", reason="token_expired"):
        await client.tasks.execute(task_id, trigger_attempt_token=third.trigger_attempt_token)


async def test_a_judge_decides_and_why_leads_back_to_the_message(app, start):
    @app.job
    async def by_word(ctx, input):
        for one in input["candidates"]:
            if one["description"] in input["message"]["content"]:
                token = one["trigger_attempt_token"]
                await ctx.tasks.execute(token, one["task_id"], trigger_attempt_token=token)

    engine = await start(judge="by_word")
    client = engine.client
    agentic = {"entry_node": "entry", "trigger": {"medium": "email"}}
    urgent = await client.tasks.create("n", "urgent", **agentic)
    await client.tasks.create("n", "invoice", **agentic)
    always = await listening(client, judge="none")
    for ref, text in [("m1", "urgent!"), ("m2", "hello"), ("m1", "urgent!")]:
        await client.tasks.receive("email", ref, content=text, tags={"thread": ref})
    await engine.settle()
    assert len(await runs_of(client, always)) == 2 and len(await runs_of(client)) == 3
    [run] = await runs_of(client, urgent.task_id)
    call = (await client.trees.view(run.tree_id))[0][-1]
    causes = (await client.audit.why(call.job_id)).items
    assert [one.type for one in causes[-6:]] == [
        *("run.started", "task.activated", "inbound.token_used"),
        *("job.claimed", "job.spawned", "inbound.received"),
    ]
    assert causes[-1].body["content"] == "urgent!" and run.tags == {"thread": "m1"}


async def test_a_judge_that_is_asked_again_gets_a_large_message_whole(app, start):
    sizes = []

    @app.job
    async def judge(ctx, input):
        sizes.append(len(input["message"]["content"]))
        raise NonRetryable("not now")

    engine = await start(judge="judge")
    await engine.client.tasks.create(name="t", description="d", trigger={"medium": "email"})
    for _ in range(2):
        await engine.client.tasks.receive(medium="email", source_ref="1", content="x" * 300_000)
        await engine.settle()
    assert sizes == [300_000, 300_000]


async def test_a_judge_is_not_tagged_for_one_customer_when_it_sees_anothers_task(app, start):
    app.job(name="judge")(lambda ctx, input: None)
    client = (await start(judge="judge")).client
    await created(client, trigger={"medium": "email"}, tags={"customer": "b"})
    await client.tasks.receive("email", "m1", tags={"customer": "a", "thread": "m"})
    [judge] = (await client.jobs.list(handler="judge")).items
    assert judge.tags == {"thread": "m"}


async def test_a_run_gets_the_message_and_the_tasks_policy_over_the_contacts(app, start):
    app.job(name="context")(
        lambda ctx: [ctx.run.response_policy, ctx.run.contact_policy, ctx.run.content[:2]]
    )
    client = (await start()).client
    await client.tasks.save_contact("Ann", contact_id="ann", response_policy="be brief")
    trigger = {"medium": "email", "judge": "none"}
    agentic = await created(client, None, entry_node="entry", trigger=trigger, input=[1])
    symbolic = await created(client, "context", trigger=trigger, response_policy="never reply")
    both = await created(client, None, entry_node="entry", trigger=trigger, response_policy="sign")
    yielding = "For this contact, where the policy above does not say otherwise: be brief"
    text = "hi" * 200_000
    found = await client.tasks.receive("email", "m1", contact_id="ann", content=text)
    results = {one.task_id: await client.tasks.run(one.run_key).result() for one in found}
    message = {"medium": "email", "source_ref": "m1", "contact_id": "ann", "content": text}
    assert results == {
        agentic: ["do it", "be brief", [1], message],
        symbolic: ["never reply", "be brief", "hi"],
        both: ["do it", "sign", yielding, message],
    }


async def test_a_judges_tokens_count_for_the_first_run_that_it_starts(app, start):
    @app.job
    async def costly(ctx, input):
        await ctx.record_usage("before", "m", input_tokens=1)
        for one in input["candidates"] if input["message"]["content"] else ():
            token = one["trigger_attempt_token"]
            await ctx.tasks.execute(token, one["task_id"], trigger_attempt_token=token)
        await ctx.record_usage("after", "m", input_tokens=10)

    engine = await start()
    client = engine.client
    for judge in ("none", "costly", "costly"):
        await listening(client, judge=judge)
    candidates = await client.tasks.receive("email", "wanted", content=True)
    first = next(one for one in candidates if one.judge == "costly")
    await client.tasks.receive("email", "unwanted", content=False)
    await engine.settle()
    figures = await client.tasks.aggregate("usage", "sum", "input_tokens", group_by="task_id")
    assert {one.group["task_id"]: one.value for one in figures} == {None: 11, first.task_id: 11}
    assert (await client.query("usage.get", judge="costly"))["calls"] == 4
    assert (await client.projections.verify()).ok


async def test_a_run_cannot_fire_its_own_task_even_from_a_child_or_by_a_message(app, start):
    @app.job
    async def inner(ctx):
        found = await ctx.tasks.command("m", "inbound.receive", medium="email", source_ref="m")
        assert found == {"candidates": []}
        await ctx.tasks.execute("again", ctx.run.task_id)

    @app.job
    async def outer(ctx):
        child = await ctx.spawn("inner", key="c")
        ends = await ctx.wait_for_dependencies(
            "j", {"c": child.job_id}, failure_policy="all_settled"
        )
        return ends["c"].error.message

    @app.job
    async def starter(ctx, task_id):
        return (await ctx.tasks.execute("go", task_id)).run_key

    client = (await start()).client
    task_id = await listening(client, "outer", judge="none")
    run_key = await output_of(client, "starter", input=task_id)
    assert await client.tasks.run(run_key).result() == "a run cannot execute its own task"


@on_both_databases
async def test_contacts_are_an_owners_own(engine, client):
    ann = await client.tasks.save_contact("Änne 100%", ["ann@example.com", "+4930"])
    await client.tasks.save_contact("Bo", "bo@example.com", contact_id="bo")
    with refused("conflict", field="addresses[0]"):
        await client.tasks.save_contact("Twin", "ANN@example.com")
    assert [one.contact_id for one in (await client.tasks.contacts("äNNE 100%")).items] == [ann]
    assert (await engine.client_for("bob").tasks.contacts()).items == []
    await client.tasks.remove_contact(ann)
    with refused("not_found"):
        await client.query("contact.get", contact_id=ann)
    assert [one.name for one in (await client.tasks.contacts()).items] == ["Bo"]
    await client.tasks.save_contact("Ann", "ann@example.com", contact_id=ann)
    assert (await client.query("contact.get", contact_id=ann))["name"] == "Ann"


async def test_a_token_dies_with_its_task_and_a_message_is_copied_within_a_limit(
    client, monkeypatch
):
    task_id = await created(client, key="k", trigger={"medium": "email"})
    [old] = await client.tasks.receive("email", "m1")
    await client.tasks.delete(task_id)
    for key in ("k", "l"):
        await created(client, None, key=key, trigger={"medium": "email", "judge": "None"})
    with refused("invalid", reason="token_unknown"):
        await client.tasks.execute(task_id, trigger_attempt_token=old.trigger_attempt_token)
    monkeypatch.setattr(limits, "COPIED_MESSAGE_BYTES", 100)
    with refused("too_large", field="content"):
        await client.tasks.receive("email", "m2", content="x" * 60)
    assert all(one.run_key for one in await client.tasks.receive("email", "m2", content="x"))
