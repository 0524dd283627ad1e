"""What a turn asks of the server, and that the short cuts never go stale."""

from collections import Counter

from tasktrail import drafts
from tasktrail.adapters.server.server import Server
from tasktrail.adapters.store.blobs import Blobs
from tasktrail.testing import Reply

AGENT = {"entry_node": "entryNode"}


def offered(model):
    return {tool["function"]["name"] for tool in model.requests[-1]["tools"]}


async def test_a_turn_with_one_tool_call_needs_few_requests(app, start, model, monkeypatch):
    app.tool(name="add")(lambda: 11)
    client, routes, stored = (await start()).client, Counter(), []
    model.script += [Reply(calls=[("add", {})]), "11"] * 2
    await client.trees.say("1 + 10?", **AGENT)

    def handle(server, principal, route, *more, **options):
        routes[route] += not route.startswith("command.worker.")
        real(server, principal, route, *more, **options)

    real = Server.handle
    monkeypatch.setattr(Server, "handle", handle)
    monkeypatch.setattr(Blobs, "store", stored.append)
    assert (await client.trees.say("1 + 10?", **AGENT)).answer.content.data == "11"
    assert stored == [] and +routes == {
        "command.tree.say": 1,
        "query.tree.turn": 1,
        "query.tree.context": 4,
        "command.lease.register_file": 1,
        "command.lease.record_request": 2,
        "command.lease.stream": 1,
        "command.lease.complete_model_step": 2,
        "command.lease.end_call": 5,
    }


async def test_the_tools_on_offer_follow_registrations_teams_and_definitions(start, model):
    admin = (engine := await start()).client
    bob = engine.client_for("bob")
    model.script += ["Fine."] * 6

    async def tools(client, **where):
        await client.trees.say("Hello", **where or AGENT)
        return offered(model) & {"new", "stored"}

    assert await tools(bob) == set()
    await admin.command("tool.register", name="new", callers=["team:sales"])
    assert await tools(bob) == set()
    await admin.command("team.add_member", team="sales", principal="bob")
    assert await tools(bob) == {"new"}
    assert await tools(engine.client_for("eve")) == set()
    made = await bob.trees.append(drafts.tool_definition("stored", "1"), **AGENT)
    assert await tools(bob, tree_id=made.tree_id) == {"new", "stored"}
    assert await tools(bob) == {"new"}
