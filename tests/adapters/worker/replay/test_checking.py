"""Replaying live jobs against new code."""

import asyncio
import json

import pytest

from tasktrail import App, drafts
from tasktrail.adapters.worker import checking
from tests.support.expecting import spawned

ran = []


def note(step):
    ran.append(step.input)
    return step.input


def declared(change=None):
    app = App(sandbox=False)
    app.job(name="child")(lambda ctx: "x" * 300_000)

    @app.job
    async def order(ctx, input: int if change == "input" else str):
        if change == "added" or (change == "patched" and await ctx.patched("added")):
            await ctx.step("added", note)
        if change == "raises":
            raise ValueError("no")
        await ctx.step("price", note, "net" if change == "arguments" else "gross")
        await ctx.record_usage("u", "m", input_tokens=1)
        await ctx.step("outer", lambda step: ctx.now("inner"))
        child = await ctx.spawn("child", key="c")
        await ctx.wait_for_dependencies("c", {"c": child.job_id})
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(ctx.step("slow", lambda step: asyncio.Event().wait()), 0.02)
        if change != "removed":
            await ctx.send_once("mail", note)
        if change == "repeated":
            await ctx.step("price", note, "gross")
        prompt = "Ship it?" if change == "prompt" else "Ship?"
        async with asyncio.timeout(None if change == "unlimited" else 3600):
            asked = ctx.wait_for_signal("ask", "ok", prompt=prompt)
            await asyncio.gather(asked, ctx.sleep("nap", 60))
        await ctx.step("later" if change == "later" else "ship", note)

    @app.tool
    async def approve(ctx, what: str):
        await ctx.wait_for_signal("renamed" if change == "tool" else "ask", "ok", prompt=what)

    return app


@pytest.fixture
def app():
    return declared()


VERDICTS = {
    None: None,
    "later": None,
    "patched": None,
    "input": ("order", "conflict", "input"),
    "arguments": ("order", "conflict", "step 'price'"),
    "prompt": ("order", "conflict", "'ask' was used before with other arguments"),
    "repeated": ("order", "conflict", "already used"),
    "added": ("order", "other_path", "new step 'added', where the job has step 'price'"),
    "removed": ("order", "other_path", "no longer comes to the recorded send 'mail'"),
    "unlimited": ("order", "other_path", "asyncio timeout that is running"),
    "raises": ("order", "other_path", "ValueError: no"),
    "tool": ("tool:approve", "other_path", "new wait 'renamed'"),
}


async def test_each_change_gets_its_verdict_and_nothing_takes_effect(start):
    engine = await start()
    client = engine.client
    await spawned(client, "order", input="tea")
    await client.trees.append(drafts.tool_call("approve", {"what": "tea"}))
    await engine.settle()
    before = (await client.audit.head()).position, len(ran)
    for change, expected in VERDICTS.items():
        findings = [one async for one in checking.check(client._connection, declared(change))]
        unfit = [
            (one.handler, one.verdict, one.detail) for one in findings if one.verdict != "fits"
        ]
        assert len(findings) == 2 and len(unfit) == bool(expected), (change, unfit)
        if expected:
            assert unfit[0][:2] == expected[:2] and expected[2] in unfit[0][2], (change, unfit)
    assert ((await client.audit.head()).position, len(ran)) == before


async def test_the_command_names_each_job_that_does_not_fit(start, db, processes):
    engine = await start()
    job_id = await spawned(engine.client, "order", input="tea")
    await engine.settle()
    code = "from tasktrail import App\napp = App()\napp.job(name='order')(lambda ctx: ctx.now('t'))"
    (processes.folder / "deployed.py").write_text(code)
    arguments = ("job", "check", "deployed:app", "--db", db, "--json")
    done = await asyncio.to_thread(processes.run, *arguments, code=1)
    [finding] = json.loads(done.stdout)["items"]
    assert (finding["job_id"], finding["verdict"]) == (job_id, "other_path")
