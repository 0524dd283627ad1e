"""All that a call causes inherits its acl. Carol makes the team's trees; bob is not listed."""

import pytest

from tasktrail import drafts
from tests.support.expecting import refused
from tests.support.trees import call, finished, shape, user, words

TEAM = {"destination": "team:ops"}
PRIVATE = {"acl": ["alice"]}


@pytest.fixture
def db(sqlite_db):
    return sqlite_db


@pytest.fixture
def app(app):
    @app.tool
    async def peek(ctx):
        return words(await ctx.get_execution_task_chain())

    @app.tool
    async def reply(ctx):
        seen = await ctx.get_execution_task_chain(subtask_results="none")
        values = [node for node in seen if node.content.type != "functioncall"]
        return ctx.create_subtasks_result(ctx.message(f"<{words(values)}>"))

    @app.job
    async def double(ctx, input):
        return input * 2

    @app.tool
    async def busy(ctx, word):
        child = await ctx.spawn("double", key="child", input=word)
        joined = await ctx.wait_for_dependencies("join", {"it": child.job_id})
        made = await ctx.trees.append("tree", call("echo", {"value": joined["it"].output}))
        answer = await ctx.trees.wait("answer", made.tree_id)
        large = await ctx.call_tool("tool", "echo", {"value": answer.content.data * 100_000})
        file = await ctx.files.register(large[:8].encode(), name="found")
        return ctx.create_subtasks_result([ctx.attachments([file.file_id]), ctx.tool_call("peek")])

    @app.tool
    async def plan(ctx):
        return await ctx.tasks.command("plan", "task.create", name="secret", description="secret")

    @app.tool
    async def mail(ctx, text):
        return await ctx.send_once("mail", lambda step: text)

    return app


@pytest.fixture
async def people(engine):
    for name in ("alice", "bob", "carol"):
        await engine.client.command("team.add_member", team="ops", principal=name)
    return [engine.client_for(name) for name in ("alice", "bob", "carol")]


async def test_the_code_of_a_restricted_call_reads_all_that_it_has_caused(people):
    alice, bob, carol = people
    tree_id = await finished(carol, [user("open"), call("busy", {"word": "ab"}, **PRIVATE)], **TEAM)
    *_, files, _, seen = await alice.trees.get(tree_id)
    assert seen.content.data == f"open busy {words([files])} peek"
    [file_id] = files.content.data
    assert await alice.files.read(file_id) == b"abababab"
    assert await shape(bob, tree_id) == "open"
    assert (await bob.jobs.list()).items == []
    assert [tree.tree_id for tree in (await bob.trees.list()).items] == [tree_id]
    with refused("not_found"):
        await bob.files.read(file_id)
    own = await bob.files.register(b"abababab", name="bob's", **TEAM)
    assert (own.name, await bob.files.read(file_id)) == ("bob's", b"abababab")


async def test_a_conversation_follows_up_in_private_and_then_goes_on_for_all(people, engine):
    alice, bob, carol = people
    tree_id = (await carol.trees.say("hi", entry_node="reply", **TEAM)).tree_id
    await finished(alice, call("boom", {"why": "secret"}, acl=["alice", "dave"]), tree_id=tree_id)
    assert (await alice.trees.get(tree_id))[-1].content.data == "<hi <hi> !exception>"
    assert words(await engine.client_for("dave").trees.get(tree_id)) == "boom !exception reply"
    turn = await bob.trees.say("next", tree_id=tree_id)
    assert turn.answer.content.data == "<hi <hi> next>"
    assert words(await bob.trees.get(tree_id)) == "hi reply <hi> next reply <hi <hi> next>"


async def test_a_call_reads_private_nodes_only_if_its_author_and_all_its_readers_may(people):
    alice, bob, carol = people
    tree_id = await finished(carol, user("secret", **PRIVATE), **TEAM)
    [secret] = await alice.trees.get(tree_id)

    async def seen_by(author, draft):
        await finished(author, draft, tree_id=tree_id, after=secret.id)
        return (await alice.trees.get(tree_id))[-1].content.data

    assert await seen_by(alice, call("peek", **PRIVATE)) == "secret peek"
    assert await seen_by(alice, call("peek", acl=["alice", "bob"])) == "peek"
    by_tool = call("expand", {"chains": call("peek", **PRIVATE)})
    assert await seen_by(alice, by_tool) == "expand peek"
    await finished(bob, call("peek", **PRIVATE), tree_id=tree_id)
    assert "secret" not in (await alice.trees.get(tree_id))[-1].content.data


