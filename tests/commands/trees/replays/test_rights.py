"""Who may replay a tree, who owns the replay, and what an acl keeps out of it."""

import pytest

from tests.support.expecting import refused
from tests.support.replays import AGENT, calls, converse, replayed
from tests.support.trees import call, finished, user

TEAM = {"destination": "team:ops"}
PRIVATE = {"acl": ["alice"]}


@pytest.fixture
async def people(engine):
    for name in ("alice", "bob"):
        await engine.client.command("team.add_member", team="ops", principal=name)
    return [engine.client_for(name) for name in ("alice", "bob", "eve")]


async def test_a_replay_is_owned_and_paid_for_by_its_caller(people, model):
    alice, bob, eve = people
    original = await converse(alice, model, ("a", "Done."), **TEAM)
    with refused("not_found"):
        await eve.trees.replay(original)

    report = await replayed(bob, model, original, "Done.")
    assert (await bob.trees.info(report.tree_id)).owner == "bob"
    assert ((await bob.usage()).calls, (await alice.usage()).calls) == (2, 1)
    with refused("not_found"):
        await alice.trees.replay_report(report.tree_id)

    shared = await replayed(bob, model, original, "Done.", **TEAM)
    assert await alice.trees.replay_report(shared.tree_id) == shared
    with refused("forbidden", "not everyone in team:ops"):
        await alice.trees.replay(await converse(alice, model, ("a", "Done.")), **TEAM)


async def test_an_auditor_replays_with_the_files_and_the_owner_sees_nothing(engine, people, model):
    alice, _, eve = people
    await engine.client.command("role.grant", principal="eve", role="auditor")
    file = await alice.files.register(b"order 1", name="order.txt")
    original = await converse(alice, model, ("a", "Read."), files=[file.file_id])
    assert (await replayed(eve, model, original, "Read.")).same_calls
    assert model.requests[1]["messages"] == model.requests[0]["messages"]
    assert len((await alice.trees.list()).items) == 1


async def test_what_an_acl_hides_from_the_caller_or_the_model_is_left_out(people, model, ran):
    alice, bob, _ = people
    model.script += ["One.", calls(("lookup", "secret order")), "secret answer", "Three."]
    first = [user("secret aside", **PRIVATE), user("a"), call("entryNode")]
    original = await finished(alice, first, **AGENT, **TEAM)
    private = [user("secret question", **PRIVATE), call("entryNode", **PRIVATE)]
    await finished(alice, private, tree_id=original)
    await alice.trees.say("c", tree_id=original)

    model.requests.clear()
    report = await replayed(bob, model, original, "One.", "Three.")
    assert report.same_calls and report.hidden_nodes > 0
    seen = [report, model.requests, await bob.trees.get(report.tree_id), await bob.audit.log()]
    assert "secret" not in repr(seen)
    # Guessing a hidden call does not give its result.
    report = await replayed(bob, model, original, calls(("lookup", "secret order")))
    assert report.status == "diverged"

    replies = "One.", calls(("lookup", "secret order")), "secret answer", "Three."
    report = await replayed(alice, model, original, *replies)
    assert report.same_calls and "secret aside" not in str(model.requests) and len(ran) == 1
    with refused("forbidden", "not everyone in team:ops"):
        await alice.trees.replay(original, **TEAM)
