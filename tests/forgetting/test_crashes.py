"""An erasure that a killed server leaves half done is finished by the next one."""

import sqlite3
from contextlib import closing

import pytest

from tasktrail import TasktrailError, connect, drafts
from tasktrail.adapters.store import purging
from tasktrail.adapters.store.database import Store
from tasktrail.commands.engine.retrying_log import Deposed
from tasktrail.domain import limits
from tests.support.bare_writer import BareWriter
from tests.support.customers import tags_of
from tests.support.expecting import eventually, refused
from tests.support.stores import assert_sound, holding, rows_of


def execute(db, statement):
    with closing(sqlite3.connect(db.removeprefix("sqlite:///"), timeout=90)) as connection:
        connection.execute(statement)


async def test_a_server_that_is_killed_in_mid_purge(processes, sqlite_db, nats):
    db, server = sqlite_db, processes.serve(sqlite_db, nats)
    async with connect(nats.url, retry_for=90) as client:
        trees = {}
        for name, length in (("zelda", limits.FORGOTTEN_AT_ONCE + 100), ("yusuf", 3)):
            chain = [drafts.message(f"{name} says {number}") for number in range(length)]
            trees[name] = (await client.trees.append(chain, tags=tags_of(name))).tree_id
        head, before = (await client.audit.head()).head, rows_of(db)
        theirs = {position for position, row in before.items() if b"zelda" in row[4]}
        # This stops the purge inside its last batch, so the kill always finds it half done.
        execute(
            db,
            f"CREATE TRIGGER stall BEFORE DELETE ON events WHEN old.notification_id = {min(theirs)}"
            " BEGIN SELECT RAISE(ABORT, 'stalled'); END",
        )
        erasure = await client.data.erase(tags=tags_of("zelda"), reason="request 7")
        server.wait_for_output("forgetting waits").kill_9()
        assert set() < theirs & rows_of(db).keys() < theirs

        server = processes.serve(db, nats)
        with refused("not_found", reason="forgotten"):
            await client.trees.info(trees["zelda"])
        assert (await client.audit.verify(head=head)).ok
        assert (await client.data.erasure(erasure.erasure_id)).status == "deleting"
        server.kill_9()

        execute(db, "DROP TRIGGER stall")
        processes.serve(db, nats)
        await client.data.wait(erasure.erasure_id)
        assert holding(db, "zelda") == []
        after = rows_of(db)
        assert all(after[at] == row for at, row in before.items() if b"yusuf" in row[4])
        assert (await client.audit.verify(head=head)).forgotten >= erasure.events
        await assert_sound(client)


LARGE = "zelda".ljust(limits.INLINE_VALUE_BYTES + 1)


def test_a_deposed_writer_stores_no_large_value(writer, db):
    with closing(BareWriter(db)), pytest.raises(Deposed):
        writer.spawn(input=LARGE)
    assert holding(db, "zelda") == []


async def test_a_large_value_whose_commit_never_came_is_deleted_by_the_next_server(start, db):
    """Nothing names such a value, so no erasure could find it."""
    engine = await start()
    job = await engine.client.jobs.spawn("nobody", input=LARGE.upper())
    with Store(db) as store:
        store.blobs.store({"0" * 64: LARGE.encode()})
        await engine.restart()
        await eventually(lambda: store.blobs.whole("0" * 64) is None)
    assert (await engine.client.jobs.get(job.job_id)).input == LARGE.upper()


async def test_a_server_that_dies_between_a_purge_and_its_report_leaves_no_large_value(
    start, db, monkeypatch
):
    """The next server first looks at the loose blobs, while the audit index has the erased rows."""
    engine, purge = await start(), purging.purge
    await engine.client.jobs.spawn("nobody", input=LARGE, tags=tags_of("zelda"))

    def purge_and_fail(store, listing):
        purge(store, listing)
        raise TasktrailError("unavailable", "the server has died")

    with Store(db) as store:
        with monkeypatch.context() as patched:
            patched.setattr(purging, "purge", purge_and_fail)
            erasure = await engine.client.data.erase(tags=tags_of("zelda"), reason="request 7")
            await eventually(store.blobs.loose)
            await engine.restart()
            await eventually(lambda: not store.blobs.loose())
        await engine.client.data.wait(erasure.erasure_id)
    assert holding(db, "zelda") == []


def test_a_late_verdict_does_not_undo_what_has_happened_to_a_blob_since(db):
    digest = "0" * 64
    with Store(db, create=True) as store:
        blobs = store.blobs
        stored = blobs.store({digest: b"zelda"})
        blobs.loosen([digest])
        blobs.keep(stored)
        blobs.settle_loose(stored, named=[digest])
        seen = blobs.loose()
        assert digest in seen

        blobs.store({digest: b"zelda"})
        blobs.settle_loose(seen, named=[])
        assert blobs.whole(digest) == b"zelda"
        blobs.settle_loose(blobs.loose(), named=[])
        assert blobs.whole(digest) is None and not blobs.loose()
