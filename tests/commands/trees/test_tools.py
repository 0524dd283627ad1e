import asyncio
from datetime import date
from typing import Annotated

import pytest
from pydantic import BaseModel, Field

from tasktrail import App, Retry, ToolContext, Unrecoverable, drafts
from tests.support.expecting import eventually, everything, output_of, refused
from tests.support.trees import (
    call,
    calls_of,
    final_shape,
    finished,
    outcome_of,
    shape,
    states,
    user,
    words,
)


class Stay(BaseModel):
    arrival: date
    nights: int = 1


async def test_the_schema_comes_from_the_signature(app, start):
    @app.tool
    def book(
        here: ToolContext, stay: Stay, schema: Annotated[str, Field(description="d")] = "s"
    ) -> Stay:
        """Book a room."""
        assert here.node_id and stay.arrival.year == 2027
        return stay

    client = (await start()).client
    [tool] = [one for one in await client.tools.list() if one.name == "book"]
    assert (tool.description, tool.parameters["required"]) == ("Book a room.", ["stay"])
    assert list(tool.parameters["properties"]) == ["stay", "schema"]
    assert tool.parameters["properties"]["schema"]["description"] == "d"
    stay = {"arrival": "2027-01-02"}
    assert await outcome_of(client, call("book", {"stay": stay})) == stay | {"nights": 1}
    for arguments, saying in [
        ({}, "stay"),
        ({"stay": stay, "extra": 1}, "extra"),
        ({"stay": {"arrival": "soon"}}, "arguments.stay.arrival"),
    ]:
        error = await outcome_of(client, call("book", arguments))
        assert (error["tool"], error["code"]) == ("book", "bad_arguments")
        assert saying in error["message"]


def test_a_misdeclared_tool_is_refused_at_once(app):
    with pytest.raises(TypeError, match="by name"):
        app.tool(name="t")(lambda *words: 1)
    with pytest.raises(TypeError, match="by keyword"):
        app.tool("t")
    with pytest.raises(ValueError, match="already has a tool"):
        app.tool(name="echo")(lambda: 1)
    with refused("invalid", field="name"):
        app.tool(lambda: 1)
    with refused("invalid", field="hide_from"):
        app.tool(name="t", hide_from="llm")(lambda: 1)


async def test_arguments_are_defaults_then_settings_then_own_then_references(app, start):
    app.tool(name="mix")(lambda a=1, b=1, c=1, d=1, options=None: [a, b, c, d, options])
    client = (await start()).client
    settings = {"mix": {"b": 2, "c": 2, "d": 2, "options": {"lost": True}}}
    first = await client.trees.append(drafts.structured({"n": 4}), tool_settings=settings)
    source, tree_id = first.node_ids[0][0], first.tree_id
    draft = call("mix", {"c": 3, "options": {"own": 3}}, use={"d": source, "options.base": source})
    assert await outcome_of(client, draft, tree_id=tree_id) == [
        *(1, 2, 3, {"n": 4}),
        {"own": 3, "base": {"n": 4}},
    ]
    assert (await client.trees.get(tree_id))[1].content.data == draft["content"]["data"]
    [prepared] = await everything(client.audit.log, tree_id=tree_id, type="call.prepared")
    assert (prepared.body["defaults"], prepared.body["settings"]) == ({"a": 1}, ["b"])


async def test_a_large_reference_reaches_the_tool(app, start):
    app.tool(name="length")(lambda text: len(text))
    client = (await start()).client
    first = await client.trees.append(user("é" * 1_000_000))
    draft = call("length", use={"text": first.node_ids[0][0]})
    assert await outcome_of(client, draft, tree_id=first.tree_id) == 1_000_000


async def test_what_a_tool_gets_wrong_becomes_an_error_node(app, start):
    app.tool(name="nan")(lambda: {"x": float("nan")})
    client = (await start()).client
    assert "value.x is nan" in (await outcome_of(client, call("nan")))["message"]
    for chains, shown, saying in [
        ([user("a"), {"role": "user"}], "expand{!invalid_output}", "chains[1].content"),
        ([user("a"), drafts.attachments(["A" * 43])], "expand{!not_found}", "no file"),
        (call("echo", use={"value": "A" * 43}), "expand{echo{!bad_arguments}}", "has no node"),
    ]:
        tree_id = await finished(client, call("expand", {"chains": chains}))
        assert await shape(client, tree_id) == shown
        assert saying in (await client.trees.get(tree_id))[-1].content.data["message"]


