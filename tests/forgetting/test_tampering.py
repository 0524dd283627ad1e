"""A change by hand cannot pass as an erasure, in a store or in an export of it."""

import io
import json
import struct
from collections import defaultdict
from typing import NamedTuple

import pytest

from tasktrail.adapters.store.database import Store
from tasktrail.adapters.store.exports.archive import export_log, import_log
from tasktrail.adapters.store.exports.records import EventRecord
from tasktrail.adapters.store.tables import EVENTS, FORGOTTEN
from tasktrail.domain.log import chain
from tasktrail.projections.audit.verification import verify
from tests.support.customers import tags_of
from tests.support.database import on_both_databases
from tests.support.expecting import refused, spawned
from tests.support.stores import erased, rows_of

UNLISTED = "replaced by its digest, and no erasure lists it"


class Edit(NamedTuple):
    saying: str
    without: list[int]
    added: list[dict]


def start_of(record):
    return record.get("position") or record.get("first")


def row_of(record):
    return EventRecord(**record).row()


def remnant(first, last, digest):
    return {"record": "forgotten", "first": first, "last": last, "digest": digest.hex()}


def digest_of(one):
    return bytes.fromhex(one["digest"]) if "digest" in one else chain.digest(*row_of(one))


def as_digest(event):
    return remnant(event["position"], event["position"], digest_of(event))


def commit_of(records, event):
    """Its events and its seal, and the remnant that an erasure would leave of them."""
    later = (one for one in records if one.get("position", 0) > event["position"])
    seal = chain.decode(*row_of(next(one for one in later if one["stream"] == "seal")))
    span = range(seal.position - len(seal.body.marks) // 8, seal.position + 1)
    digests = [digest_of(one) for one in records if start_of(one) in span[:-1]]
    body = seal.body
    own = chain.commit_hash(body.log_id, body.epoch, seal.version, seal.position, seal.at, digests)
    return list(span), remnant(span[0], span[-1], own)


def edits(records, before):
    event = next(one for one in records if one.get("name") == "job.spawned")
    listing = next(one for one in records if one.get("name") == "data.forgotten")
    reduced = next(one for one in records if one.get("first", 0) < one.get("last", 0))
    at, (span, as_hash) = event["position"], commit_of(records, event)
    listing_span, listing_as_hash = commit_of(records, listing)
    wider = listing["body"].replace('"positions":[', f'"positions":[[{at},{at}],')
    _, stream, version, name, state = before[reduced["first"]]
    lines = dict(zip(("envelope", "salt", "body"), state.decode().split("\n"), strict=True))
    original = event | lines | {"stream": stream, "version": version, "name": name}

    yield Edit("it was deleted or moved", [at], [])
    yield Edit(UNLISTED, [at], [as_digest(event)])
    yield Edit(UNLISTED, span, [as_hash])
    yield Edit("taken out of its stream", [at], [event | {"stream": f"kept/{event['stream']}"}])
    for position in (reduced["first"], reduced["last"]):
        yield Edit("was inserted", [], [original | {"position": position}])
    yield Edit("it was deleted or moved", [reduced["first"]], [])
    yield Edit("does not follow", [reduced["first"]], [reduced | {"digest": "00" * 32}])
    yield Edit("it was deleted or moved", [listing["position"]], [])
    yield Edit(UNLISTED, [listing["position"]], [as_digest(listing)])
    yield Edit(UNLISTED, listing_span, [listing_as_hash])
    yield Edit(UNLISTED, [listing["position"]], [listing | {"stream": "kept/forgetting"}])
    yield Edit(
        "was edited", [at, listing["position"]], [as_digest(event), listing | {"body": wider}]
    )


def edited(records, edit):
    chained = [one for one in records if start_of(one) and start_of(one) not in edit.without]
    rest = [one for one in records[1:] if not start_of(one)]
    return [records[0], *sorted(chained + edit.added, key=start_of), *rest]


def put_in_tables(store, records):
    buckets = defaultdict(bytes)
    for one in records:
        if one["record"] == "forgotten":
            numbers = struct.pack(">BI", one["last"] % 32, one["last"] - one["first"])
            buckets[one["last"] // 32] += numbers + bytes.fromhex(one["digest"])
    rows = [row_of(one) for one in records if one["record"] == "event"]
    with store.transactions.writing() as connection:
        for table, values in ((EVENTS, rows), (FORGOTTEN, buckets.items())):
            connection.execute(table.delete())
            names = table.columns.keys()
            connection.execute(
                table.insert(), [dict(zip(names, one, strict=True)) for one in values]
            )


@pytest.fixture
def empty(request, db, tmp_path):
    if db.startswith("sqlite"):
        return f"sqlite:///{tmp_path}/copy.db"
    return request.getfixturevalue("postgres").new_database()


@on_both_databases
async def test_only_what_a_listing_names_may_be_missing(client, db, empty):
    for name in ("yusuf", "zelda", "yusuf"):
        await spawned(client, "nobody-runs-this", tags=tags_of(name))
    before = rows_of(db)
    await erased(client, tags=tags_of("zelda"))
    with Store(db) as store:
        export_log(store, exported := io.BytesIO())
    records = [json.loads(line) for line in exported.getvalue().splitlines()]

    with Store(empty, create=True) as copy:
        for edit in edits(records, before):
            with refused("invalid", edit.saying):
                import_log(copy, map(json.dumps, edited(records, edit)))
            assert copy.log.size() == 0
        assert import_log(copy, map(json.dumps, records)).ok

    with Store(empty) as copy:
        log = copy.log
        for edit in edits(records, before):
            put_in_tables(copy, edited(records, edit))
            fault = verify(log, log.log_id, log.size()).fault
            assert fault, edit
            assert edit.saying in fault.message, edit
            with refused("conflict", "does not verify"):
                export_log(copy, io.BytesIO())
        put_in_tables(copy, records)
        assert verify(log, log.log_id, log.size()).ok
