"""With `every_cause`, `audit.why` follows what ended a wait, and also the work that waited."""

import asyncio

import pytest

from tasktrail.adapters.cli.audit.branches import branches
from tasktrail.projections.audit import why
from tests.support.expecting import everything, refused, spawned
from tests.support.trees import call, user


@pytest.fixture
def db(sqlite_db):
    return sqlite_db


async def causes(client, *subject, limit=3):
    found = await everything(client.audit.why, *subject, every_cause=True, limit=limit)
    positions = [event.position for event in found]
    assert positions == sorted(set(positions), reverse=True)
    return found


def bodies(events, type):
    return [event.body for event in events if event.type == type]


@pytest.mark.parametrize("tool", ["declared", "by_hand"])
async def test_an_approved_call_leads_to_the_approval_and_to_the_message(app, start, tool):
    @app.tool(approval=["bob"])
    def declared():
        return "paid"

    @app.tool
    async def by_hand(ctx):
        await ctx.wait_for_signal("ok", "approval", senders=["bob"])
        return "paid"

    engine = await start()
    alice, bob = engine.client_for("alice"), engine.client_for("bob")
    tree_id = (await alice.trees.append([user("Pay Ann"), call(tool)])).tree_id
    await engine.settle()
    [job] = (await bob.jobs.list(waiting_for="approval")).items
    await bob.jobs.answer(job.job_id, job.waiting_for, True)
    await engine.settle()

    found = await causes(alice, job.job_id)

    direct, *others = branches(
        [event.model_dump(exclude_none=True) | {"cause": event.cause} for event in found]
    )
    assert (direct.events[-1]["type"], direct.events[-1]["by"]) == ("job.signalled", "bob")
    assert others[0].effect["type"] == "job.wait_resolved"
    assert others[-1].events[-1]["body"]["content"]["data"] == "Pay Ann"
    plain = await everything(alice.audit.why, job.job_id, limit=2)
    assert [event.position for event in plain] == [one["position"] for one in direct.events]
    assert not any(event.other_causes for event in plain)
    with refused("not_found"):
        await bob.audit.why(tree_id, every_cause=True)


async def test_early_and_parallel_signals_and_each_joined_job_are_causes(app, start, monkeypatch):
    @app.job
    async def child(ctx, input):
        await ctx.sleep("nap", input)
        return input

    @app.job
    async def parent(ctx):
        await asyncio.gather(ctx.wait_for_signal("a", "a"), ctx.wait_for_signal("b", "b"))
        kids = {str(n): (await ctx.spawn("child", key=str(n), input=n)).job_id for n in (1, 2, 3)}
        await ctx.wait_for_dependencies("join", kids)
        await ctx.wait_for_signal("early", "early")

    engine = await start()
    client = engine.client
    job_id = await spawned(client, "parent")
    for name in ("early", "unread", "a", "b"):
        await engine.settle()
        await client.jobs.signal(job_id, name)
    await engine.advance(10)

    found = await causes(client, job_id)

    assert {body["name"] for body in bodies(found, "job.signalled")} == {"early", "a", "b"}
    assert [body.get("output") for body in bodies(found, "job.succeeded")] == [None, 3, 2, 1]
    assert (found[-1].type, found[-1].cause) == ("job.spawned", None)
    assert found == await causes(client, job_id, limit=1000)
    with refused("invalid", field="cursor"):
        await client.audit.why(job_id, every_cause=True, cursor="4-x")

    monkeypatch.setattr(why, "_OPEN_BRANCHES", 1)
    narrow = await causes(client, job_id)
    assert len(narrow) < len(found) and narrow[0].other_causes == found[0].other_causes


async def test_a_cause_that_the_reader_may_not_see_is_not_named(app, start):
    @app.tool
    def echo():
        return "done"

    engine = await start()
    alice = engine.client_for("alice")
    chain = [user("private"), call("echo", acl=["alice", "dave"])]
    tree = await alice.trees.append(chain)
    await engine.settle()
    start_at = (tree.tree_id, tree.node_ids[0][1])

    assert len(await causes(alice, *start_at)) == 2
    [seen] = await causes(engine.client_for("dave"), *start_at)
    assert seen.other_causes is None
