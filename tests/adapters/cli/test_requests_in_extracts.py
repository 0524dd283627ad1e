"""An extract rebuilds each of its requests with no database, and shows nothing else of others."""

import asyncio
import gzip
import hashlib
import io
import json
import re
from pathlib import Path

import orjson

from tasktrail import App, embedded
from tasktrail.adapters.store.database import Store
from tasktrail.adapters.store.exports import heads
from tasktrail.adapters.store.exports.archive import import_log
from tasktrail.adapters.store.exports.extract_checks import check_extract
from tasktrail.adapters.store.exports.extract_requests import Requests
from tasktrail.domain.log import chain
from tasktrail.domain.trees.node import called_at
from tests.support.expecting import ended, refused
from tests.support.format_1_conversations import EXPORT, REQUESTS

KEY = ("--public-key", "signing.key.pub")
PROMPT = {"role": "system", "content": "You are the assistant of a shop. Grüße! " * 20}
SECRET = {"role": "user", "content": "The rival's secret plan, which is long enough to copy."}
FORMAT = (Path(__file__).parents[3] / "docs" / "log-format.md").read_text()


def body(*messages):
    return orjson.dumps([PROMPT, *messages, {}]).decode()


def send(db, *requests):
    """Each request is a customer and a function of the earlier jobs' ids. It is `like` them all."""
    app = App(sandbox=False)

    @app.job
    async def sender(ctx):
        await ctx.record_request(requests[len(job_ids)][1](job_ids).encode(), like=job_ids[::-1])

    async def run():
        async with embedded(app, db) as client:
            for customer, _ in requests:
                tags = {"customer": customer} if customer else {}
                job_ids.append((await ended(client, "sender", tags=tags)).job_id)

    job_ids = []
    asyncio.run(run())
    return job_ids


def export(cli, db, *options):
    if not Path("signing.key").exists():
        cli.run("audit", "keygen")
    with Store(db) as store:
        key, seal = heads.load_signing_key(Path("signing.key")), store.log.head()
    Path("heads").write_bytes(heads.signed_head(key, "default", seal, seal.at))
    Path("x").unlink(missing_ok=True)
    cli.run("audit", "export", "x", "--proof", "--heads", "heads", "--db", db, *options)
    return Path("x").read_text()


def offline(cli, subject, *options, **expected):
    return cli.run(
        "audit", "request", "--extract", "x", "--raw", *options, "--", subject, **expected
    )


def test_only_the_copied_bytes_of_a_shared_request_are_shown(cli, sqlite_db, tmp_path):
    bodies = [body(SECRET), body({"n": 1}), body({"n": 1}, {"large": "é" * 200_000})]
    customers = (None, "acme", "acme")
    shared, *own = send(sqlite_db, *((who, lambda ids: bodies[len(ids)]) for who in customers))
    assert cli.run("audit", "request", own[0], "--raw", "--db", sqlite_db).stdout == bodies[1]

    extract = export(cli, sqlite_db, "--tag", "customer=acme")
    for file in tmp_path.glob("trail.db*"):
        file.unlink()

    assert [offline(cli, job_id, *KEY).stdout for job_id in own] == bodies[1:]
    assert "rival" not in extract and extract.count("Grüße") == 20
    report = cli.json("audit", "verify", "x", *KEY)
    assert (report["requests"], report["incomplete_requests"]) == (2, 0)
    assert "not checked" in offline(cli, own[0]).stderr
    assert "has no request of" in offline(cli, shared, code=1).stderr
    assert "has no request 2" in offline(cli, own[0], "--number", 2, code=1).stderr

    [record] = [line for line in extract.splitlines(True) if '"record":"request"' in line]
    for old, new, cause in [
        ("Grüße", "Gruesse", "does not match the digest"),
        (record, "", "counts 1 request records"),
        (record, record * 2, "cannot stand here"),
        ('"pieces":["', '"pieces":[[1,0,5],"', "does not have"),
        ('"format_version":2', '"format_version":1', "not those of format version 1"),
    ]:
        Path("x").write_text(extract.replace(old, new, 1))
        assert cause in cli.run("audit", "verify", "x", *KEY, code=1).stderr
        assert cause in offline(cli, own[0], code=1).stderr


