"""Queries that a server answers from its memory say what the projections would say."""

import random

import pytest

from tasktrail import TasktrailError, drafts
from tasktrail.adapters.server.reading.projection_queries import ProjectionQueries
from tasktrail.domain import limits
from tests.projections.trees.test_context import random_tasks
from tests.support.expecting import refused
from tests.support.trees import call, finished, user, words


@pytest.fixture
def memory(monkeypatch):
    """Counts the answers that come from memory, and can switch them off."""

    class Switch:
        is_on, answers = True, 0

    def from_memory(*arguments):
        found = real(*arguments) if Switch.is_on else None
        Switch.answers += found is not None
        return found

    real = ProjectionQueries.from_memory
    monkeypatch.setattr(ProjectionQueries, "from_memory", from_memory)
    return Switch


async def both_ways(memory, client, name, **fields):
    answers = []
    for memory.is_on in (False, True):
        try:
            answers.append(await client.query(name, **fields))
        except TasktrailError as error:
            answers.append(error.message)
    assert answers[0] == answers[1], fields
    return answers[0]


async def test_contexts_of_random_trees_are_the_same_for_every_reader(app, start, memory, seed):
    app.tool(name="t", hide_from=["llm"])(lambda: None)
    engine, dice = await start(), random.Random(seed)
    await engine.client.command("team.add_member", team="sales", principal="bob")
    await engine.client.command("team.add_member", team="sales", principal="alice")
    readers = [engine.client_for(name) for name in ("bob", "alice", "carol")]
    for _ in range(3):
        tasks, bob = random_tasks(dice, 45), readers[0]
        made = await bob.trees.import_archive(tasks, entry_node="entry", destination="team:sales")
        ids, positions = [task["id"] for task in tasks], [None]
        for acl in (["bob"], ["alice", "carol"], None, ["bob"]):
            where = {"tree_id": made.tree_id, "after": dice.choice(ids[:45])}
            appended = await bob.trees.append([user("m", acl=acl), user("n")], **where)
            ids += appended.node_ids[0] * 5
            positions += [appended.position, dice.randrange(appended.position)]
        for _ in range(60):
            await both_ways(
                memory,
                dice.choice(readers[:2] * 3 + readers),
                "tree.context",
                tree_id=made.tree_id,
                node_id=dice.choice(ids),
                strategy=dice.choice(["lineage", "flattened"]),
                subtask_results=dice.choice(["none", "terminal-visible", "terminal-nested"]),
                limit=dice.choice([None, None, 1, 5]),
                until=dice.choice([None, None, dice.choice(ids)]),
                audience=dice.choice([None, "llm"]),
                position=dice.choice([None, dice.choice(positions)]),
            )
    assert 90 < memory.answers < 180


async def test_a_turn_is_the_same_at_each_stage(app, start, memory):
    @app.tool
    async def entry(ctx):
        await ctx.wait_for_signal("go", "go")
        return ctx.create_subtasks_result(drafts.message("done", "assistant"))

    client = (engine := await start()).client
    first = await client.trees.say("a", entry_node="entry")
    await client.command("tree.say", tree_id=first.tree_id, text="b")

    async def statuses():
        asked = {"tree_id": first.tree_id, "timeout_s": 0}
        turns = [await both_ways(memory, client, "tree.turn", turn=n, **asked) for n in (1, 2, 3)]
        return [turn["status"] for turn in turns[:2]]

    assert await statuses() == ["waiting", "queued"]
    await client.jobs.signal(first.wait.job_id, "go")
    await engine.settle()
    assert await statuses() == ["answered", "waiting"]
    await client.trees.cancel(first.tree_id)
    memory.answers = 0
    assert await statuses() == ["answered", "cancelled"] and memory.answers == 2


