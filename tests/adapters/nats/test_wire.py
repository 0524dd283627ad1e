"""The wire, as a plain NATS client sees it."""

import asyncio
import gc
import json
import threading
import tracemalloc
from collections import Counter
from contextlib import contextmanager
from functools import partial
from itertools import pairwise

import pytest

from infra.servers import Nats
from tasktrail import connect
from tasktrail.adapters.server.shares import Pool
from tasktrail.domain import limits
from tests.support.expecting import eventually, refused
from tests.support.nats_wire import wire_to


@pytest.fixture
async def wire(db, nats):
    async with wire_to(db, nats.url) as opened:
        yield opened


async def test_a_plain_client_can_submit_a_job_and_be_its_worker(wire):
    body = (
        b'{"handler":"report","key":"r1","input":{"topic":"x"},'
        b'"title":null,"retry":{"max_attempts":1,"multiplier":null}}'
    )
    reply = await wire.raw("command.job.spawn", body)
    job_id = reply["result"]["job_id"]
    assert reply == {
        "result": {"job_id": job_id, "key": "r1", "status": "queued", "handler_known": False},
        "position": 4,
    }

    await wire.ask("command.handler.register", name="report")
    [claim] = (await wire.ask("command.worker.claim", worker_id="w", handlers={"report": "1"}))[
        "jobs"
    ]
    lease = {"job_id": job_id, "token": claim["token"]}
    assert claim["input"] == {"topic": "x"}
    assert (
        await wire.ask("command.worker.heartbeat", worker_id="w", leases={job_id: claim["token"]})
    )["lost"] == {}
    assert await wire.ask("query.handler.workers", name="report") == {"versions": {"1": 1}}
    await wire.ask("command.lease.complete_step", **lease, key="s", fingerprint="f", output=[1])
    [entry] = (await wire.ask("query.lease.journal", **lease))["items"]
    assert (entry["kind"], entry["key"], entry["value"]) == ("step", "s", [1])
    assert (await wire.ask("query.job.wait", job_id=job_id, timeout_s=0.01))["status"] == "running"

    waiting = asyncio.create_task(wire.ask("query.job.wait", job_id=job_id))
    await wire.ask("command.lease.succeed", **lease, output="done")
    job = await waiting
    assert job == await wire.ask("query.job.get", key="r1")
    assert (job["output"], job["ended_at"][-1]) == ("done", "Z")
    assert (await wire.raw("query.job.list", b""))["result"] == {"items": [job], "next": None}


def spawn(fields):
    return "command.job.spawn", b'{"handler":"h",' + fields.encode() + b"}"


