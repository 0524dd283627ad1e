"""What `data.erase` selects, whom it obeys, and what it leaves for those who ask later."""

import asyncio

import pytest

from tasktrail import DependencyFailed
from tests.support.customers import AGENT, PROMPT, tags_of
from tests.support.database import on_both_databases
from tests.support.expecting import ended, refused, spawned
from tests.support.stores import assert_sound, erased, holding, rows_of
from tests.support.trees import calls_of

ZELDA = tags_of("zelda")


async def test_a_bad_or_empty_selector_changes_nothing(client, db):
    job_id = (await ended(client, "echo", tags=ZELDA)).job_id
    before = rows_of(db)
    for code, saying, fields in [
        ("invalid", "needs one of tags, owner", {}),
        ("invalid", "at least one tag", {"tags": {}}),
        ("invalid", "a value for each", {"tags": {"customer": " "}}),
        ("invalid", "owner", {"owner": ""}),
        ("invalid", "an id must stand alone", {"job_id": job_id, "tags": ZELDA}),
        ("invalid", "the contact's owner", {"contact_id": "c"}),
        ("invalid", "unknown field 'tag'", {"tag": ZELDA}),
        ("invalid", "reason", {"tags": ZELDA, "reason": " "}),
        ("invalid", "must not name who", {"tags": ZELDA, "reason": "Zelda@Example.com asked"}),
        ("not_found", "selects nothing", {"tags": {"customer": "zelda"}}),
        ("not_found", "selects nothing", {"tags": ZELDA, "owner": "bob"}),
        ("not_found", "there is no tree", {"tree_id": job_id}),
    ]:
        with refused(code, saying):
            await client.command("data.erase", **{"reason": "request 7"} | fields)
    assert rows_of(db) == before


async def test_only_an_eraser_erases_and_it_can_read_nothing(engine, client):
    alice, bob = engine.client_for("alice"), engine.client_for("bob")
    job_id = (await ended(alice, "echo")).job_id
    await client.command("role.grant", principal="bob", role="auditor")
    for someone in (alice, bob):
        with refused("forbidden", "eraser role"):
            await someone.data.erase(job_id=job_id, reason="request 7", dry_run=True)
    carol = engine.client_for("carol")
    await client.command("role.grant", principal="carol", role="eraser")
    with refused("not_found"):
        await carol.jobs.get(job_id)
    erasure = await erased(carol, job_id=job_id)
    [listed] = (await bob.data.erasures()).items
    assert (listed.erasure_id, listed.requested_by) == (erasure.erasure_id, "carol")
    assert (listed.status, listed.reason, listed.counts) == ("finished", "request 7", {"jobs": 1})
    with refused("forbidden"):
        await alice.data.erasures()


async def test_a_repeated_command_erases_once_and_a_forgotten_one_is_not_run_again(client):
    spawn = {"handler": "echo", "tags": ZELDA, "command_id": "spawn-1"}
    await client.command("job.spawn", **spawn)
    erase = {"tags": ZELDA, "reason": "request 7", "command_id": "erase-1"}
    first = await client.command("data.erase", **erase)
    with refused("conflict", "cannot be used again", reason="retired", field="command_id"):
        await client.command("job.spawn", **spawn)
    later = await spawned(client, "waiter", tags=ZELDA)
    assert await client.command("data.erase", **erase) == first
    assert (await client.jobs.get(later)).job_id == later


