from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from tasktrail import drafts
from tests.support.expecting import everything, refused
from tests.support.trees import call, final_shape, finished, outcome_of, user, words


async def test_a_strangers_tree_does_not_exist(engine):
    alice, bob = engine.client_for("alice"), engine.client_for("bob")
    turn = await alice.trees.say("x" * 300_000)
    tree_id, trees = turn.tree_id, bob.trees
    for attempt in (
        *(trees.get, trees.info, trees.view, trees.wait, trees.watch, trees.export_archive),
        *(trees.cancel, trees.pause, trees.resume, bob.audit.why, bob.audit.show),
        lambda tree_id: trees.turn(tree_id, 1),
        lambda tree_id: trees.context(tree_id, turn.node_ids[0]),
        lambda tree_id: trees.append(user("x"), tree_id=tree_id),
        lambda tree_id: trees.say("x", tree_id=tree_id),
        lambda tree_id: bob.audit.log(tree_id=tree_id),
    ):
        with refused("not_found", f"'{tree_id}'"):
            await attempt(tree_id)
    assert (await trees.list()).items == []
    blob = (await alice.query("tree.get", tree_id=tree_id))["items"][0]["content_blob"]
    with refused("not_found"):
        await bob.query("blob.get", digest=blob["digest"], position=blob["position"])


async def test_an_acl_holds_in_every_read_in_context_and_in_references(app, start):
    @app.tool
    async def peek(ctx):
        return words(await ctx.get_execution_task_chain())

    engine = await start()
    alice, bob, carol = map(engine.client_for, ("alice", "bob", "carol"))
    for name in ("alice", "bob"):
        await engine.client.command("team.add_member", team="ops", principal=name)
    chain = [user("open"), user("secret", acl=["carol"]), user("last")]
    appended = await alice.trees.append(chain, destination="team:ops")
    tree_id, (_, secret, last) = appended.tree_id, appended.node_ids[0]

    assert words(await alice.trees.context(tree_id, last)) == "open secret last"
    assert words(await carol.trees.get(tree_id)) == "secret"
    assert words(await carol.trees.context(tree_id, secret)) == "secret"
    for nodes in (
        await bob.trees.get(tree_id),
        (await bob.trees.watch(tree_id)).items,
        await bob.trees.context(tree_id, last),
        await bob.trees.context(tree_id, last, strategy="flattened"),
    ):
        assert words(nodes) == "open last"
    quoting = await bob.trees.append(user(f"{{{{_t:{secret}}}}}"), tree_id=tree_id)
    quote = await bob.trees.get(tree_id, quoting.node_ids[0])
    assert words(await alice.trees.render(tree_id, quote)) == "secret"
    for seen in (
        await bob.trees.render(tree_id, quote),
        await bob.trees.get(tree_id, [secret]),
        await bob.trees.export_archive(tree_id),
        await bob.trees.export_markdown(tree_id),
        await everything(bob.audit.log, tree_id=tree_id),
        await outcome_of(bob, call("peek"), tree_id=tree_id),
    ):
        assert "secret" not in repr(seen)

    using = call("echo", use={"value": secret})
    for attempt in (
        bob.trees.context(tree_id, secret),
        bob.audit.why(tree_id, secret),
        bob.trees.append(using, tree_id=tree_id),
        bob.trees.append(user("x"), tree_id=tree_id, after=secret),
        carol.trees.append(user("x"), tree_id=tree_id),
    ):
        with refused("not_found"):
            await attempt
    by_tool = await outcome_of(bob, call("expand", {"chains": using}), tree_id=tree_id)
    assert by_tool["code"] == "bad_arguments"
    assert await outcome_of(alice, using, tree_id=tree_id) == "secret"


async def test_an_author_is_the_caller_or_has_signed(engine):
    alice, bob = engine.client_for("alice"), engine.client_for("bob")
    key, other = Ed25519PrivateKey.generate(), Ed25519PrivateKey.generate()
    signed = drafts.sign(user("mine"), "bob", key)
    await alice.trees.append(user("x", authorId="alice"))
    with refused("invalid", "has registered no key", reason="bad_signature"):
        await alice.trees.append(signed)
    await bob.trees.register_key(drafts.public_key(key))
    [node] = await alice.trees.get((await alice.trees.append(signed)).tree_id)
    assert (node.id, node.authorId, node.sig) == (signed["id"], "bob", signed["sig"])

    altered = {name: value for name, value in signed.items() if name != "id"} | user("yours")
    for forged in (drafts.sign(user("mine"), "bob", other), altered, signed | {"sig": "?"}):
        with refused("invalid", "is not a signature", field="chains.sig"):
            await alice.trees.append(forged)
    await bob.trees.register_key(drafts.public_key(other))
    await bob.trees.revoke_key(drafts.public_key(key))
    with refused("invalid", reason="bad_signature"):
        await alice.trees.append(signed)


async def test_a_tools_callers_are_enforced(app, start):
    app.tool(name="payroll", callers=["alice"])(lambda: "paid")
    engine = await start()
    alice, bob = engine.client_for("alice"), engine.client_for("bob")
    assert await final_shape(alice, call("payroll")) == "payroll{paid}"
    by_tool = call("expand", {"chains": call("payroll")})
    assert await final_shape(bob, [call("payroll"), by_tool]) == (
        "payroll{!forbidden} expand{payroll{!forbidden}}"
    )
    assert "payroll" not in [tool.name for tool in await bob.tools.list()]
    with refused("invalid", "called from a tree"):
        await bob.jobs.spawn("tool:payroll")


async def test_a_tool_reads_as_its_owner_and_never_with_the_workers_roles(app, start):
    @app.tool
    async def snoop(ctx, tree_id):
        return words(await ctx.trees.get(tree_id))

    engine = await start()
    private = await finished(engine.client_for("alice"), user("private"))
    snooping = call("snoop", {"tree_id": private})
    assert await outcome_of(engine.client_for("alice"), snooping) == "private"
    assert (await outcome_of(engine.client, snooping))["code"] == "not_found"
