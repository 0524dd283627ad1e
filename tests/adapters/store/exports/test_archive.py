import asyncio
import base64
import hashlib
import io
import json
import re

import pytest

from tasktrail import App, TasktrailError, embedded
from tasktrail.adapters.store.database import Store
from tasktrail.adapters.store.exports.archive import check_export, export_log, import_log
from tasktrail.projections.audit.verification import KeptHead
from tests.support.database import on_log
from tests.support.expecting import eventually, everything, output_of, refused, spawned, status_of

AWKWARD = {"z": "nul \x00, é, 🙂, \u2028", "a": [2**63 - 1, 0.1, None], "m": {"2": 2, "1": 1}}
LARGE = {"z": "x\x00" * 100_000, "a": 1}

app = App()
drafts = []


@app.job
async def echo(ctx, input):
    return input


@app.job
async def approval(ctx, input):
    draft = await ctx.step("draft", lambda step: drafts.append(ctx.job_id) or "the draft")
    return [draft, (await ctx.wait_for_signal("approved", "go")).payload]


def export_of(db):
    out = io.BytesIO()
    with Store(db) as store:
        export_log(store, out)
    return out.getvalue()


def import_into(db, export, kept=None):
    with Store(db, create=True) as store:
        return import_log(store, io.StringIO(export.decode()), kept)


def is_empty(db):
    return on_log(db, "SELECT 1 FROM events UNION SELECT 1 FROM blobs") == []


class Original:
    """A log with awkward values, blobs, a key, a receipt and a suspended job."""

    async def fill(self, db):
        async with embedded(app, db) as client:
            await output_of(client, "echo", key="awkward", input=AWKWARD)
            await output_of(client, "echo", key="large", input=LARGE)
            self.first_reply = await client.command("job.spawn", handler="echo", command_id="once")
            await client.jobs.wait(self.first_reply["job_id"])
            self.suspended = await spawned(client, "approval", key="approval")

            async def is_suspended():
                return await status_of(client, self.suspended) == "suspended"

            await eventually(is_suspended)
            self.events = await everything(client.audit.log)
            self.head = await client.audit.head()
        self.export = export_of(db)
        return self


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    return asyncio.run(Original().fill(f"sqlite:///{tmp_path_factory.mktemp('log')}/trail.db"))


def test_a_round_trip_through_postgresql_changes_no_byte(original, postgres_db, sqlite_db):
    report = import_into(postgres_db, original.export, KeptHead.parse(original.head.head))
    from_postgres = export_of(postgres_db)
    import_into(sqlite_db, from_postgres)

    assert from_postgres == original.export
    assert export_of(sqlite_db) == original.export
    assert report.ok and report.head.startswith(original.head.log_id) and report.blobs == 2


async def test_an_import_keeps_positions_the_log_id_and_every_value(original, db):
    import_into(db, original.export)

    async with embedded(app, db) as client:
        assert (await everything(client.audit.log))[: len(original.events)] == original.events
        assert (await client.audit.head()).log_id == original.head.log_id
        assert (await client.audit.verify(head=original.head.head)).ok
        for key, value in (("awkward", AWKWARD), ("large", LARGE)):
            job = await client.jobs.get(key=key)
            assert json.dumps([job.input, job.output]) == json.dumps([value, value])


async def test_work_goes_on_after_an_import_and_repeats_give_the_first_result(original, db):
    import_into(db, original.export)

    async with embedded(app, db) as client:
        jobs_before = len(await everything(client.jobs.list))
        by_key = await client.jobs.spawn("approval", key="approval")
        by_id = await client.command("job.spawn", handler="echo", command_id="once")
        await client.jobs.signal(original.suspended, "go", "yes")

        assert await client.jobs.result(original.suspended) == ["the draft", "yes"]
        assert (by_key.job_id, by_id) == (original.suspended, original.first_reply)
        assert len(await everything(client.jobs.list)) == jobs_before
    assert drafts.count(original.suspended) == 1


def test_a_long_log_is_imported_whole_or_not_at_all(db, tmp_path):
    source = f"sqlite:///{tmp_path}/source.db"

    async def fill():
        async with embedded(app, source) as client:
            await asyncio.gather(*(spawned(client, "later", key=str(n)) for n in range(1200)))

    asyncio.run(fill())
    export = export_of(source)

    with refused("invalid", "cut short"):
        import_into(db, export[:-20])
    assert is_empty(db)
    assert import_into(db, export).events > 1200
    assert export_of(db) == export


# Each of these damages the records in place, and returns the index of the faulty one.


def find(records, **fields):
    return next(n for n, record in enumerate(records) if fields.items() <= record.items())


