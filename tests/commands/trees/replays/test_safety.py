"""No tool runs in a replay, whoever drives its tree, and whatever its live tools start."""

import pytest

from tasktrail import App, drafts
from tests.support.agent import calling, dialogue
from tests.support.expecting import eventually, refused
from tests.support.replays import AGENT, calls, converse, difference, replayed
from tests.support.trees import call, finished, outcome_of, shape, user

LOOKUP, REFUND = calls(("lookup", 1)), calls(("refund", 1))


@pytest.fixture
def app(app):
    @app.tool
    async def delegate(ctx):
        child = await ctx.spawn("agent", key="agent", objective="Settle it.")
        return (await ctx.wait_for_dependencies("join", {"it": child.job_id}))["it"].output

    @app.tool
    async def relay(ctx, tool):
        return await ctx.call_tool("call", tool, {"order": 7})

    @app.tool
    def router(ctx):
        asking = ctx.tool_call("chatCompletion", {"allowedTools": ["refund"]})
        return ctx.create_subtasks_result(asking)

    return app


@pytest.fixture
async def original(client, model):
    only = {"use_tool_chooser": False}
    return await converse(client, model, ("a", "Hello."), tool_settings={"entryNode": only})


async def waits(client):
    async def look():
        return (await client.jobs.list(waiting_for="go")).items

    await eventually(look)
    return await look()


async def test_nothing_runs_in_the_tree_later_either(engine, client, model, ran, original):
    tree_id = (await replayed(client, model, original, "Hello.")).tree_id
    await engine.restart()
    client = engine.client

    model.script += [REFUND]
    turn = await client.trees.say("Refund it.", tree_id=tree_id)
    assert (turn.status, turn.answer.content.data["code"]) == ("failed", "diverged")
    creating = call("createTask", {"name": "n", "description": "d"})
    for chain in (call("refund", {"order": 1}), creating):
        assert (await outcome_of(client, chain, tree_id=tree_id))["code"] == "diverged"
    assert ran == [] and (await client.trees.replay_report(tree_id)).status == "completed"


async def test_a_live_tool_runs_only_for_a_call_that_is_not_recorded(client, model, ran):
    original = await converse(client, model, ("a", LOOKUP, "Done."))
    replies = LOOKUP, calls(("lookup", 2)), "Done."
    report = await replayed(client, model, original, *replies, live_tools=["lookup"])
    assert (report.status, ran) == ("completed", ["lookup 1", "lookup 2"])
    assert difference(report) == (1, None, ("lookup", {"order": 2}))


async def test_a_live_tool_cannot_run_another_tool(client, model, ran, original):
    expanding = calling("expand", chains=[[call("hold")], [call("refund", {"order": 1})]])
    report = await replayed(client, model, original, expanding, live_tools=["expand", "hold"])
    assert (report.status, report.diverged_at.name) == ("diverged", "refund")
    assert "hold{!cancelled} | refund{!diverged}" in await shape(client, report.tree_id)

    replies = calling("relay", tool="refund"), calling("relay", tool="lookup"), "Done."
    await replayed(client, model, original, *replies, live_tools=["relay", "lookup"])
    assert "'refund' is not among its live_tools" in dialogue(model.requests[-1])[2]
    assert ran == ["lookup 7"]


async def test_a_live_sub_agent_is_held_to_the_same_rule(engine, client, model, ran, original):
    shortlist = calling("entryNode", allowedTools=["lookup", "refund"])
    replies = calling("delegate"), shortlist, LOOKUP, REFUND
    report = await replayed(client, model, original, *replies, live_tools=["delegate", "lookup"])
    await engine.settle()
    assert (report.status, report.diverged_at.name, ran) == ("diverged", "refund", ["lookup 1"])
    assert report.diverged_at.tree_id != report.tree_id
    assert (await client.trees.list(status="busy")).items == []


async def test_a_custom_entry_node_runs_only_if_it_is_named(client, model, ran):
    turn = "a", REFUND, "Done."
    original = await converse(client, model, turn, entry_node="router", tool_settings=None)
    with refused("invalid", "name it in live_tools", reason="custom_entry_node"):
        await client.trees.replay(original)
    options = {"live_tools": ["router"], "settings": {"model": "new"}}
    report = await replayed(client, model, original, REFUND, "Done.", **options)
    assert report.same_calls and ran == ["refund 1"] and model.requests[-1]["model"] == "new"


async def test_stored_tools_and_those_of_a_client_do_not_run(client, model, ran):
    own = App()
    own.tool(name="mine")(lambda order: ran.append("mine"))
    stored = drafts.tool_definition("stored", "return call_tool('refund', {'order': 9})")
    async with client.tools.offer(own):
        model.script += [calls(("mine", 1)), "Done."]
        original = await finished(client, [stored, user("a"), call("entryNode")], **AGENT)
        assert (await replayed(client, model, original, calls(("mine", 1)), "Done.")).same_calls
        for reply in (calls(("mine", 2)), calling("stored")):
            assert (await replayed(client, model, original, reply)).status == "diverged"
    assert ran == ["mine"]


async def test_a_replay_needs_no_client_and_outlives_a_restart(engine, client, model, ran):
    original = await converse(client, model, ("a", "One."), ("b", REFUND, "Two."))
    await engine.restart()
    client = engine.client
    model.script += [calling("hold"), "One.", REFUND, "Two."]
    started = await client.trees.replay(original, live_tools=["hold"], timeout=0)
    assert (started.status, started.same_calls) == ("running", False)
    [job] = await waits(client)

    await engine.restart()
    await engine.advance(30)
    await engine.client.jobs.signal(job.job_id, "go")
    report = await engine.client.trees.replay_report(started.tree_id)
    assert (report.status, report.replay.answer, ran) == ("completed", "Two.", ["refund 1"])
    assert (report.original.seconds, report.replay.seconds) == (0, 30)


@pytest.mark.parametrize("how", ["cancel", "say"])
async def test_cancelling_or_speaking_ends_a_replay(client, model, how):
    original = await converse(client, model, ("a", "One."), ("b", "Two."))
    model.script += [calling("hold")]
    tree_id = (await client.trees.replay(original, live_tools=["hold"], timeout=0)).tree_id
    await waits(client)
    if how == "cancel":
        await client.trees.cancel(tree_id)
    else:
        model.script += ["Stopped."]
        await client.trees.say("Stop.", tree_id=tree_id, on_busy="cancel")
    assert (await client.trees.replay_report(tree_id)).status == "cancelled"
    assert " b " not in await shape(client, tree_id)
