import threading

from tasktrail import drafts
from tasktrail.adapters.agent import scripted
from tasktrail.adapters.server.reading import sketches
from tasktrail.domain import limits
from tests.support.agent import calling, dialogue
from tests.support.database import on_both_databases
from tests.support.expecting import eventually, output_of, refused
from tests.support.trees import call, finished, user


async def found(search, text, **options):
    async def once_indexed():
        hits = await search(text, **options)
        return not hits.lag and hits

    return [hit.text for hit in (await eventually(once_indexed)).items]


@on_both_databases
async def test_a_real_model_finds_tasks_and_nodes_by_meaning_for_those_who_may_read_them(
    app, start, model
):
    app.tool(name="quiet", hide_from=["vector"])(lambda about: "the kitten is asleep")
    engine = await start(embeddings="local")
    alice, bob = engine.client_for("alice"), engine.client_for("bob")
    bills = await alice.tasks.create("Bills", "Pay the invoices from our suppliers")
    await alice.tasks.create("Plants", "Water the ferns\0")
    await bob.tasks.create("Garden", "Give the flowers a drink")
    chain = [user("The train to Paris is late"), call("quiet", {"about": "cats"}), call("echo")]
    tree_id = await finished(alice, [*chain, drafts.message("my puppy", acl=["bob"])])
    for _ in ("before", "after"):
        assert await found(alice.tasks.search, "gardening") == [
            "Plants: Water the ferns\0",
            "Bills: Pay the invoices from our suppliers",
        ]
        assert await found(alice.trees.search, "railway delay", limit=1) == [
            "The train to Paris is late"
        ]
        texts = await found(alice.trees.search, "a sleeping cat", tree_id=tree_id)
        assert texts[0] == "the kitten is asleep" and len(texts) == 4
        assert await found(bob.trees.search, "a sleeping cat") == ["my puppy"]
        assert (await engine.client.projections.verify(["search"])).ok
        await engine.client.projections.rebuild(["search"])
    await alice.tasks.edit(bills.task_id, name="Accounts")
    model.script += [calling("searchTasks", text="money"), "Accounts."]
    await (await alice.tasks.ask("Anything about money?")).result()
    assert dialogue(model.requests[-1])[-1].index("Accounts") < dialogue(model.requests[-1])[
        -1
    ].index("Plants")
    await alice.tasks.delete(bills.task_id)
    assert len(await found(alice.tasks.search, "money")) == 1


async def test_a_gateway_that_hangs_holds_up_nothing_else(app, start, model, monkeypatch):
    released, embed = threading.Event(), scripted._embedding
    monkeypatch.setattr(
        scripted,
        "_embedding",
        lambda text: ("slow" not in text or released.wait(90)) and embed(text),
    )
    monkeypatch.setattr(limits, "SEARCH_WAIT_S", 0.05)
    app.job(name="job")(lambda ctx: "done")
    client = (await start(embeddings=model.model)).client
    await client.tasks.create("quick", "red apples")
    assert await found(client.tasks.search, "apples") == ["quick: red apples"]
    await client.tasks.create("slow", "green pears")
    assert await output_of(client, "job") == "done" and len((await client.tasks.list()).items) == 2
    lagging = await client.tasks.search("pears")
    assert (len(lagging.items), lagging.lag > 0) == (1, True)
    released.set()
    assert await found(client.tasks.search, "pears", limit=1) == ["slow: green pears"]


async def test_a_text_that_is_too_long_for_the_model_is_shortened(start, model):
    client = (await start(embeddings=model.model)).client
    await client.tasks.create("long", "plums " * 300)
    await client.tasks.create("later", "red apples")
    assert await found(client.tasks.search, "apples", limit=1) == ["later: red apples"]
    assert (await found(client.tasks.search, "plums"))[0].startswith("long")


async def test_search_that_is_off_or_misnamed_says_so(client, start):
    with refused("invalid", "--embeddings"):
        await client.tasks.search("anything")
    with refused("invalid", "gateway:NAME", field="embeddings"):
        await start(embeddings="gateway")


async def test_a_shortlist_has_the_nearest_nodes_that_are_readable_and_not_erased(
    start, model, monkeypatch
):
    monkeypatch.setattr(limits, "SEARCH_SHORTLIST", 4)
    monkeypatch.setattr(sketches, "_ROWS_AT_ONCE", 8)
    engine = await start(embeddings=model.model)
    admin, alice, bob = engine.client, engine.client_for("alice"), engine.client_for("bob")
    others = [user(f"weather report number{n} of region{n}") for n in range(30)]
    await alice.trees.append([*others, user("the red fox sleeps")])
    crowd = await bob.trees.append([user("the red fox")] * 12)
    assert await found(alice.trees.search, "the red fox", limit=1) == ["the red fox sleeps"]
    assert await found(admin.trees.search, "the red fox") == ["the red fox"] * 4

    await bob.trees.append(user("the red fox runs far away", acl=["alice"]))
    both = ["the red fox sleeps", "the red fox runs far away"]
    assert await found(alice.trees.search, "the red fox", limit=2) == both
    await admin.data.erase(tree_id=crowd.tree_id, reason="request 7")
    assert await found(admin.trees.search, "the red fox", limit=2) == both
    assert await found(engine.client_for("carol").trees.search, "the red fox") == []