def test_a_request_never_copies_from_another_customers(cli, sqlite_db):
    rival, own = send(sqlite_db, ("rival", lambda ids: body(SECRET)), ("acme", lambda ids: body()))
    assert rival not in export(cli, sqlite_db, "--tag", "customer=acme")

    cli.run("data", "erase", "--job", rival, "--reason", "request 7", "--yes", "--db", sqlite_db)

    assert cli.run("audit", "request", own, "--raw", "--db", sqlite_db).stdout == body()


def test_a_request_whose_source_was_erased_is_reported_as_incomplete(cli, sqlite_db):
    shared, _ = send(sqlite_db, (None, lambda ids: body(SECRET)), ("acme", lambda ids: body()))
    cli.run("data", "erase", "--job", shared, "--reason", "request 7", "--yes", "--db", sqlite_db)

    assert "Grüße" not in export(cli, sqlite_db, "--tag", "customer=acme")
    assert cli.json("audit", "verify", "x", *KEY)["incomplete_requests"] == 1


def test_a_request_that_copies_the_id_of_anothers_work_is_left_out(cli, sqlite_db):
    def naming(ids):
        return body({"role": "user", "content": f"See the job {ids[0]}"})

    first = ("rival", lambda ids: "plain text")
    rival, *_ = send(sqlite_db, first, ("rival", naming), ("acme", naming))

    extract = export(cli, sqlite_db, "--tag", "customer=acme")

    assert rival not in extract and "request.recorded" not in extract
    assert cli.json("audit", "request", rival, "--db", sqlite_db) == "plain text"


def test_requests_of_format_1_rebuild_without_their_files_and_earlier_nodes(cli, sqlite_db):
    sent = json.loads(gzip.decompress(REQUESTS.read_bytes()))
    bodies = [orjson.dumps(one) for requests in sent.values() for one in requests]
    with Store(sqlite_db, create=True) as store, gzip.open(EXPORT, "rt") as lines:
        import_log(store, lines)
        events = [chain.decode(*row) for row in store.log.rows()]
    spawned = next(
        one for one in events if getattr(one.body, "handler", "") == "tool:chatCompletion"
    )
    tree_id, node_id = called_at(spawned.body.origin)

    extract = export(cli, sqlite_db)

    found = Requests()
    check_extract(io.BytesIO(extract.encode()), None, requests=found)
    assert sorted(map(found.body, found.claims)) == sorted(bodies)
    assert extract.count('"record":"request"') == len(bodies)
    reply = next(one for one in events if getattr(one.body, "node", {}).get("parentID") == node_id)
    for subject in (
        [spawned.subject],
        [node_id],
        [node_id[:9], "--tree", tree_id],
        [reply.stream[38:]],
    ):
        assert offline(cli, *subject).stdout.encode() == bodies[0]

    # This is what a release of format 1 wrote.
    old = "".join(line for line in extract.splitlines(True) if '"record":"request"' not in line)
    old = old.replace('"format_version":2', '"format_version":1')
    Path("x").write_text(re.sub(r',"requests":\d+}\n', "}\n", old))
    assert cli.json("audit", "verify", "x", *KEY)["incomplete_requests"] == len(bodies)
    assert "export again" in offline(cli, node_id, code=1).stderr


def test_the_documented_request_records_give_the_documented_bytes():
    [vector] = re.findall(r"^```json\n(.*?)^```", FORMAT, re.S | re.M)
    found = Requests()
    bodies = {7: '[{"a":"é"}]'.encode(), 9: '[{"a":"é"},{"b":1}]'.encode()}

    for (position, expected), line in zip(bodies.items(), vector.splitlines(), strict=True):
        digest = hashlib.sha256(expected).hexdigest()
        step = {"key": "request", "output": {"format": 1, "fields": "f", "digest": digest}}
        found.add((position, "job/j", 3, "job.step_completed", b"{}\n\n" + orjson.dumps(step)), {})
        found.supply(position, json.loads(line)["pieces"])
        assert found.body(position) == expected and digest in FORMAT


def test_an_empty_list_of_keys_is_not_taken_for_no_check(cli, sqlite_db):
    send(sqlite_db, ("acme", lambda ids: body()))
    extract = export(cli, sqlite_db)

    assert '"format_version":1' in extract
    with refused("invalid", "the signature is wrong"):
        check_extract(io.BytesIO(extract.encode()), [])