async def test_the_entry_node_follows_a_result_or_an_error(app, start):
    @app.tool
    async def entry(ctx):
        seen = await ctx.get_execution_task_chain(limit=2)
        return ctx.create_subtasks_result(ctx.message(f"saw:{seen[0].content.type}"))

    @app.tool
    async def hopeless(ctx):
        def give_up(step):
            raise Unrecoverable("no key")

        await ctx.step("try", give_up, retry=Retry(3))

    client = (await start()).client
    chain = [
        call("echo", {"value": 1}),
        call("boom"),
        call("echo", {"value": 2}, label=["no-entry"]),
        call("hopeless"),
    ]
    assert await final_shape(client, chain, entry_node="entry") == (
        "echo{1 entry{saw:toolresult}} boom{!exception entry{saw:error}} echo{2} "
        "hopeless{!unrecoverable}"
    )


async def test_the_fifth_equal_error_since_the_user_spoke_ends_the_loop(app, start):
    @app.tool
    def stubborn(ctx):
        return ctx.create_subtasks_result(call("boom", {"why": f"request {ctx.job_id} failed"}))

    engine = await start()
    for turn in (1, 2):
        said = await engine.client.trees.say("go", key="chat", entry_node="stubborn")
        nodes = await engine.client.trees.get(said.tree_id)
        assert (said.status, said.answer) == ("failed", nodes[-1])
        assert words(nodes).count("!exception") == 5 * turn
        await engine.restart()


async def test_an_entry_node_that_returns_a_plain_value_does_not_loop_for_ever(client):
    said = await client.trees.say("go", entry_node="echo")
    assert words(await client.trees.get(said.tree_id)) == "go" + " echo null" * 5


async def test_an_unknown_tool_is_an_error_after_a_grace_and_an_absent_one_is_waited_for(engine):
    never = (await engine.client.trees.append(call("never"))).tree_id
    late = (await engine.client.trees.append(call("late"))).tree_id
    assert await states(engine.client, late) == {"late": "awaiting_tool"}
    deployed = App()
    deployed.tool(name="late")(lambda: "here")
    await engine.restart(deployed)
    away = (await engine.client.trees.append(call("echo"))).tree_id
    await engine.advance(3600)
    assert await shape(engine.client, never) == "never{!unknown_tool}"
    assert await shape(engine.client, late) == "late{here}"
    assert await states(engine.client, away) == {"echo": "queued"}


async def test_a_tool_times_out_after_ten_minutes_of_running_and_not_of_waiting(app, start):
    began = asyncio.Event()

    @app.tool
    async def slow(ctx):
        await ctx.sleep("days", 3 * 86_400)
        began.set()
        await asyncio.Event().wait()

    engine = await start()
    tree_id = (await engine.client.trees.append(call("slow"))).tree_id
    await engine.settle()
    await engine.advance(3 * 86_400, settle=False)
    await began.wait()
    await engine.advance(599, settle=False)
    assert await states(engine.client, tree_id) == {"slow": "running"}
    await engine.advance(2, settle=False)
    await engine.client.trees.wait(tree_id, timeout=90)
    assert await shape(engine.client, tree_id) == "slow{!timeout}"


