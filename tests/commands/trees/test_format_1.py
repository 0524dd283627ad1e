"""Trees that were stored before calls passed on their acl, and before settings were checked."""

import gzip

from tasktrail import testing
from tasktrail.adapters.store.database import Store
from tasktrail.adapters.store.exports.archive import import_log
from tests.support.expecting import everything
from tests.support.format_1_trees import EXPORT, NOW, app
from tests.support.trees import shape, words


async def all_that_is_seen_by(client):
    seen = [await everything(one) for one in (client.audit.log, client.jobs.list)]
    seen += [await client.trees.get(tree.tree_id) for tree in (await client.trees.list()).items]
    seen.append(await client.query("outbound.list"))
    return repr([*seen, await client.query("usage.aggregate", group_by="model")])


async def test_what_an_old_call_has_caused_is_hidden_and_its_work_goes_on(db):
    with Store(db, create=True) as store, gzip.open(EXPORT, "rt") as lines:
        import_log(store, lines)
    # The first start derives the restrictions, and the second finds them saved.
    for _ in range(2):
        async with testing.engine(app, db=db, now=NOW) as engine:
            alice, bob, carol, dave = map(engine.client_for, ("alice", "bob", "carol", "dave"))
            [job] = (await alice.jobs.list(waiting_for="go")).items
            await alice.jobs.signal(job.job_id, "go")
            await engine.settle()
            assert "secret" not in await all_that_is_seen_by(bob)
            ended, waiting = [(await carol.trees.info(key=k)).tree_id for k in ("ended", "waiting")]
            assert words(await bob.trees.get(ended)) == "open reply hello"
            assert words(await dave.trees.get(ended)) == "work"
            assert "!exception" in await shape(alice, ended)
            seen = await shape(alice, waiting)
    assert seen == "work{secret} work{secret}"


async def test_an_old_conversation_goes_on_unless_its_settings_were_misplaced(sqlite_db):
    with Store(sqlite_db, create=True) as store, gzip.open(EXPORT, "rt") as lines:
        import_log(store, lines)
    async with testing.engine(app, db=sqlite_db, now=NOW) as engine:
        carol = engine.client_for("carol")
        assert (await carol.trees.say("two", key="absent")).answer.content.data == "hello"
        said = await carol.command("tree.say", key="misplaced", text="two")
        await engine.advance(10)
        error = (await carol.trees.turn(said["tree_id"], 2)).answer.content.data
        assert (error["code"], "tool_settings.entry_node" in error["message"]) == (
            "bad_settings",
            True,
        )