@on_both_databases
async def test_whoever_asks_is_told_that_it_was_forgotten_and_when(shop):
    client = shop.client
    job = await client.jobs.get(key="order-zelda")
    tree_id = (await client.trees.info(key="chat-zelda")).tree_id
    task_id = (await client.tasks.get(key="remind-zelda")).task_id
    [run, *_] = (await client.tasks.runs(task_id=task_id)).items
    waiting = asyncio.create_task(client.jobs.wait(job.job_id, timeout=90))
    erasure = await client.data.erase(tags=ZELDA, reason="request 7")
    # Once while the rows are still there, and once when they are gone.
    for _ in range(2):
        for ask in (
            lambda: client.jobs.get(job.job_id),
            lambda: client.jobs.get(key="order-zelda"),
            lambda: client.jobs.steps(job.job_id),
            lambda: client.jobs.retry(job.job_id),
            lambda: client.trees.info(tree_id),
            lambda: client.trees.get(tree_id),
            lambda: client.trees.say("Hi", tree_id=tree_id),
            lambda: client.tasks.get(task_id),
            lambda: client.query("run.get", run_key=run.run_key),
            lambda: client.audit.why(job.job_id),
            lambda: client.audit.show(tree_id),
            lambda: client.audit.log(task_id=task_id),
        ):
            with refused(
                "not_found", "was forgotten on 2027-01-01 at 00:21 UTC", reason="forgotten"
            ):
                await ask()
        assert (await client.audit.log(tags=ZELDA)).items == []
        assert "zelda" not in str(await client.query("audit.log", bookkeeping=True, limit=1000))
        await client.data.wait(erasure.erasure_id)
    await asyncio.wait([waiting])
    assert waiting.exception() or waiting.result().status == "cancelled"


async def test_keys_of_jobs_and_messages_are_retired_and_those_of_trees_and_tasks_free(shop, model):
    client = shop.client
    old_tree = (await client.trees.info(key="chat-zelda")).tree_id
    for _ in range(2):
        await client.data.erase(tags=ZELDA, reason="request 7")
        with refused("conflict", reason="retired", field="key"):
            await client.jobs.spawn("echo", key="echo-zelda", input="zelda", tags=ZELDA)
        with refused("conflict", reason="retired", field="source_ref"):
            await client.tasks.receive("email", "mail-zelda")
        model.script += ["Who are you?"]
        turn = await client.trees.say("Hi", key="chat-zelda", tags=ZELDA, timeout=90, **AGENT)
        assert turn.turn == 1 and "leaving" not in str(model.requests[-1])
        assert old_tree != turn.tree_id == (await client.trees.info(key="chat-zelda")).tree_id
        made = await client.tasks.create(
            "n", "d", entrypoint="echo", key="remind-zelda", tags=ZELDA
        )
        assert (await client.tasks.get(key="remind-zelda")).task_id == made.task_id


async def test_a_forgotten_send_does_not_go_out_again(app, start):
    sent = []

    @app.job
    async def mailer(ctx):
        await ctx.send_once("welcome", lambda step: sent.append(ctx.job_id))

    @app.job
    async def campaign(ctx):
        await ctx.spawn("mailer", key="first", tags=ZELDA)
        await ctx.wait_for_signal("again", "again")
        second = await ctx.spawn("mailer", key="second")
        await ctx.wait_for_dependencies("join", {"second": second.job_id})

    engine = await start()
    job_id = await spawned(engine.client, "campaign")
    await engine.settle()
    await erased(engine.client, tags=ZELDA)
    await engine.client.jobs.signal(job_id, "again")
    job = await engine.client.jobs.wait(job_id, timeout=90)
    assert len(sent) == 1 and "a send that was forgotten" in job.error.message


async def test_live_work_that_needs_a_forgotten_result_gets_a_clear_error(app, start):
    @app.job
    async def needs(ctx, ids):
        try:
            results = await ctx.wait_for_dependencies("join", ids)
        except DependencyFailed as failed:
            return failed.result.error.code
        await ctx.sleep("later", 60)
        return [one.output for one in results.values()]

    engine = await start()
    client = engine.client
    done = (await ended(client, "echo", input="secret", tags=ZELDA)).job_id
    slow = await spawned(client, "waiter")
    has_read = await spawned(client, "needs", input={"a": done})
    still_waits = await spawned(client, "needs", input={"a": done, "b": slow})
    blocked = await spawned(client, "echo", dependencies={"a": done, "b": slow})
    await engine.settle()
    erasure = await erased(client, tags=ZELDA)
    assert sorted(erasure.copies) == sorted(
        f"job/{one}" for one in (has_read, still_waits, blocked)
    )
    await engine.restart()  # A worker remembers results that it has read.
    client = engine.client
    await engine.advance(3601)
    assert f"job {done} was forgotten on" in (await client.jobs.get(has_read)).error.message
    assert (await client.jobs.get(still_waits)).output == "forgotten"
    assert (await client.jobs.get(blocked)).error.message == f"dependency {done} was forgotten"
    for job_id in (has_read, blocked):
        assert (await client.query("job.graph", job_id=job_id))["job"]["job_id"] == job_id
        assert (await client.audit.why(job_id)).items


