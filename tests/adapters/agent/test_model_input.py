"""What a model is and is not sent, when a conversation has odd nodes or private calls."""

import orjson

from tasktrail.adapters.sdk.model_requests import sent_for
from tests.support.agent import dialogue, say
from tests.support.expecting import refused
from tests.support.trees import call, finished, outcome_of, user


async def test_a_note_from_a_client_or_a_job_leaves_no_turn_behind(app, start, model):
    @app.job
    async def noter(ctx, input):
        await ctx.trees.append("note", user("job's note"), tree_id=input)

    client = (await start()).client
    model.script += ["A", "B", "C"]
    tree_id = (await say(client, "one")).tree_id
    await say(client, "two", tree_id)
    await client.trees.append(user("note"), tree_id=tree_id)
    await client.jobs.result((await client.jobs.spawn("noter", input=tree_id)).job_id, timeout=60)
    await say(client, "three", tree_id)
    assert dialogue(model.requests[-1]) == [
        *("user: one", "assistant: A", "user: two", "assistant: B"),
        *("user: note", "user: job's note", "user: three"),
    ]


async def test_a_misspelled_setting_never_reaches_the_model(client, model):
    settings = {"entry_node": {"allowedTools": []}}
    with refused("invalid", "did you mean 'entryNode'"):
        await client.trees.say("hi", entry_node="entryNode", tool_settings=settings)
    with refused("invalid", "did you mean 'base'", field="tool_settings.entryNode.prompts.bsae"):
        await say(client, prompts={"bsae": "Be brief."})
    for arguments, advice in (
        ({"allowedTool": []}, "'allowedTools'?"),
        ({"allowedTools": 0}, "array"),
    ):
        chain = [user("hi"), call("entryNode", arguments)]
        assert advice in (await outcome_of(client, chain, entry_node="entryNode"))["message"]
    assert model.requests == []


async def test_the_model_follows_up_a_private_call_in_private(engine, model):
    for name in ("alice", "bob"):
        await engine.client.command("team.add_member", team="ops", principal=name)
    alice, bob = map(engine.client_for, ("alice", "bob"))
    model.script += ["It is secret.", "Hello."]
    chain = [user("secret?", acl=["alice"]), call("echo", {"value": "secret"}, acl=["alice"])]
    tree_id = await finished(alice, chain, entry_node="entryNode", destination="team:ops")
    turn = await say(bob, "hi", tree_id)
    private, public = model.requests
    assert dialogue(private)[:2] == ["user: secret?", "assistant: echo()"]
    assert (dialogue(public), turn.answer.content.data) == (["user: hi"], "Hello.")
    assert "secret" not in repr([await bob.trees.get(tree_id), await bob.trees.stream(tree_id)])
    assert [(await one.usage(tree_id=tree_id)).calls for one in (alice, bob)] == [2, 1]
    for reader in (engine.client, alice, bob):
        assert orjson.loads(await sent_for(reader, tree_id, turn.answer.id)) == public