async def test_an_acl_beneath_a_call_narrows_and_never_widens(people):
    alice, bob, carol = people
    chain = [user("for alice", acl=["alice", "mallory"]), user("for both")]
    tree_id = await finished(carol, call("expand", {"chains": chain}, acl=["team:ops"]), **TEAM)
    assert await shape(alice, tree_id) == "expand{for alice for both}"
    assert words(await bob.trees.get(tree_id)) == "expand for both"


async def test_a_call_that_uses_a_private_node_causes_only_private_things(people):
    alice, bob, carol = people
    tree_id = await finished(carol, user("secret", **PRIVATE), **TEAM)
    [secret] = await alice.trees.get(tree_id)
    await finished(alice, call("echo", use={"value": secret.id}), tree_id=tree_id)
    assert await shape(alice, tree_id) == "secret echo{secret}"
    assert (await shape(bob, tree_id), (await bob.jobs.list()).items) == ("echo", [])


async def test_an_import_keeps_the_outcome_of_a_private_call_private(people):
    _, bob, carol = people
    tree_id = await finished(carol, [user("open"), call("echo", {"value": "x"}, **PRIVATE)], **TEAM)
    copy = await carol.trees.import_archive(await carol.trees.export_archive(tree_id), **TEAM)
    assert await shape(carol, copy.tree_id) == "open echo{x}"
    assert await shape(bob, copy.tree_id) == "open"


async def test_a_member_who_sees_no_call_cannot_answer_it_but_can_free_the_tree(people, engine):
    alice, bob, carol = people
    tree_id = (await carol.trees.append(call("hold", **PRIVATE), **TEAM)).tree_id
    await engine.settle()
    [job] = (await alice.jobs.list(waiting_for="go")).items
    with refused("not_found"):
        await bob.jobs.signal(job.job_id, "go", "yes")
    assert (await bob.audit.show(tree_id)).open_calls == {}
    assert await bob.trees.cancel(tree_id) == 1
    assert (await shape(alice, tree_id), await shape(bob, tree_id)) == ("hold{!cancelled}", "")


async def test_a_private_call_cannot_write_into_the_teams_tasks(people):
    alice, bob, carol = people
    tree_id = await finished(carol, call("plan", **PRIVATE), **TEAM)
    assert await shape(alice, tree_id) == "plan{!forbidden}"
    assert (await bob.tasks.list()).items == []
    await finished(carol, call("plan", **PRIVATE))
    assert [task.name for task in (await carol.tasks.list()).items] == ["secret"]


async def test_a_run_shares_its_send_keys_but_not_what_a_private_call_has_sent(app, start):
    @app.tool
    def both(ctx):
        mail = ctx.tool_call("mail", {"text": "secret"}, label=["no-entry"], **PRIVATE)
        return ctx.create_subtasks_result(
            [mail, ctx.tool_call("mail", {"text": "x"}, label=["no-entry"])]
        )

    engine = await start()
    for name in ("bob", "carol"):
        await engine.client.command("team.add_member", team="ops", principal=name)
    bob, carol = map(engine.client_for, ("bob", "carol"))
    task = await carol.tasks.create(name="n", description="d", entry_node="both", **TEAM)
    await carol.tasks.execute(task.task_id)
    await engine.settle()
    [tree] = (await bob.trees.list()).items
    seen = words(await bob.trees.get(tree.tree_id))
    assert "!conflict" in seen and "secret" not in seen


async def test_the_teams_jobs_do_not_read_private_nodes_in_a_tree_that_one_has_made(app, start):
    @app.job
    async def maker(ctx):
        chain = [call("echo", {"value": "secret"}, **PRIVATE), call("peek")]
        made = await ctx.trees.append("tree", chain)
        return (await ctx.trees.wait("answer", made.tree_id)).content.data

    engine = await start()
    await engine.client.command("team.add_member", team="ops", principal="bob")
    bob = engine.client_for("bob")
    job = await bob.jobs.spawn("maker", **TEAM)
    assert await bob.jobs.result(job.job_id, timeout=60) == "peek"


async def test_a_stored_tool_with_an_acl_runs_for_its_readers_alone(people):
    alice, bob, carol = people
    chain = [drafts.tool_definition("code", "'secret'", **PRIVATE), call("code")]
    tree_id = await finished(carol, chain, **TEAM)
    assert await shape(alice, tree_id) == "def:code code{secret}"
    assert await shape(bob, tree_id) == "code"