BAD_REQUESTS = [
    (("command.job.spawn", b'{"handler":'), "invalid", "malformed JSON", None),
    (("command.job.spawn", b'{"handler":"\xff"}'), "invalid", "malformed JSON", None),
    (("command.job.spawn", b"[]"), "invalid", "one JSON object", None),
    (("command.job.spawn", b"{}"), "invalid", "handler is required", "handler"),
    (("command.job.spawn", b'{"handlr":"h"}'), "invalid", "unknown field", "handlr"),
    (("command.job.spwan", b"{}"), "invalid", "did you mean job.spawn?", None),
    (("command.job.get", b"{}"), "invalid", "it is a query", None),
    (("job.spawn", b"{}"), "invalid", "neither command", None),
    (("query.job.get", b"{}"), "invalid", "either job_id or key", None),
    (("query.job.wait", b'{"job_id":"j","timeout_s":61}'), "invalid", "60", "timeout_s"),
    (("query.job.list", b'{"cursor":"x"}'), "invalid", "earlier page", "cursor"),
    (("query.job.list", b'{"status":"done"}'), "invalid", "succeeded", "status"),
    (
        ("command.blob.put", b'{"digest":"%b","part":0,"data":"!"}' % (b"0" * 64)),
        "invalid",
        "base64",
        "data",
    ),
    (spawn('"handler":"twice"'), "invalid", "duplicate key", None),
    (spawn('"input":[NaN]'), "invalid", "is nan", "input[0]"),
    (spawn('"timeout_s":Infinity'), "invalid", "finite", "timeout_s"),
    (spawn('"input":{"a":[1e999]}'), "invalid", "finite", "input.a[0]"),
    (spawn(f'"input":[{2**70}]'), "invalid", "64 bits", "input[0]"),
    (spawn('"input":"\\ud800"'), "invalid", "surrogate", None),
    (spawn('"input":' + "[" * 101 + "]" * 101), "too_large", "nested", None),
    (spawn('"input":' + "[" * 100_000), "too_large", "nested", None),
    (spawn('"key":"a\\u0000"'), "invalid", "U+0000", "key"),
    (spawn('"key":""'), "invalid", "at least 1", "key"),
    (spawn(f'"key":"{"k" * 513}"'), "too_large", "512", "key"),
    (spawn('"priority":"1"'), "invalid", "integer", "priority"),
    (spawn('"priority":true'), "invalid", "integer", "priority"),
    (spawn('"retry":{"max_attempts":0}'), "invalid", "greater", "retry.max_attempts"),
    (spawn('"retry":{"max_attempts":1,"backof":1}'), "invalid", "unknown field", "retry.backof"),
    (spawn('"tags":{"a":1}'), "invalid", "string", "tags.a"),
    (
        spawn(f'"tags":{json.dumps({str(n): "" for n in range(21)})}'),
        "too_large",
        "20 tags",
        "tags",
    ),
    (spawn('"destination":"ops"'), "invalid", "team:<id>", "destination"),
    (spawn('"input_blob":"x"'), "invalid", "SHA-256", "input_blob"),
    (spawn('"input_schema":"string"'), "invalid", "JSON Schema", "input_schema"),
    (spawn('"input_schema":{"minimum":"one"}'), "invalid", "not a usable", "input_schema"),
    (spawn('"input_schema":{"pattern":"("}'), "invalid", "not a usable", "input_schema"),
    (spawn('"input_schema":{"$ref":"#/nowhere"}'), "invalid", "not a usable", "input_schema"),
    (spawn(f'"input_schema":{{"title":"{"t" * 70_000}"}}'), "too_large", "64 KiB", "input_schema"),
]


async def test_bad_requests_get_coded_errors_store_nothing_and_harm_no_neighbour(wire):
    good = ("command.job.spawn", b'{"handler":"good"}')
    requests = [one for bad, *_ in BAD_REQUESTS for one in (bad, good)]
    replies = await asyncio.gather(*(wire.raw(*request) for request in requests))

    inbox = await wire.client.subscribe("_INBOX_local.batch")
    lines = [b"%d %b %b" % (n, route.encode(), body) for n, (route, body) in enumerate(requests)]
    await wire.client.publish("tasktrail.default.local.batch", b"\n".join(lines), inbox.subject)
    batched = {}
    while len(batched) < len(requests):
        batched |= dict(
            line.split(b" ", 1) for line in (await inbox.next_msg(90)).data.split(b"\n")
        )

    for answers in (replies, [json.loads(batched[b"%d" % n]) for n in range(len(requests))]):
        assert all("result" in reply for reply in answers[1::2])
        for (bad, code, saying, field), reply in zip(BAD_REQUESTS, answers[::2], strict=True):
            error = reply["error"]
            assert (error["code"], error["retryable"]) == (code, False), (bad[1][:80], error)
            assert saying in error["message"] and field in (None, error.get("field")), error
    events = (await wire.ask("query.audit.log", after=2, limit=1000))["items"]
    assert [event["body"]["handler"] for event in events] == ["good"] * len(requests)
    assert "a-z" in (await wire.raw(*good, principal="Bad"))["error"]["message"]


async def test_a_schema_never_reads_a_file_or_the_network(wire, tmp_path):
    visits = []
    (tmp_path / "schema.json").write_text("true")
    async with await asyncio.start_server(
        lambda _, out: (visits.append(1), out.close()), "127.0.0.1"
    ) as web:
        address = f"http://127.0.0.1:{web.sockets[0].getsockname()[1]}/schema.json"
        for keyword in ("$ref", "$schema"):
            for place in (address, (tmp_path / "schema.json").as_uri()):
                reply = await wire.raw(*spawn(f'"input_schema":{json.dumps({keyword: place})}'))
                assert reply["error"]["field"] == "input_schema"
    assert visits == []