async def test_a_tool_that_is_registered_anew_hides_its_calls_from_then_on(app, start):
    app.tool(name="t")(lambda: "result")
    client = (await start()).client
    tree_id = await finished(client, [call("t"), user("V")])
    last, before = (await client.trees.info(tree_id)).tip, (await client.audit.head()).position

    async def shown(position=None):
        return words(await client.trees.context(tree_id, last, audience="llm", position=position))

    assert [await shown(), await shown()] == ["t result V"] * 2
    await client.command("tool.register", name="t", version="2", render_options={"hideLlm": True})
    assert [await shown(), await shown(before), await shown()] == [
        "result V",
        "t result V",
        "result V",
    ]


async def test_an_erased_or_a_large_tree_leaves_memory(start, memory, monkeypatch):
    monkeypatch.setattr(limits, "RECENT_TREE_BYTES", 30_000)
    monkeypatch.setattr(limits, "RECENT_TREES_BYTES", 50_000)
    client = (await start()).client

    async def is_in_memory(made):
        before = memory.answers
        await client.trees.context(made.tree_id, made.node_ids[0][0])
        return memory.answers > before

    made = [await client.trees.append(user("x" * size)) for size in (9_000, 9_000, 9_000)]
    assert [await is_in_memory(one) for one in made] == [False, True, True]
    await client.trees.append(user("x" * 9_000), tree_id=made[1].tree_id)
    assert not await is_in_memory(made[1]) and await is_in_memory(made[2])
    await client.data.erase(tree_id=made[2].tree_id, reason="request 7")
    with refused("not_found", reason="forgotten"):
        await is_in_memory(made[2])


async def test_the_end_of_a_long_conversation_stays_in_memory(app, start, memory, monkeypatch):
    monkeypatch.setattr(limits, "RECENT_TREE_BYTES", 60_000)

    @app.tool
    async def entry(ctx):
        await ctx.get_execution_task_chain(limit=2)
        return ctx.create_subtasks_result(drafts.message("done", "assistant"))

    client, turns = (await start()).client, []
    for number in range(25):
        turns.append(await client.trees.say(f"m{number}", key="k", entry_node="entry"))
    tree_id, first, last = turns[0].tree_id, turns[0].answer.id, turns[-1].answer.id

    async def is_from_memory(name, **fields):
        before = memory.answers
        assert isinstance(await both_ways(memory, client, name, tree_id=tree_id, **fields), dict)
        return memory.answers > before

    for strategy in ("lineage", "flattened"):
        asked = {"node_id": last, "strategy": strategy}
        assert await is_from_memory("tree.context", **asked, limit=3)
        assert await is_from_memory("tree.context", **asked, until=turns[-2].answer.id)
        assert not await is_from_memory("tree.context", **asked)
    assert [await is_from_memory("tree.turn", turn=turn) for turn in (1, 25)] == [False, True]

    fork = await client.trees.append(user("fork"), tree_id=tree_id, after=first)
    assert not await is_from_memory("tree.context", node_id=fork.node_ids[0][0], limit=1)


async def test_a_tree_that_shrinks_as_it_grows_gives_the_same_contexts(
    app, start, memory, monkeypatch, seed
):
    monkeypatch.setattr(limits, "RECENT_TREE_BYTES", 90_000)
    app.tool(name="t")(lambda: "result")
    engine, dice = await start(), random.Random(seed)
    client = engine.client
    tree_id = await finished(client, [user("first")])
    for _ in range(25):
        ids = [node.id for node in await client.trees.get(tree_id)][-12:]
        for _ in range(4):
            await both_ways(
                memory,
                client,
                "tree.context",
                tree_id=tree_id,
                node_id=dice.choice(ids),
                strategy=dice.choice(["lineage", "flattened"]),
                subtask_results=dice.choice(["none", "terminal-visible", "terminal-nested"]),
                limit=dice.choice([None, 2, 5, 20]),
            )
        chain = [dice.choice([user("m"), call("t")]) for _ in range(3)]
        await client.trees.append(chain, tree_id=tree_id, after=dice.choice(ids[-4:]))
        await engine.settle()
    assert 15 < memory.answers < 100