async def test_an_id_takes_its_family_and_no_more(shop, db, model):
    client = shop.client
    tree_id = (await client.trees.info(key="chat-zelda")).tree_id
    call = (await calls_of(client, tree_id))[0]
    with refused("invalid", f"erase its tree {tree_id}"):
        await client.data.erase(job_id=call.job_id, reason="request 7")
    model.script += ["Hello again, zelda.", "Bye again, zelda."]
    await client.trees.replay(tree_id)
    await client.budgets.set(tree_id=tree_id, tokens=10**6)
    counts = (await erased(client, tree_id=tree_id)).counts
    assert (counts["trees"], counts["files"], counts["budgets"]) == (2, 1, 1)
    assert not holding(db, "diary of zelda") and not holding(db, "again, zelda")
    assert holding(db, PROMPT) and (await client.jobs.get(key="order-zelda")).status == "suspended"

    # The job of a run takes the run, since that has its result.
    inbox = await client.tasks.get(key="inbox")
    [run] = (await client.tasks.runs(task_id=inbox.task_id, tags=ZELDA)).items
    assert (await erased(client, job_id=run.job_id)).counts == {"jobs": 1, "runs": 1}
    assert (
        not holding(db, 'answered \\"from zelda') and await client.tasks.get(key="inbox") == inbox
    )

    task_id = (await client.tasks.get(key="remind-zelda")).task_id
    assert (await erased(client, task_id=task_id)).counts == {"jobs": 2, "runs": 2, "tasks": 1}
    order = (await client.jobs.get(key="order-zelda")).job_id
    await client.jobs.cancel(order)
    retry = await client.jobs.retry(order)
    assert (await erased(client, job_id=retry.job_id)).counts == {"jobs": 3, "sends": 1}
    assert not holding(db, "passport of zelda") and holding(db, "passport of yusuf")
    await assert_sound(client)


@on_both_databases
async def test_an_owner_goes_with_its_files_contacts_and_budgets(engine, client, db):
    for name in ("alice", "bob"):
        one = engine.client_for(name)
        await one.files.register(b"the same bytes" * 50_000, name=f"notes of {name}")
        await one.tasks.save_contact(f"friend of {name}", f"{name}@example.com")
        await one.budgets.set(owner=name, tokens=10)
        for _ in range(2):
            file_id = (await one.files.register(b"shared", name="both")).file_id
            await ended(one, "echo", key="k", input=["x" * 300_000, file_id])
    counts = (await erased(client, owner="alice")).counts
    assert counts == {"budgets": 1, "contacts": 1, "files": 2, "jobs": 1}
    assert holding(db, "alice") == []
    bob = engine.client_for("bob")
    assert await bob.files.read(file_id) == b"shared"
    assert len((await bob.jobs.get(key="k")).output[0]) == 300_000
    await assert_sound(client)
    await erased(client, owner="bob")
    assert holding(db, "x" * 1000) == holding(db, "the same bytes") == []