async def test_a_schema_that_would_take_years_is_refused_and_stalls_nobody(sqlite_db, nats):
    doubling = {f"d{n}": {"allOf": [{"$ref": f"#/$defs/d{n + 1}"}] * 2} for n in range(60)}
    schema = {"$defs": doubling | {"d60": {"type": "null"}}, "$ref": "#/$defs/d0"}
    async with wire_to(sqlite_db, nats.url) as wire:
        costly = asyncio.create_task(wire.raw(*spawn(f'"input_schema":{json.dumps(schema)}')))
        await eventually(lambda: wire.server._checker.children[0].process)
        await wire.ask("command.job.spawn", handler="beside it")
        assert not costly.done()
        assert (await costly)["error"]["reason"] == "schema_too_costly"
        backtracking = {"pattern": "^(a+)+$"}
        reply = await wire.raw(
            *spawn(f'"input":"{"a" * 5000}!","input_schema":{json.dumps(backtracking)}')
        )
        assert reply["error"]["reason"] == "schema_mismatch"


async def test_a_plain_client_can_always_read_a_status(wire):
    job_id = (await wire.ask("command.job.spawn", handler="h", input="x" * 1_000_000))["job_id"]
    job = await wire.ask("query.job.get", job_id=job_id)
    assert (job["status"], job["input"], job["input_blob"]["size"]) == ("queued", None, 1_000_002)


async def test_a_request_whose_reply_would_go_elsewhere_is_not_executed(wire, caplog):
    for reply in ("", "orders.cancel", "_INBOX_alice.x", "_INBOX_localx.x"):
        await wire.client.publish(
            "tasktrail.default.local.command.job.spawn", b'{"handler":"h"}', reply
        )
    await wire.ask("command.job.spawn", handler="proper")
    assert [job["handler"] for job in (await wire.ask("query.job.list"))["items"]] == ["proper"]
    assert caplog.text.count("ignored a request") == 4


async def test_where_nats_has_credentials_only_the_principals_own_inbox_is_answered(sqlite_db):
    with Nats("authorization { user: u, password: sesame }") as nats:
        url = nats.url.replace("//", "//u:sesame@")
        async with wire_to(sqlite_db, url) as wire, connect(url) as client:
            await wire.client.publish(
                "tasktrail.default.local.command.job.spawn", b'{"handler":"h"}', "_INBOX.x"
            )
            await wire.client.flush()
            await client.jobs.spawn("proper")
            assert [job.handler for job in (await client.jobs.list()).items] == ["proper"]
        with refused("forbidden", "Authorization Violation"):
            async with connect(url.replace("sesame", "wrong")):
                pass


@contextmanager
def stalled_commits(wire, monkeypatch):
    recorder, stalling, go_on = wire.server.store.log.recorder, threading.Event(), threading.Event()
    insert = recorder.insert_rows
    monkeypatch.setattr(
        recorder, "insert_rows", lambda rows: (stalling.set(), go_on.wait(), insert(rows))
    )
    try:
        yield stalling
    finally:
        go_on.set()


async def test_nothing_is_answered_before_its_commit_and_a_full_queue_says_so(wire, monkeypatch):
    monkeypatch.setattr(wire.server.admission, "_queue", Pool("the queue", 3))
    with stalled_commits(wire, monkeypatch) as stalling:
        taken = [asyncio.create_task(wire.raw(*spawn('"key":"k"')))]
        await asyncio.to_thread(stalling.wait)
        taken += [
            asyncio.create_task(wire.raw(*spawn(f'"key":"k","input":{value}')))
            for value in ("null", "1")
        ]
        await eventually(lambda: wire.server.queued == 2)
        error = (await wire.raw(*spawn('"key":"other"')))["error"]
        assert (error["code"], error["retryable"]) == ("overloaded", True)
        assert (await wire.ask("query.job.list"))["items"] == []
        assert not any(task.done() for task in taken)
    first, repeat, other = await asyncio.gather(*taken)
    assert (first["result"], other["error"]["code"]) == (repeat["result"], "conflict")


