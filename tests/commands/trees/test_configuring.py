"""`tree.configure` changes the settings of the calls that have not begun."""

import pytest

from tasktrail import App, drafts, testing
from tests.support.expecting import refused
from tests.support.trees import call, finished, outcome_of, user


@pytest.fixture
def db(request):
    return request.getfixturevalue(f"{getattr(request, 'param', 'sqlite')}_db")


@pytest.fixture
def app(app):
    @app.tool
    def greet(ctx, greeting: str = "hello", times: int = 1):
        return ctx.create_subtasks_result(ctx.message(greeting * times))

    @app.tool
    async def slow(ctx, **given):
        await ctx.wait_for_signal("go", "go")
        return given

    app.tool(name="needy")(lambda first, second: [first, second])
    return app


async def configure(client, tree_id, **changes):
    return await client.trees.configure(tree_id, changes)


@pytest.mark.parametrize("db", ["sqlite", "postgres"], indirect=True)
async def test_changes_merge_and_null_clears_and_the_first_settings_still_pass(engine):
    new = {"key": "k", "entry_node": "greet", "tool_settings": {"greet": {"greeting": "hi"}}}

    async def answer():
        return (await engine.client.trees.say("?", **new)).answer.content.data

    assert await answer() == "hi"
    tree_id = (await engine.client.trees.info(key="k")).tree_id
    await configure(engine.client, tree_id, greet={"times": 2}, needy={"first": 1})
    await engine.restart()
    client = engine.client
    assert await answer() == "hihi"
    assert await configure(client, tree_id, greet={"greeting": None}, needy=None) == {
        "greet": {"times": 2}
    }
    assert await answer() == "hellohello"

    [listed] = (await client.trees.list(status="idle")).items
    assert listed == await client.trees.info(tree_id) == (await client.audit.show(tree_id)).tree
    assert (listed.tool_settings, listed.turns) == ({"greet": {"times": 2}}, 3)
    await client.trees.say("?", key="k", tool_settings=listed.tool_settings)
    with refused("conflict", "tree.configure"):
        await client.trees.say("?", key="k", tool_settings={"greet": {"times": 3}})
    await configure(client, tree_id, greet={"times": 2})
    assert len((await client.audit.log(tree_id=tree_id, type=["tree.configured"])).items) == 2


@pytest.mark.parametrize("first", [None, {"slow": {"a": 0}}])
async def test_a_call_that_has_begun_keeps_its_arguments_and_audit_shows_them(
    engine, client, first
):
    tree = await client.trees.append([call("slow")] * 3, tool_settings=first)
    job_ids = []
    for number in (1, 2, 3):
        await engine.settle()
        [job] = (await client.jobs.list(waiting_for="go")).items
        await configure(client, tree.tree_id, slow={"a": -1})
        await configure(client, tree.tree_id, slow={"a": number})
        await client.jobs.signal(job.job_id, "go")
        job_ids.append(job.job_id)
    await client.trees.wait(tree.tree_id)

    expected = [{"a": 0} if first else {}, {"a": 1}, {"a": 2}]
    assert [node.content.data for node in (await client.trees.get(tree.tree_id))[3:]] == expected
    begun = [await client.query("job.beginning", job_id=job_id) for job_id in job_ids]
    assert [one["call"]["arguments"] for one in begun] == expected


async def test_a_call_that_is_only_queued_gets_the_new_settings(client):
    tree_id = await finished(client, user("hi"))
    await client.trees.pause(tree_id)
    await client.trees.append(call("greet"), tree_id=tree_id)
    await configure(client, tree_id, greet={"greeting": "new"})
    await client.trees.resume(tree_id)
    assert await outcome_of(client, [], tree_id=tree_id) == "new"


async def test_a_bad_change_gives_one_error_and_changes_nothing(engine, client):
    stored = drafts.tool_definition("stored", "a", parameters={"properties": {"a": {"maximum": 1}}})
    tree_id = await finished(client, stored)
    for changes, field, saying in [
        ({"gret": {"times": 1}}, "gret", "did you mean 'greet'"),
        ({"gret": None}, "gret", "did you mean 'greet'"),
        ({"greet": {"time": None}}, "greet.time", "did you mean 'times'"),
        ({"greet": {"times": "two"}}, "greet.times", "integer"),
        ({"stored": {"a": 2}}, "stored.a", "maximum"),
    ]:
        with refused("invalid", saying, field=f"tool_settings.{field}", reason="bad_settings"):
            await configure(client, tree_id, needy={"first": 1}, **changes)
    with refused("not_found"):
        await configure(engine.client_for("bob"), tree_id, greet={"times": 2})
    assert (await client.trees.info(tree_id)).tool_settings == {}

    await configure(client, tree_id, needy={"first": "x" * 200_000})
    with refused("too_large", field="tool_settings"):
        await configure(client, tree_id, needy={"second": "x" * 200_000})
    with refused("invalid", "integer", field="tool_settings.greet.times"):
        await client.trees.say("?", entry_node="greet", tool_settings={"greet": {"times": "two"}})


async def test_settings_that_were_stored_unchecked_fail_once_and_can_be_repaired(app, db):
    cases = [
        ({"greet": {"times": "two"}}, {"greet": {"times": 1}}),
        ({"greet": {"time": 2}}, {"greet": {"time": None}}),
        ({"gret": {"times": 2}}, {"gret": None}),
    ]
    async with testing.engine(App(sandbox=False), db=db) as engine:
        tree_ids = [
            await finished(engine.client, [], entry_node="greet", tool_settings=bad)
            for bad, _ in cases
        ]
        await engine.restart(app)
        client = engine.client
        for tree_id, (_, repair) in zip(tree_ids, cases, strict=True):
            await client.command("tree.say", tree_id=tree_id, text="?")
            await engine.advance(10)
            _, _, error = await client.trees.get(tree_id)
            assert error.content.data["code"] == "bad_settings"
            assert "tool_settings.gre" in error.content.data["message"]
            await configure(client, tree_id, **repair)
            assert (await client.trees.say("?", tree_id=tree_id)).answer.content.data == "hello"
