"""`question.list`, and the other queries by which the console finds things."""

from tasktrail import drafts
from tests.support.expecting import refused
from tests.support.manual_worker import claim_with, error


async def started(client, **options):
    await client.command("handler.register", name="h")
    await client.jobs.spawn("h", **options)
    return await claim_with(client)


async def keys(client, **fields):
    items = (await client.query("question.list", **fields))["items"]
    return {one["wait"]["key"]: one["may_answer"] for one in items}


async def test_each_caller_gets_the_questions_that_it_may_see(start):
    engine = await start()
    admin, alice, bob, carol = engine.client, *map(engine.client_for, ("alice", "bob", "carol"))
    await admin.command("team.add_member", team="legal", principal="bob")
    await admin.command("handler.register", name="h")
    await alice.jobs.spawn("h", title="Secret")
    lease = await claim_with(admin)
    await lease.ask("own")
    await lease.sleep("nap", 60)
    await lease.ask("legal", senders=["team:legal"])

    assert await keys(alice, to_me=True) == {"own": True}
    assert await keys(alice) == {"own": True, "legal": False}
    assert await keys(bob, to_me=True) == await keys(bob) == {"legal": True}
    assert await keys(admin) == {"own": True, "legal": False}
    assert await keys(admin, to_me=True) == await keys(carol) == {}
    assert "Secret" not in str(await bob.query("question.list"))
    with refused("not_found"):
        await keys(bob, job_id=lease.job_id)

    first = await alice.query("question.list", limit=1)
    assert await keys(alice, cursor=first["next"]) == {"legal": False}
    await alice.jobs.signal(lease.job_id, "go")
    assert await keys(alice) == {"legal": False}
    await alice.jobs.cancel(lease.job_id)
    assert await keys(alice) == await keys(bob) == {}


async def test_a_job_has_the_questions_of_its_children_and_its_retry_keeps_them(start):
    client = (await start()).client
    await (await started(client)).ask("elsewhere")
    parent = await started(client)
    await parent("spawn", handler="h", key="child")
    await (await claim_with(client)).ask("below")
    assert await keys(client, job_id=parent.job_id) == {"below": True}

    await parent("fail", error=error(retryable=False))
    replies = [await client.jobs.retry(parent.job_id) for _ in range(2)]

    assert [reply.is_new for reply in replies] == [True, False]
    assert await keys(client, job_id=replies[0].job_id) == {"below": True}


async def test_the_retries_of_one_job_or_of_many_are_found(start):
    jobs = (await start()).client.jobs
    ids = [(await jobs.spawn("h")).job_id for _ in range(3)]
    for job_id in ids:
        await jobs.cancel(job_id)
    retries = [(await jobs.retry(job_id)).job_id for job_id in ids[:2]]

    async def found(retry_of):
        return [job.job_id for job in (await jobs.list(retry_of=retry_of)).items]

    assert await found(ids[1]) == retries[1:]
    assert await found([*ids, *(f"other-{n}" for n in range(97))]) == retries
    assert await found([ids[2], *retries]) == []
    with refused("invalid"):
        await found([])


async def test_text_finds_the_start_of_an_id_or_part_of_a_name(start):
    client = (await start()).client
    job_id = (await client.jobs.spawn("Mailer", title="Straße\0 5%", key="K_1", input="hay")).job_id
    await client.jobs.spawn("other", key="kx1")
    tree_id = (await client.trees.append(drafts.message("hay"), key="Übung")).tree_id
    task_id = (await client.tasks.create("Nightly", "d", entrypoint="other")).task_id

    async def found(kind, text):
        page = await getattr(client, f"{kind}s").list(text=text)
        return [getattr(one, f"{kind}_id") for one in page.items]

    for text in (job_id[:8].upper(), "STRASSE", "5%", "k_1", "mail"):
        assert await found("job", text) == [job_id], text
    assert await found("tree", tree_id[:8]) == await found("tree", "üB") == [tree_id]
    assert await found("task", task_id[:8]) == [task_id]
    assert await found("job", "hay") == await found("job", job_id[4:14]) == []


async def test_positions_are_those_of_the_own_events_or_an_even_choice_of_them(start):
    engine = await start()
    client = engine.client
    lease = await started(client)
    for number in range(8):
        await lease.step(f"s{number}")
        await client.jobs.spawn("other")
    own = [one.position for one in (await client.audit.log(job_id=lease.job_id)).items]

    assert await client.query("audit.positions", id=lease.job_id) == {"positions": own, "count": 10}
    for limit, places in ((2, [0, 9]), (4, [0, 3, 6, 9]), (6, [0, 2, 4, 6, 8, 9])):
        found = await client.query("audit.positions", id=lease.job_id, limit=limit)
        assert found["positions"] == [own[place] for place in places]
    with refused("not_found"):
        await engine.client_for("carol").query("audit.positions", id=lease.job_id)