async def test_a_flood_is_refused_in_flat_memory_and_leaves_room_for_others(
    sqlite_db, nats, monkeypatch
):
    monkeypatch.setattr(limits, "QUEUED_REQUESTS", 400)
    codes = Counter()

    def flood():
        for _ in range(5000):
            wire.server.handle("alice", *spawn(f'"input":"{"x" * 1000}"'), count)
        gc.collect()
        return tracemalloc.get_traced_memory()[0]

    def count(reply):
        codes[json.loads(reply).get("error", {}).get("code")] += 1

    async with wire_to(sqlite_db, nats.url) as wire:
        with stalled_commits(wire, monkeypatch):
            tracemalloc.start()
            sizes = [flood() for _ in range(4)]
            tracemalloc.stop()
            # A leak would show in every flood. Other threads of the process allocate now and then.
            assert min(later - earlier for earlier, later in pairwise(sizes)) < 500_000
            assert codes == {"overloaded": 20_000 - 300}
            other = asyncio.create_task(wire.ask("command.job.spawn", handler="h"))
            await eventually(lambda: len(wire.server._inbox) == 301)
        assert await other and await eventually(lambda: codes[None] == 300)


async def test_a_second_server_for_a_namespace_is_refused_even_on_another_log(wire, nats, tmp_path):
    with refused("conflict", "another server already answers"):
        async with wire_to(f"sqlite:///{tmp_path}/other.db", nats.url):
            pass


async def test_a_client_says_what_is_missing(nats):
    async with connect(nats.url, retry_for=0) as client:
        with refused("unavailable", "no server is running for namespace 'default'"):
            await client.jobs.list()
    for options, saying in (({"principal": "a.b"}, "principal"), ({"namespace": "*"}, "namespace")):
        with refused("invalid", saying):
            async with connect(nats.url, **options):
                pass
    nats.stop()
    with refused("unavailable", f"cannot connect to NATS at {nats.url}"):
        async with connect(nats.url, retry_for=0):
            pass


async def test_a_subject_or_header_that_is_not_text_does_not_silence_the_server(sqlite_db, nats):
    headers = b"NATS/1.0\r\n\xff: \xff\r\n\r\n"
    async with wire_to(sqlite_db, nats.url) as wire:
        for publication in (
            b"PUB tasktrail.default.local.command.\xff _INBOX.x 2\r\n{}",
            b"PUB tasktrail.default.local.query.job.list _INBOX.\xff 2\r\n{}",
            b"HPUB tasktrail.default.local.query.job.list _INBOX.x %d %d\r\n%b"
            % (len(headers), len(headers), headers),
        ):
            replies, out = await asyncio.open_connection("127.0.0.1", nats.port)
            out.write(b'CONNECT {"verbose":false,"headers":true}\r\n%b\r\nPING\r\n' % publication)
            await replies.readuntil(b"PONG")
            out.close()
            assert (await wire.ask("query.job.list"))["items"] == []


async def test_a_stalled_database_costs_a_job_neither_its_lease_nor_its_timeout(
    sqlite_db, nats, monkeypatch
):
    now = [10**15]
    async with wire_to(sqlite_db, nats.url, clock=lambda: now[0]) as wire:
        await wire.ask("command.handler.register", name="h", timeout_s=60)
        await wire.ask("command.job.spawn", handler="h")
        [claim] = (await wire.ask("command.worker.claim", worker_id="w", handlers={"h": "1"}))[
            "jobs"
        ]
        lease = {"job_id": claim["job_id"], "token": claim["token"]}
        # A heartbeat this large must be answered even while every reader thread is busy.
        leases = {claim["job_id"]: claim["token"]} | {f"{n:032}": 1 for n in range(2000)}
        with stalled_commits(wire, monkeypatch) as stalling:
            step = asyncio.create_task(
                wire.ask("command.lease.complete_step", **lease, key="s", fingerprint="f")
            )
            await asyncio.to_thread(stalling.wait)
            await asyncio.sleep(1)
            now[0] += 3600 * 10**6
            wire.server.watchdog.look()
            free = threading.Event()
            readers = asyncio.gather(
                *(wire.server.off_loop(partial(free.wait, 90)) for _ in range(8))
            )
            news = await wire.ask("command.worker.heartbeat", worker_id="w", leases=leases)
            assert not readers.done() and claim["job_id"] not in news["lost"]
            free.set()
        await asyncio.gather(step, readers)
        assert await wire.ask("command.lease.succeed", **lease) == {"status": "succeeded"}