@on_both_databases
async def test_a_contact_goes_with_their_messages_and_the_directory_stays(engine, client, db):
    trigger = {"medium": "email", "judge": "none"}
    task = await client.tasks.create("n", "d", entrypoint="waiter", trigger=trigger, overlap="skip")
    ids = {}
    for name in ["zelda"] * 40 + ["yusuf"]:
        ids[name] = await client.tasks.save_contact(name, f"{name}@example.com", contact_id=name)
    await engine.restart()
    client = engine.client
    for number in range(2):
        await client.tasks.receive("email", f"zelda-{number}", address="zelda@example.com")
    assert (await client.tasks.get(task.task_id)).last_skip.source_ref == "zelda-1"
    counts = (await erased(client, owner="local", contact_id="zelda")).counts
    assert counts == {"contacts": 1, "jobs": 1, "messages": 2, "runs": 1}
    assert holding(db, "zelda") == []
    await assert_sound(client)
    await engine.restart()
    client = engine.client
    await client.tasks.save_contact("someone else", "zelda@example.com")
    assert [one.name for one in (await client.tasks.contacts()).items] == ["yusuf", "someone else"]
    [candidate] = await client.tasks.receive("email", "3", address="yusuf@example.com")
    assert candidate.run_key == f"{task.task_id}-1-trigger"


async def test_a_hold_beats_an_erasure_until_an_admin_releases_it(shop, db):
    client = shop.client
    newsletter = (await client.jobs.get(key="newsletter")).job_id
    await client.command("role.grant", principal="carol", role="eraser")
    carol = shop.client_for("carol")
    unrelated = await carol.data.hold(tags=tags_of("yusuf"), reason="case 1")
    # The first covers the customer's job through its untagged parent. The last covers nothing yet.
    for covers in ({"job_id": newsletter}, {"owner": "local"}, {"tags": ZELDA | {"case": "2"}}):
        hold_id = await carol.data.hold(reason="case 2", **covers)
        await shop.restart()
        client, carol, before = shop.client, shop.client_for("carol"), rows_of(db)
        assert (await carol.data.erase(tags=ZELDA, reason="r", dry_run=True)).holds == [hold_id]
        with refused("conflict", hold_id, reason="held"):
            await carol.data.erase(tags=ZELDA, reason="request 7")
        with refused("forbidden", "admin"):
            await carol.data.release(hold_id)
        assert rows_of(db) == before
        await client.data.release(hold_id)
    assert [one.hold_id for one in await carol.data.holds()] == [unrelated]
    await client.budgets.set(tags=ZELDA, tokens=5)
    await client.data.set_retention(10, tags=ZELDA)
    await erased(carol, tags=ZELDA)
    assert holding(db, "zelda") == [] and await client.data.retention() == []
    with refused("not_found", "there is no job"):
        await carol.data.hold(job_id="nothing", reason="case 3")


@pytest.mark.parametrize("db", ["postgres"], indirect=True)
async def test_work_that_keeps_growing_is_taken_whole(app, start, db):
    @app.job
    async def busy(ctx):
        for number in range(10**6):
            await ctx.step(f"step-{number}", lambda step: "zelda")
            await ctx.spawn("echo", key=str(number), input="zelda")

    engine = await start()
    job_id = await spawned(engine.client, "busy", tags=ZELDA)
    while len((await engine.client.jobs.steps(job_id)).items) < 20:
        await asyncio.sleep(0.01)
    await erased(engine.client, job_id=job_id)
    await engine.settle()
    assert holding(db, "zelda") == [] and (await engine.client.jobs.list()).items == []
    await assert_sound(engine.client)


async def test_the_space_is_listed_by_owner_and_handler(shop):
    largest, *rest = (await shop.client.data.space()).items
    assert (largest.owner, largest.kind, largest.handler) == ("local", "job", "order")
    assert largest.bytes > 2 * 300_000 > sum(one.bytes for one in rest)
    assert {"tree", "task", "file"} <= {one.kind for one in rest}


async def test_the_counts_of_ended_jobs_pass_over_what_was_erased(client):
    for tags in (ZELDA, {}, ZELDA, ZELDA, ZELDA, {}, ZELDA):
        await ended(client, "echo", tags=tags)
    await erased(client, tags=ZELDA)
    periods = (await client.query("job.stats"))["periods"]
    assert sum(period["succeeded"] for period in periods) == 2
