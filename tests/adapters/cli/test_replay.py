import asyncio

import pytest

from tasktrail import App, embedded, testing
from tasktrail.adapters.cli.trees import replay_sets
from tests.adapters.cli.conftest import HOSTILE
from tests.support.agent import calling, dialogue
from tests.support.expecting import eventually
from tests.support.replays import AGENT, calls, converse

ACME = {"customer": "acme"}


@pytest.fixture
def model(monkeypatch):
    with testing.scripted_model() as scripted:
        for name, value in scripted.environment.items():
            monkeypatch.setenv(name, value)
        yield scripted


@pytest.fixture
def db(sqlite_db):
    return sqlite_db


@pytest.fixture
def app():
    app = App()
    app.tool(name="refund")(lambda order: "paid")

    @app.tool
    async def delegate(ctx):
        return (await ctx.trees.append("tree", ctx.message("hello"))).tree_id

    @app.tool
    async def hold(ctx):
        await ctx.wait_for_signal("go", "go")

    return app


@pytest.fixture
def trees(app, model, db):
    """Three conversations of one customer, by the user's text, an empty tree, and another's."""

    async def make():
        async with embedded(app, db) as client:
            replies = calls(("refund", 1)), "Done."
            made = {t: await converse(client, model, (t, *replies), tags=ACME) for t in "abc"}
            await converse(client, model, ("other", "Hello."))
            return made | {"empty": (await client.trees.append([], tags=ACME, **AGENT)).tree_id}

    return asyncio.run(make())


def by_text(**replies):
    """A model that gives the reply for the user's text, and answers once it has a result."""

    def reply(request):
        said = dialogue(request)
        return replies[said[0].removeprefix("user: ")] if len(said) == 1 else HOSTILE

    return reply


def test_a_set_is_reported_and_a_failure_stops_no_other_tree(cli, model, db, trees):
    command = ("tree", "replay", "--tag", "customer=acme", "--model", "new", "--db", db)
    same, other = calls(("refund", 1)), calls(("refund", HOSTILE))
    model.otherwise = by_text(a=same, b=other, c=testing.Reply(status=404))
    found = cli.json(*command, code=1)
    assert [(one["replay_of"], one["verdict"]) for one in found["items"]] == [
        (trees["empty"], "skipped"),
        (trees["c"], "failed"),
        (trees["b"], "diverged"),
        (trees["a"], "same"),
    ]
    assert model.requests[-1]["model"] == "new"

    model.otherwise = by_text(a=same, b=other, c="No.")
    printed = cli.run(*command).stdout
    assert "1 skipped, 1 different, 1 diverged, 1 same" in printed
    assert 'refund({"order":1})' in printed and 'refund({"order":"[red]x' in printed
    assert '"Done."' in printed and "tokens" in printed and "\x1b" not in printed

    checking = ("--fail-on-difference", "--db", db)
    assert "diverged" in cli.run("tree", "replay", trees["b"], *checking, code=1).stdout
    [report] = cli.json("tree", "replay", trees["a"], *checking)["items"]
    assert trees["a"] in cli.run("tree", "show", report["tree_id"], "--db", db).stdout


def test_bad_options_are_refused_before_anything_is_made(cli, db, trees):
    acme = ("--tag", "customer=acme")
    for options, saying in (
        ((), "either a TREE_ID or --tag"),
        ((trees["a"], *acme), "either a TREE_ID or --tag"),
        (("--tag", "customer=nobody"), "no tree to replay with customer=nobody"),
        ((*acme, "--settings", '{"modle": "new"}'), "did you mean 'model'"),
        ((*acme, "--settings", "[]"), "must be a JSON object"),
        ((*acme, "--model", ""), "--model is empty"),
        ((*acme, "--live-tool", "refnud"), "did you mean 'refund'"),
        ((trees["empty"],), "nothing to replay"),
    ):
        assert saying in cli.run("tree", "replay", *options, "--db", db, code=1).stderr
    assert len(cli.json("tree", "list", "--db", db)["items"]) == 5


async def test_a_set_leaves_out_the_trees_that_replays_have_made(model, start):
    client = (await start()).client
    original = await converse(client, model, ("a", "Done."), tags=ACME)
    model.script += [calling("delegate"), "Done."]
    await client.trees.replay(original, live_tools=["delegate"])
    assert len((await client.trees.list(tags=ACME)).items) == 3
    assert await replay_sets.tagged(client, ACME, None) == [original]


async def test_few_run_at_a_time_and_an_interrupt_or_a_timeout_cancels_them(model, start):
    engine = await start()
    client = engine.client
    originals = [await converse(client, model, (text, "Done.")) for text in "abc"]
    model.otherwise = calling("hold")

    async def two_wait():
        return len((await client.jobs.list(waiting_for="go")).items) == 2

    replayer = replay_sets.Replayer(client, {}, ["hold"], None, None)
    running = asyncio.create_task(replayer.replay_all(originals, 2, lambda done, total: None))
    await eventually(two_wait)
    running.cancel()
    with pytest.raises(asyncio.CancelledError):
        await running
    assert [tree.status for tree in (await client.trees.list()).items] == 5 * ["idle"]

    replayer.timeout, progress = 0, []
    outcomes = await replayer.replay_all(originals, 2, lambda done, total: progress.append(done))
    assert {one.status for one in outcomes.values()} == {"cancelled"} and progress == [0, 1, 2, 3]