def edit_a_body(records):
    place = find(records, name="job.spawned")
    records[place]["body"] = records[place]["body"].replace("awkward", "harmless")
    return place


def edit_who_did_it(records):
    place = find(records, name="job.spawned")
    records[place]["envelope"] = records[place]["envelope"].replace("local", "alice")
    return place


def swap_two_events(records):
    place = find(records, name="job.spawned")
    records[place], records[place + 1] = records[place + 1], records[place]
    return place


def delete_an_event(records):
    place = find(records, name="job.succeeded")
    del records[place]
    return place


def repeat_an_event(records):
    place = find(records, name="job.spawned")
    records.insert(place, records[place])
    return place + 1


def drop_the_end(records):
    del records[-1]
    return len(records) - 1


def drop_the_last_commit(records):
    seals = [n for n, record in enumerate(records) if record.get("name") == "log.sealed"]
    del records[seals[-2] + 1 : -1]
    return len(records) - 1


def drop_the_header(records):
    del records[0]
    return 0


def append_a_second_export(records):
    records += records
    return len(records) // 2


def raise_the_format(records):
    records[0] |= {"format_version": 3, "field_of_the_future": True}
    return 0


def change_a_blob(records):
    place = find(records, record="blob")
    records[place]["data"] = base64.b64encode(b'"something else"').decode()
    return place


def garble_a_blob(records):
    place = find(records, record="blob")
    records[place]["data"] = "!" + records[place]["data"]
    return place


def delete_a_blob(records):
    place = find(records, record="blob")
    del records[place]
    return place


def insert_a_blob(records):
    digest, data = hashlib.sha256(b"1").hexdigest(), base64.b64encode(b"1").decode()
    records.insert(1, {"record": "blob", "digest": digest, "data": data})
    return len(records) - 1


DAMAGE = {
    edit_a_body: "the event was edited",
    edit_who_did_it: "the event was edited",
    swap_two_events: "deleted or moved",
    delete_an_event: "deleted or moved",
    repeat_an_event: "inserted, or is out of order",
    drop_the_end: "cut short",
    drop_the_last_commit: "do not lead to the head",
    drop_the_header: "does not begin with a header",
    append_a_second_export: "more after the end",
    raise_the_format: "format version 3 is from a newer Tasktrail",
    change_a_blob: "does not match its digest",
    garble_a_blob: "not valid base64",
    delete_a_blob: "is missing or was changed",
    insert_a_blob: "no event names blob",
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_file_is_refused_with_its_line_and_cause_and_stores_nothing(original, db, damage):
    records = [json.loads(line) for line in original.export.splitlines()]
    line_number = damage(records) + 1
    lines = [json.dumps(record) + "\n" for record in records]

    with pytest.raises(TasktrailError) as imported:
        import_into(db, "".join(lines).encode())
    with pytest.raises(TasktrailError) as checked:
        check_export(lines)

    assert re.search(rf"line {line_number}\b", imported.value.message), imported.value
    assert DAMAGE[damage] in imported.value.message
    assert checked.value.message == imported.value.message
    assert is_empty(db)


def test_a_file_that_stops_in_the_middle_of_a_line_is_cut_short(original):
    first, second, *_ = original.export.decode().split("\n")

    with refused("invalid", "line 2: the file is cut short"):
        check_export([f"{first}\n", second[:50]])
    with refused("invalid", "the file is empty"):
        check_export([])


def test_a_kept_head_refuses_another_log_and_a_shorter_one(original):
    head, lines = original.head, original.export.decode().split("\n")

    with refused("invalid", "the kept head is of log"):
        check_export(lines, KeptHead("0" * 32, head.position, head.hash))
    with refused("invalid", "it was cut off"):
        check_export(lines, KeptHead(head.log_id, head.position + 1000, head.hash))


def test_a_store_that_holds_events_is_refused_and_left_as_it_was(original, db):
    import_into(db, original.export)

    with refused("conflict", "needs an empty store"):
        import_into(db, original.export)
    assert export_of(db) == original.export


@pytest.mark.parametrize(
    ("statement", "cause"),
    [
        ("UPDATE events SET topic = 'job.failed' WHERE topic = 'job.succeeded'", "was edited"),
        ("DELETE FROM events WHERE topic = 'job.claimed'", "is missing"),
        ("DELETE FROM blobs", "its blob"),
    ],
)
def test_a_damaged_log_is_not_exported(original, db, statement, cause):
    import_into(db, original.export)
    on_log(db, statement)
    out = io.BytesIO()

    with Store(db) as store, refused("conflict", cause):
        export_log(store, out)
    assert b'"record":"end"' not in out.getvalue()
