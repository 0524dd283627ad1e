"""A principal that takes all it can is refused, and the others are served."""

import asyncio
import base64
import gc
import hashlib
import threading
import tracemalloc
from collections import Counter
from contextlib import contextmanager
from functools import partial

import orjson
import pytest
from sqlalchemy import select

from tasktrail.adapters.server import bursts, codec
from tasktrail.adapters.server.live_text import LiveText, SendText
from tasktrail.adapters.server.shares import Account, Pool, Turns, current_account, give_back
from tasktrail.adapters.server.upload_space import UploadSpace
from tasktrail.adapters.server.writing.schema_checks import SchemaChecker
from tasktrail.adapters.store.tables import UPLOADS
from tasktrail.commands.engine.checks import Check
from tasktrail.domain import limits
from tasktrail.domain.access.access import Access
from tasktrail.domain.wire import times, values
from tasktrail.domain.wire.errors import TasktrailError
from tasktrail.domain.wire.weights import weigh
from tests.support.direct_wire import wire_to
from tests.support.expecting import eventually

SPAWN = "command.job.spawn"


@pytest.fixture
async def wire(sqlite_db, monkeypatch):
    monkeypatch.setattr(limits, "QUEUED_REQUESTS", 40)
    monkeypatch.setattr(limits, "HELD_REQUESTS", 120)
    monkeypatch.setattr(limits, "QUEUED_BYTES", 16 * limits.MIB)
    monkeypatch.setattr(limits, "UPLOADED_BYTES", 2 * limits.MIB)
    async with wire_to(sqlite_db) as wire:
        yield wire


def begin(wire, principal, route, body):
    """Sends a request at once, and returns the future of its reply."""
    reply = asyncio.get_running_loop().create_future()
    body = body if isinstance(body, bytes) else orjson.dumps(body)
    wire.server.handle(principal, route, body, lambda text: reply.set_result(orjson.loads(text)))
    return reply


def outcome(reply):
    error = reply.get("error")
    return (error.get("reason") or error["code"]) if error else "ok"


async def outcomes(replies):
    return Counter(map(outcome, await asyncio.gather(*replies)))


async def put(wire, principal, data, **fields):
    digest, text = hashlib.sha256(data).hexdigest(), base64.b64encode(data).decode()
    part = {**fields, "digest": digest, "part": 0, "data": text}
    return digest, outcome(await wire.send(principal, "command.blob.put", part))


def uploaders(wire):
    with wire.server.store.transactions.reading() as connection:
        return Counter(connection.scalars(select(UPLOADS.c.principal)))


@contextmanager
def no_commits(wire):
    log, go_on = wire.server.store.log, threading.Event()
    append = log.append
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(log, "append", lambda *given: go_on.wait() and append(*given))
        try:
            yield
        finally:
            go_on.set()


def test_each_account_gets_three_quarters_of_what_the_others_leave():
    pool, taken = Pool("places", 64), []

    def fill(account):
        before = len(taken)
        with pytest.raises(TasktrailError, match=f"{account.name} has no room"):
            while True:
                taken.append(pool.take(account))
        return len(taken) - before

    assert [fill(Account(name)) for name in "abcde"] == [48, 12, 3, 1, 0]
    assert fill(Account("admin", "admin")) == 12
    while taken:
        give_back(taken.pop())
    assert fill(Account("e")) == 48


@pytest.mark.parametrize(("route", "share"), [("job.wait", 90), ("tree.stream", 30)])
async def test_waits_beyond_a_share_are_refused_and_others_can_wait(wire, route, share):
    async def wait(principal, count):
        job_id = (await wire.do(principal, "job.spawn", handler="h"))["job_id"]
        about = {"job_id": job_id} if route == "job.wait" else {"tree_id": "t"}
        return [begin(wire, principal, f"query.{route}", about) for _ in range(count)]

    greedy, others = await wait("mallory", 100), [*await wait("bob", 3), *await wait("local", 9)]
    assert outcome(await wire.send("bob", "query.job.list", {})) == "ok"
    await wire.server.drain()
    assert await outcomes(greedy) == {"ok": share, "share": 100 - share}
    assert await outcomes(others) == {"ok": 12}


async def test_a_wait_keeps_neither_its_padding_nor_the_room_for_it(wire):
    body, waits = orjson.dumps({"tree_id": "t"}), []
    tracemalloc.start()
    for count in range(1, 21):
        waits.append(begin(wire, "mallory", "query.tree.stream", body.ljust(1_000_000)))
        watchers = wire.server.live_text._watchers._by_key
        await eventually(lambda: len(watchers.get("tree/t", ())) == count)  # noqa: B023
    gc.collect()
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert held < 3_000_000 and not any(wait.done() for wait in waits)


