import pytest

from tests.support.expecting import refused
from tests.support.trees import call, shape, words


@pytest.fixture
def app(app):
    @app.tool
    async def entry(ctx):
        last = (await ctx.get_execution_task_chain(limit=2))[0]
        if last.role != "user":
            return ctx.create_subtasks_result(
                [ctx.message(f"got:{words([last])}"), ctx.chain_end()]
            )
        if last.content.data.startswith("wait"):
            return ctx.create_subtasks_result(call("hold"))
        return ctx.create_subtasks_result(ctx.message(f"re:{last.content.data}"))

    return app


def say(client, text, **options):
    return client.trees.say(text, key="chat", entry_node="entry", **options)


async def conversation(client):
    tree = await client.trees.info(key="chat")
    return words(await client.trees.context(tree.tree_id, tree.tip))


async def test_each_turn_has_the_whole_conversation_as_its_lineage(engine):
    first = await say(engine.client, "one")
    assert (first.status, first.answer.content.data) == ("answered", "re:one")
    await engine.restart()
    file = await engine.client.files.register(b"", name="empty")
    await say(engine.client, "two", files=[file.file_id])
    assert (
        await conversation(engine.client) == f'one entry re:one ["{file.file_id}"] two entry re:two'
    )
    with refused("not_found", field="files[0]"):
        await say(engine.client, "three", files=["A" * 43])


async def test_say_returns_an_open_wait_and_a_later_turn_is_queued(engine):
    asked = await say(engine.client, "wait")
    assert (asked.status, asked.wait.waiting_for.prompt) == ("waiting", "go on?")
    queued = await say(engine.client, "next", timeout=0)
    assert (queued.status, queued.node_ids) == ("queued", [])
    await engine.restart()
    client = engine.client
    await client.jobs.signal(asked.wait.job_id, "go", "yes")
    assert (await client.trees.turn(asked.tree_id, asked.turn)).answer.content.data == "got:yes"
    assert (await client.trees.turn(asked.tree_id, queued.turn)).answer.content.data == "re:next"
    assert (
        await conversation(client) == "wait entry hold yes entry got:yes return next entry re:next"
    )
    with refused("not_found", field="turn"):
        await client.trees.turn(asked.tree_id, 3)


async def test_a_turn_can_cancel_the_work_and_the_queue(client):
    asked = await say(client, "wait")
    queued = await say(client, "dropped", timeout=0)
    assert (await say(client, "now", on_busy="cancel")).status == "answered"
    for turn in (asked, queued):
        assert (await client.trees.turn(turn.tree_id, turn.turn)).status == "cancelled"
    assert await conversation(client) == "wait entry hold !cancelled now entry re:now"


async def test_a_turn_can_fork_from_the_last_answer(engine, client):
    await say(client, "one")
    asked = await say(client, "wait")
    await say(client, "aside", on_busy="fork")
    assert await conversation(client) == "one entry re:one aside entry re:aside"
    await client.jobs.signal(asked.wait.job_id, "go", 1)
    await engine.settle()
    assert await shape(client, asked.tree_id) == (
        "one entry{re:one<aside entry{re:aside}> wait entry{hold{1 entry{got:1 return}}}}"
    )
    assert await conversation(client) == "one entry re:one aside entry re:aside"


async def test_without_an_entry_node_a_turn_is_only_its_message(client):
    turn = await client.trees.say("note")
    assert (turn.status, turn.answer) == ("answered", None)
    assert await shape(client, turn.tree_id) == "note"
