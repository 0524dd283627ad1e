"""A misspelled tool or setting is never ignored."""

import pytest

from tasktrail import App, drafts, testing
from tests.support.expecting import refused
from tests.support.trees import call, final_shape, finished, user


@pytest.fixture
def db(sqlite_db):
    return sqlite_db


@pytest.fixture
def app(app):
    @app.tool
    def entryTool(ctx, greeting: str = "hello"):
        return ctx.create_subtasks_result(ctx.message(greeting))

    app.tool(name="anything")(lambda **given: given)
    app.tool(name="payroll", callers=["alice"])(lambda: "paid")

    @app.job
    async def maker(ctx, input):
        await ctx.trees.append("tree", [], tool_settings=input)

    return app


async def test_a_new_tree_refuses_an_unknown_tool_or_setting_with_the_nearest_name(client):
    for settings, field, nearest in (
        ({"entry_tool": {"greeting": "x"}}, "tool_settings.entry_tool", "entryTool"),
        ({"entryTool": {"greting": "x"}}, "tool_settings.entryTool.greting", "greeting"),
    ):
        for attempt in (
            client.trees.say("hi", entry_node="entryTool", tool_settings=settings),
            client.trees.append(user("hi"), tool_settings=settings),
        ):
            with refused("invalid", f"did you mean '{nearest}'", field=field):
                await attempt
        job = await client.jobs.spawn("maker", input=settings)
        assert nearest in (await client.jobs.wait(job.job_id, timeout=60)).error.message
    with refused("invalid", "there are: anything, boom", reason="bad_settings") as refusal:
        await client.trees.append([], tool_settings={"payrol": {}})
    assert "payroll" not in str(refusal.value)
    assert (await client.trees.list()).items == []


async def test_settings_may_be_for_a_stored_tool_or_one_that_takes_any_argument(client):
    chain = [drafts.tool_definition("stored", "a"), call("stored"), call("anything")]
    settings = {"stored": {"a": 1}, "anything": {"b": 2}}
    shape = await final_shape(client, chain, tool_settings=settings)
    assert shape == 'def:stored stored{1} anything{{"b":2}}'


async def test_what_no_worker_could_judge_yet_is_judged_before_the_first_call(app, db):
    cases = {
        "hi": {"entryTool": {"greeting": "hi"}},
        "did you mean 'greeting'": {"entryTool": {"greting": "hi"}},
        "did you mean 'entryTool'": {"entry_tool": {"greeting": "hi"}},
    }
    async with testing.engine(App(sandbox=False), db=db) as early:
        for key, settings in cases.items():
            new = {"key": key, "entry_node": "entryTool", "tool_settings": settings}
            await early.client.command("tree.say", text="?", **new)
    async with testing.engine(app, db=db) as engine:
        await engine.advance(10)
        for key in cases:
            tree_id = (await engine.client.trees.info(key=key)).tree_id
            _, _, outcome = await engine.client.trees.get(tree_id)
            data = outcome.content.data
            assert data == key or (data["code"] == "bad_settings" and key in data["message"])


async def test_an_archive_may_have_settings_of_absent_tools_but_no_misspelled_ones(engine):
    trees = engine.client.trees
    archive = await trees.export_archive(await finished(engine.client, user("hi")))
    statuses = []
    for settings in ({"elsewhere": {"a": 1}}, {"entry_tool": {"greeting": "x"}}):
        copy = await trees.import_archive(archive, entry_node="entryTool", tool_settings=settings)
        await engine.client.command("tree.say", tree_id=copy.tree_id, text="?")
        await engine.advance(10)
        statuses.append((await trees.turn(copy.tree_id, 1)).status)
    assert statuses == ["answered", "failed"]
