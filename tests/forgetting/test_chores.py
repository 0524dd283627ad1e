"""A chore holds copies of users' data, and an erasure takes them."""

import asyncio

import pytest

from tasktrail import drafts
from tasktrail.commands import chores
from tasktrail.domain import limits
from tests.support.expecting import ended, refused, spawned
from tests.support.stores import assert_sound, erased, holding, rows_of

SECRET = "the secret of zelda"


@pytest.fixture
def app(app, monkeypatch):
    monkeypatch.setattr(limits, "SLICE_ITEMS", 2)

    @app.job
    async def fan_out(ctx):
        children = [{"worker_kind": "echo", "input": n} for n in range(5)]
        children[1] |= {"input": SECRET, "tags": {"customer": "z"}}
        batch = await ctx.spawn_children("b", children)
        return len(await ctx.wait_for_batch(batch.batch_id))

    return app


def streams(db, *kinds):
    return [row[1] for row in rows_of(db).values() if row[1].startswith(kinds)]


async def test_erasing_one_child_of_a_large_batch_takes_its_copy(client, db):
    job = await ended(client, "fan_out")
    assert job.output == 5 and streams(db, "part/")
    await erased(client, tags={"customer": "z"})
    assert holding(db, SECRET) == [] and streams(db, "part/") == []
    await assert_sound(client)


async def test_erasing_an_imported_tree_takes_its_chore(client, db):
    tasks = [drafts.message(f"{SECRET} {n}") for n in range(5)]
    tree_id = (await client.command("tree.import", tasks=tasks))["tree_id"]
    assert len(await client.trees.get(tree_id)) == 5
    await erased(client, tree_id=tree_id)
    assert holding(db, SECRET) == [] and streams(db, "chore/", "part/") == []


async def test_an_erasure_ends_a_chore_that_is_under_way(engine, client, db, monkeypatch):
    spawn_slice, is_parked = chores._SLICES["batch"], asyncio.Event()
    loop = asyncio.get_running_loop()

    def first_slice_only(unit, chore):
        if chore.done:
            loop.call_soon_threadsafe(is_parked.set)
            raise RuntimeError("stuck")
        return spawn_slice(unit, chore)

    monkeypatch.setitem(chores._SLICES, "batch", first_slice_only)
    job_id = await spawned(client, "fan_out")
    await is_parked.wait()
    monkeypatch.setattr(client._connection, "_retry_for_s", 0)
    with refused("unavailable", "still being spawned"):
        await client.data.erase(reason="request 7", tags={"customer": "z"})
    await erased(client, job_id=job_id)
    assert holding(db, SECRET) == [] and streams(db, "chore/", "part/") == []
    assert (await client.command("quota.set", owner="local"))["live_jobs"]["used"] == 0
    await assert_sound(client)