async def test_one_owners_jobs_leave_the_worker_room_for_other_owners_and_heartbeats(wire):
    jobs = [(await wire.do(one, "job.spawn", handler="h"))["job_id"] for one in ("mallory", "bob")]
    tokens = await wire.claim("worker", "h")

    def report(job_id, key):
        step = {"job_id": job_id, "token": tokens[job_id], "key": key, "fingerprint": "f"}
        return begin(wire, "worker", "command.lease.complete_step", step)

    with no_commits(wire):
        greedy = [report(jobs[0], str(number)) for number in range(60)]
        others = [report(jobs[1], "s"), begin(wire, "bob", SPAWN, {"handler": "h"})]
        assert not (await wire.do("worker", "worker.heartbeat", worker_id="w", leases=tokens))[
            "lost"
        ]
    assert await outcomes(greedy) == {"ok": 38, "share": 22}
    assert await outcomes(others) == {"ok": 2}


async def test_a_full_quota_or_an_oversized_value_is_refused_unread(wire, monkeypatch):
    digest, _ = await put(wire, "mallory", orjson.dumps([[]] * 20_000))
    spawn = {"handler": "h", "input_blob": digest}
    first = await wire.do("mallory", "job.spawn", command_id="c", key="k", **spawn)
    await wire.do("local", "quota.set", owner="mallory", live_jobs=0)
    for repeat in ({"command_id": "c", "key": "k"}, {"key": "k"}):
        assert await wire.do("mallory", "job.spawn", **repeat, **spawn) == first

    monkeypatch.setattr(wire.server.store.blobs, "uploaded", None)
    assert outcome(await wire.send("mallory", SPAWN, spawn)) == "quota"
    monkeypatch.setattr(limits, "VALUE_BYTES", 50_000)
    assert outcome(await wire.send("mallory", SPAWN, spawn)) == "too_large"
    monkeypatch.setattr(codec, "parse_json", None)
    inline = b'{"handler":"h","input":[%b[]]}' % (b"[]," * 1_000_000)
    error = (await wire.send("mallory", SPAWN, inline))["error"]
    assert (error["code"], error["field"]) == ("too_large", "input")


async def test_heavy_commands_go_one_at_a_time_and_a_repeat_joins_the_first(wire):
    digest, _ = await put(wire, "mallory", orjson.dumps([[]] * 100_000))

    def spawn(command_id):
        fields = {"command_id": command_id, "handler": "h", "input_blob": digest}
        return begin(wire, "mallory", SPAWN, fields)

    with no_commits(wire):
        first, repeats = spawn("a"), [spawn("a") for _ in range(5)]
        assert await outcomes(map(spawn, "bcd")) == {"share": 3}
        other = begin(wire, "bob", SPAWN, {"handler": "h", "input": "x" * 500_000})
    assert await asyncio.gather(*repeats) == [await first] * 5
    assert await outcomes([first, other]) == {"ok": 2}
    assert outcome(await spawn("b")) == "ok"


@pytest.mark.parametrize(
    "text", [b"[1e999]", b"[NaN]", b'{"a":[18446744073709551616]}', b"[" * 101 + b"]" * 101]
)
def test_a_value_that_is_not_copied_is_refused_like_any_other(text):
    with pytest.raises(TasktrailError) as copied:
        values.checked(values.parse_json(text), "input")
    with pytest.raises(TasktrailError) as kept, values.without_copies():
        values.checked(values.parse_json(text), "input")
    assert kept.value.args == copied.value.args


@pytest.mark.parametrize("item", [[], {}, [[[]]], {"a": {"b": 1.5}}, "some text"])
def test_a_weight_is_near_to_the_memory_that_the_value_takes(item):
    text = orjson.dumps([item] * 5_000)
    tracemalloc.start()
    parsed = orjson.loads(text)
    memory, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert parsed and 0.7 < weigh(text).memory / memory < 4


async def test_an_account_never_has_every_thread_and_the_next_free_one_goes_to_another():
    turns, order, go_on = Turns("test", 2, each=1), [], threading.Event()

    async def run(name, work):
        current_account.set(Account(name))
        await turns.run(lambda: (work(), order.append(name)))

    greedy = [asyncio.create_task(run("mallory", go_on.wait)) for _ in range(4)]
    await asyncio.gather(*(run(name, list) for name in ("ann", "ann", "ann", "bob")))
    greedy[1].cancel()
    go_on.set()
    await asyncio.wait(greedy)
    turns.close()
    assert order == ["ann", "bob", "ann", "ann", *["mallory"] * 3]