async def test_a_tool_has_steps_and_children_and_sees_one_context_on_each_entry(app, start):
    runs = []
    app.job(name="double")(lambda ctx, n: 2 * n)

    @app.tool
    async def work(ctx):
        context = words(await ctx.get_execution_task_chain())
        await ctx.step("once", lambda step: runs.append("step"))
        child = await ctx.spawn(
            "double", key="d", input=await ctx.call_tool("e", "echo", {"value": 4})
        )
        doubled = (await ctx.wait_for_dependencies("j", {"d": child.job_id}))["d"].output
        await ctx.wait_for_signal("go", "go")
        return [context, doubled]

    engine = await start()
    client = engine.client
    tree_id = (await client.trees.append([call("echo", {"value": "a"}), call("work")])).tree_id
    await engine.settle()
    result = (await client.trees.get(tree_id))[-1]
    await client.trees.append(user("later"), tree_id=tree_id, after=result.id)
    await client.jobs.signal((await calls_of(client, tree_id))[-1].job_id, "go")
    await engine.settle()
    assert (await client.trees.get(tree_id))[-1].content.data == ["echo a work", 8]
    assert runs == ["step"]


async def test_a_job_starts_trees_and_awaits_them_once_for_each_key(app, start):
    @app.tool
    def entry(ctx):
        return ctx.create_subtasks_result(ctx.message("hello"))

    @app.job
    async def driver(ctx):
        made = await ctx.trees.append("make", call("echo", {"value": 7}))
        answer = await ctx.trees.wait("made", made.tree_id)
        turn = await ctx.trees.say("ask", "hi", entry_node="entry")
        held = await ctx.trees.append("held", call("hold"))
        await ctx.sleep("a while", 0.001)
        return [
            answer.content.data,
            turn.answer.content.data,
            await ctx.trees.cancel("c", held.tree_id),
        ]

    @app.job
    async def abandoned(ctx):
        await ctx.trees.wait("w", (await ctx.trees.append("make", call("hold"))).tree_id)

    engine = await start()
    alice = engine.client_for("alice")
    output = asyncio.create_task(output_of(alice, "driver", tags={"t": "1"}))
    await eventually(lambda: everything(alice.jobs.list, waiting_for="sleep"))
    await engine.advance(1)
    assert await output == [7, "hello", 1]
    assert len(await everything(alice.trees.list, tags={"t": "1"})) == 3

    job = await alice.jobs.spawn("abandoned")
    await engine.settle()
    tree_id = (await alice.jobs.get(job.job_id)).waiting_for.subject
    await alice.jobs.cancel(job.job_id)
    assert await shape(alice, tree_id) == "hold{!cancelled}"


async def test_a_clients_tool_serves_its_own_trees_while_it_is_connected(engine):
    alice, bob = engine.client_for("alice"), engine.client_for("bob")
    own = App()

    @own.tool
    async def screen(ctx, wait=False):
        if wait:
            await ctx.wait_for_signal("w", "w")
        return words(await ctx.get_execution_task_chain())

    async with alice.tools.offer(own):
        assert await outcome_of(alice, [user("x" * 300_000), call("screen")]) == (
            f"{'x' * 300_000} screen"
        )
        assert [one.name for one in await alice.tools.list() if one.client] == ["screen"]
        assert "screen" not in [one.name for one in await bob.tools.list()]
        foreign = (await bob.trees.append(call("screen"))).tree_id
        open_call = (await alice.trees.append(call("screen", {"wait": True}))).tree_id
        await engine.advance(6)
    assert await shape(bob, foreign) == "screen{!unknown_tool}"
    assert await shape(alice, open_call) == "screen{!client_gone}"
    assert not [one for one in await alice.tools.list() if one.client]

    own.tool(name="echo")(lambda: "mine")
    with refused("conflict", "a worker's tool", field="name"):
        async with alice.tools.offer(own):
            pass
    with refused("forbidden", "worker role"):
        await alice.command("tool.register", name="for_everyone")


async def test_a_tool_can_end_its_subtasks_with_a_call_of_the_entry_node(app, start):
    @app.tool
    def hand_over(ctx):
        return ctx.create_subtasks_result(ctx.entry_call({"word": "over"}))

    @app.tool
    def entry(ctx, word):
        return ctx.create_subtasks_result(ctx.message(word))

    client = (await start()).client
    options = {"entry_node": "entry", "timeout": 60}
    assert (
        await client.trees.run_tasks(call("hand_over"), "message", **options)
    ).content.data == "over"
    assert "no entry_node" in (await outcome_of(client, call("hand_over")))["message"]
