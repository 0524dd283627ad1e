"""Erasing one customer of a shop leaves no byte of theirs, and changes nothing of anyone else's."""

import gzip
import io

import pytest

from tasktrail import testing
from tasktrail.adapters.sdk.model_requests import sent_for
from tasktrail.adapters.store.database import Store
from tasktrail.adapters.store.exports.archive import export_log, import_log
from tests.support.customers import AGENT, EXPORT, NOW, open_shop, tags_of
from tests.support.database import on_both_databases
from tests.support.expecting import everything, refused
from tests.support.stores import assert_sound, erased, holding, rows_of
from tests.support.trees import calls_of

ZELDA, YUSUF = tags_of("zelda"), tags_of("yusuf")


@pytest.fixture(params=["format 1", "this format"])
async def shop(request, app, db, model):
    if request.param == "format 1":
        with Store(db, create=True) as store, gzip.open(EXPORT, "rt") as lines:
            import_log(store, lines)
    async with testing.engine(app, db=db, now=NOW, embeddings=model.model) as engine:
        if request.param == "format 1":
            await engine.advance(1300)
        else:
            await open_shop(engine, model)
        yield engine


@on_both_databases
async def test_nothing_of_theirs_is_left_and_everyone_else_goes_on(shop, db, model, tmp_path):
    client = shop.client
    head = (await client.audit.head()).head
    others = [one.position for one in await everything(client.audit.log, tags=YUSUF)]
    before = rows_of(db)
    assert "zelda" in str(await client.tasks.search("remind zelda")) and holding(db, "zelda")

    dry = await client.data.erase(tags=ZELDA, reason="request 7", dry_run=True)
    assert rows_of(db) == before and dry.erasure_id is None
    newsletter = (await client.jobs.get(key="newsletter")).job_id
    inbox = (await client.tasks.get(key="inbox")).task_id
    assert dry.copies == [f"job/{newsletter}", f"task/{inbox}"]
    erasure = await erased(client, tags=ZELDA)
    assert erasure.counts == dry.counts and erasure.events > dry.events and erasure.cancelled == 3
    assert erasure.counts.items() >= {"trees": 1, "tasks": 1, "runs": 3, "sends": 1}.items()

    assert holding(db, "zelda") == [] and holding(db, "yusuf")
    after = rows_of(db)
    assert all(after[position] == before[position] for position in others)
    assert all(row == before[position] for position, row in after.items() if position in before)
    lost = [row for position, row in before.items() if position not in after]
    assert not any(b"yusuf" in row[4] for row in lost)
    assert (await client.audit.verify(head=head)).forgotten >= erasure.events
    await assert_sound(client)
    assert "zelda" not in str(await client.tasks.search("remind zelda"))

    await shop.restart()
    await assert_the_others_go_on(shop, model)
    await assert_sound(shop.client)

    with Store(db) as store:
        export_log(store, exported := io.BytesIO())
    assert b"zelda" not in exported.getvalue()
    copy = f"sqlite:///{tmp_path}/copy.db"
    with Store(copy, create=True) as store:
        import_log(store, exported.getvalue().decode().splitlines())
    async with testing.engine(shop._app, db=copy, now=shop.now) as moved:
        assert (await moved.client.audit.verify(head=head)).ok
        with refused("conflict", "forgotten on 2027-01-01", reason="retired"):
            await moved.client.jobs.spawn("order", key="order-zelda", input="zelda", tags=ZELDA)


async def assert_the_others_go_on(shop, model):
    client = shop.client
    order = await client.jobs.get(key="order-yusuf")
    await client.jobs.signal(order.job_id, "paid", "in full")
    assert await client.jobs.result(order.job_id, timeout=90) == "in full"

    # The prompt was first stored for the customer who is gone.
    tree_id = (await client.trees.info(key="chat-yusuf")).tree_id
    [first, *_] = [one for one in await calls_of(client, tree_id) if "chatCompletion" in str(one)][
        1:
    ]
    assert b"the diary of yusuf" in await sent_for(client, tree_id, first.node.id)
    model.script += ["Welcome back."]
    turn = await client.trees.say("Again", key="chat-yusuf", tags=YUSUF, timeout=90, **AGENT)
    assert turn.answer.content.data == "Welcome back."

    [candidate] = await client.tasks.receive("email", "mail-2", content="more", tags=YUSUF)
    await shop.advance(3600)
    assert (await client.query("run.get", run_key=candidate.run_key))["state"] == "completed"
    assert len(await everything(client.tasks.runs, tags=YUSUF)) == 10
    newsletter = await client.jobs.get(key="newsletter")
    assert newsletter.output == ["forgotten", "succeeded"], newsletter.error