async def test_a_request_behind_a_burst_is_handled_before_the_bursts_end(monkeypatch):
    handled = []
    monkeypatch.setattr(bursts, "monotonic", lambda: len(handled) / 1000)
    line = bursts.Bursts(lambda: True)
    sent = [b"%d" % number for number in range(100)]
    for principal, requests in (("mallory", sent[:50]), ("mallory", sent[50:]), ("bob", [b"bob"])):
        line.receive(principal, handled.append, requests)
    await eventually(lambda: len(handled) == 101)
    assert handled.index(b"bob") < 20
    assert [one for one in handled if one != b"bob"] == sent


async def test_a_costly_schema_delays_only_its_senders_checks():
    levels = {f"d{n}": {"allOf": [{"$ref": f"#/$defs/d{n + 1}"}] * 2} for n in range(34)}
    costly = {"$defs": levels | {"d34": {"type": "null"}}, "$ref": "#/$defs/d0"}
    checker = SchemaChecker()

    async def verdict(name, schema):
        current_account.set(Account(name))
        check = Check(orjson.dumps(schema), b"null", "input")
        return (await checker.check([check]))[check]

    try:
        first, second = (asyncio.create_task(verdict("mallory", costly)) for _ in range(2))
        assert await asyncio.create_task(verdict("bob", {"type": "null"})) is None
        assert not second.done()
        second.cancel()
        assert (await first).reason == "schema_too_costly"
    finally:
        checker.close()


def test_an_owner_that_streams_too_much_loses_only_its_own_text(monkeypatch):
    monkeypatch.setattr(limits, "LIVE_TEXT_CHARS", 10_000)
    text = LiveText()

    def stream(owner, *pieces):
        caller = Access().caller(owner)
        for piece in pieces:
            sent = SendText(job_id="j", token=1, tree_id=owner, node_id="n" * 43, text=piece)
            text.add(caller, sent)
        return [item["text"] for item in text.read(caller, f"tree/{owner}", 0)[0]["items"]]

    stream("bob", "early")
    kept = stream("mallory", *map(str, range(100)))
    assert kept == list(map(str, range(80, 100)))
    assert stream("bob", "late") == ["early", "late"]


async def test_uploads_have_a_share_that_used_ones_give_back_and_a_restart_keeps(wire):
    texts = [orjson.dumps(str(number) * 400_000) for number in range(5)]
    digests, results = zip(*[await put(wire, "mallory", text) for text in texts[:4]], strict=True)
    assert results == ("ok", "ok", "ok", "share")
    assert (await put(wire, "bob", b"1"))[1] == "ok"

    server = wire.server
    server.uploads.close()
    server.uploads = UploadSpace(server.store.blobs, server.clock)
    server.uploads.load()
    assert (await put(wire, "mallory", texts[4]))[1] == "share"
    await wire.do("mallory", "job.spawn", handler="h", input_blob=digests[1])
    assert (await put(wire, "mallory", texts[4]))[1] == "ok"
    assert uploaders(wire) == {"mallory": 3, "bob": 1}
    await wire.do("mallory", "job.spawn", handler="h", input_blob=digests[0])


async def test_a_workers_uploads_count_for_the_owner_of_the_job(wire):
    jobs = [(await wire.do(one, "job.spawn", handler="h"))["job_id"] for one in ("mallory", "bob")]
    await wire.claim("worker", "h")
    greedy = [await put(wire, "worker", bytes([n]) * 300_000, job_id=jobs[0]) for n in range(7)]
    assert greedy[-1][1] == "share"
    assert (await put(wire, "worker", b"b" * 300_000, job_id=jobs[1]))[1] == "ok"


async def test_uploads_expire_without_another_upload(db):
    async with wire_to(db) as wire:
        await put(wire, "mallory", b"1")
        store, now = wire.server.store, wire.server.clock()
        for age_s, left in ((limits.UPLOAD_KEPT_S, 1), (limits.UPLOAD_KEPT_S + 1, 0)):
            space = UploadSpace(store.blobs, partial(int, now + times.span(age_s)))
            space.load()
            await space.expire()
            space.close()
            assert uploaders(wire).total() == left


async def test_the_file_of_a_refused_command_is_deleted_unless_it_is_registered(wire):
    async def register(data, command_id):
        file = {"command_id": command_id, "name": "f", "data": base64.b64encode(data).decode()}
        return outcome(await wire.send("mallory", "command.file.register", file))

    def stored(data):
        return wire.server.store.blobs.whole(hashlib.sha256(data).hexdigest())

    assert [await register(b"first", "a"), await register(b"second", "b")] == ["ok", "ok"]
    assert [await register(b"second", "a"), await register(b"third", "a")] == ["conflict"] * 2
    await eventually(lambda: stored(b"third") is None)
    assert (stored(b"first"), stored(b"second")) == (b"first", b"second")
