"""The test vector for forgetting in docs/log-format.md."""

import hmac
import io
import json
import re
from hashlib import sha256
from pathlib import Path

from tasktrail.adapters.store import purging
from tasktrail.adapters.store.database import Store
from tasktrail.adapters.store.exports.archive import export_log, import_log
from tasktrail.adapters.store.forgetting import tombstones
from tests.support.database import on_both_databases, on_log

FORMAT = (Path(__file__).parents[2] / "docs" / "log-format.md").read_text()


def block(kind):
    [text] = re.findall(rf"^```{kind}\n(.*?)^```", FORMAT, re.S | re.M)
    return text


GONE = [json.loads(line) for line in block("text").splitlines()]
HEADER, *CHAINED, TOMBSTONES, END = (json.loads(line) for line in block("ndjson").splitlines())
BUCKET = bytes.fromhex(block("hex"))
HASHES = [int(one) for one in re.findall(r"`job/[ab]` is `(-?\d+)`", FORMAT)]
AT = 1_800_000_000_000_000


def u(number, size=8):
    return number.to_bytes(size, "big")


def digest(event):
    stream = event["stream"].removeprefix("kept/")
    texts = [text.encode() for text in (stream, event["name"], event["envelope"])]
    numbers = u(event["position"]) + u(event["version"]) + b"".join(u(len(t), 4) for t in texts)
    salted = sha256(f"{event['salt']}\n{event['body']}".encode()).digest()
    return sha256(b"E" + numbers + b"".join(texts) + salted).digest()


def commit(number, position, digests):
    numbers = u(1) + u(number) + u(position) + u(AT)
    return sha256(b"C" + bytes.fromhex(HEADER["log_id"]) + numbers + b"".join(digests)).digest()


def test_the_vector_follows_from_the_documented_rules_alone():
    whole, single = (one for one in CHAINED if one["record"] == "forgotten")
    assert whole["digest"] == commit(1, 2, [digest(GONE[0])]).hex()
    assert single["digest"] == digest(GONE[1]).hex()

    reached, number, digests, entries = bytes(32), 0, [], b""
    for one in CHAINED:
        own = None
        if one["record"] == "forgotten":
            hashed, before = bytes.fromhex(one["digest"]), one["last"] - one["first"]
            entries += u(one["last"] % 32, 1) + u(before, 4) + hashed
            own, digests = (hashed, digests) if before else (None, [*digests, hashed])
        elif one["stream"] == "seal":
            own = commit(number + 1, one["position"], digests)
        else:
            digests.append(digest(one))
        if own:
            reached, number, digests = sha256(b"S" + reached + own).digest(), number + 1, []
    assert END["head"] == f"{HEADER['log_id']}:8:{reached.hex()}" and entries == BUCKET

    key = bytes.fromhex(TOMBSTONES["key"])
    hashes = [hmac.digest(key, one["stream"].encode(), "sha256")[:8] for one in GONE]
    assert TOMBSTONES["entries"] == [[one.hex(), 2] for one in hashes]
    assert [int.from_bytes(one, "big", signed=True) for one in hashes] == HASHES


def assert_stored_as_documented(db):
    assert [(n, bytes(data)) for n, data in on_log(db, "SELECT * FROM forgotten")] == [(0, BUCKET)]
    assert sorted(on_log(db, "SELECT * FROM tombstones")) == sorted((one, 2) for one in HASHES)
    with Store(db) as store:
        export_log(store, exported := io.BytesIO())
    *records, tombstones, end = map(json.loads, exported.getvalue().splitlines())
    assert [*records, end] == [HEADER, *CHAINED, END]
    assert sorted(tombstones["entries"]) == sorted(TOMBSTONES["entries"])


@on_both_databases
def test_an_import_of_the_vector_gives_the_documented_tables(db):
    with Store(db, create=True) as store:
        import_log(store, block("ndjson").splitlines())
    assert_stored_as_documented(db)


def test_a_purge_of_the_vectors_events_gives_the_documented_tables(db):
    _, _, kept, seal, *rest = CHAINED
    first = digest(GONE[0])
    chained = sha256(b"S" + bytes(32) + commit(1, 2, [first])).hexdigest()
    body = json.loads(seal["body"]) | {"hash": chained, "marks": first[:4].hex()}
    own_seal = seal | {"position": 2, "version": 1, "body": json.dumps(body, separators=",:")}
    whole = [HEADER, GONE[0], own_seal, GONE[1], kept | {"stream": "usage/c"}, seal, *rest, END]
    with Store(db, create=True) as store:
        import_log(store, map(json.dumps, whole))
    with Store(db) as store:
        with store.transactions.writing() as connection:
            tombstones.store_key(connection, bytes.fromhex(TOMBSTONES["key"]))
        purging.purge(store, *store.log.unpurged())
    assert_stored_as_documented(db)
