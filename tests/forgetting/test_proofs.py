"""Extracts, certificates and causes, in a log that has forgotten things."""

import asyncio
import io
import json
import threading

import orjson
import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from tasktrail import connect
from tasktrail.adapters.server.forgetting import certifier
from tasktrail.adapters.store import purging
from tasktrail.adapters.store.database import Store
from tasktrail.adapters.store.exports import extract_writer
from tasktrail.adapters.store.exports.extract_checks import check_extract
from tasktrail.adapters.store.exports.extract_writer import Selection, write_extract
from tasktrail.domain.log import chain
from tasktrail.domain.log.heads import SignedHead
from tasktrail.projections.audit.verification import verify
from tests.support.customers import tags_of
from tests.support.database import on_both_databases, on_log
from tests.support.expecting import ended, everything, refused, spawned
from tests.support.nats_wire import wire_to
from tests.support.stores import erased, holding, rows_of
from tests.support.tasks import DAY

KEY = Ed25519PrivateKey.from_private_bytes(bytes(range(32)))
ZELDA, YUSUF = tags_of("zelda"), tags_of("yusuf")


def signed(db):
    with Store(db) as store:
        return SignedHead.sign(store.log.head(), "default", KEY, 0)


def extract(db, heads, **selection):
    with Store(db) as store:
        write_extract(store.log, Selection(**selection), heads, out := io.BytesIO())
    check_extract(io.BytesIO(out.getvalue()), [KEY.public_key()])
    return out.getvalue()


async def orders(client):
    def order(name):
        return spawned(client, "nobody-runs-this", input=name, tags=tags_of(name))

    await asyncio.gather(*map(order, ["zelda", "yusuf"] * 3))
    await order("yusuf")
    await order("zelda")


@on_both_databases
async def test_an_erasure_changes_no_byte_of_anothers_extract(client, db, monkeypatch):
    await orders(client)
    head = signed(db)
    before = extract(db, [head], tags=YUSUF)
    may_purge, purge = threading.Event(), purging.purge
    monkeypatch.setattr(purging, "purge", lambda *given: may_purge.wait() and purge(*given))

    def assert_provable():
        heads = [head, signed(db)]
        assert extract(db, heads, tags=YUSUF) == before
        assert b"zelda" not in extract(db, heads)
        with refused("not_found", "no event matches"):
            extract(db, heads, tags=ZELDA)
        with Store(db) as store:
            assert verify(store.log, head.log_id, 0, signed=heads).ok
            forged = head.model_copy(update={"hash": "00" * 32})
            assert "rewritten" in verify(store.log, head.log_id, 0, signed=[forged]).fault.message

    try:
        erasure = await client.data.erase(tags=ZELDA, reason="request 7")
        assert b"zelda" in b"".join(row[4] for row in rows_of(db).values())
        assert_provable()
    finally:
        may_purge.set()
    await client.data.wait(erasure.erasure_id)
    assert head.position not in rows_of(db) and not holding(db, "zelda")
    assert_provable()


async def test_an_extract_is_refused_if_its_events_are_erased_meanwhile(client, db, monkeypatch):
    await orders(client)
    loop, finish = asyncio.get_running_loop(), extract_writer._Writer.finish

    def erase_and_finish(writer):
        erasing = client.data.erase(tags=ZELDA, reason="request 7")
        asyncio.run_coroutine_threadsafe(erasing, loop).result()
        return finish(writer)

    monkeypatch.setattr(extract_writer._Writer, "finish", erase_and_finish)
    with refused("conflict", "export again", reason="erasure_under_way"):
        await asyncio.to_thread(extract, db, [signed(db)], tags=ZELDA)


@pytest.mark.full
async def test_an_extract_shows_what_retention_has_kept(shop, db):
    await shop.client.data.set_retention(1)
    await shop.advance(2 * DAY, settle=False)
    kept = {row[0]: row[1] for row in rows_of(db).values() if row[1].startswith("kept/")}

    records = list(map(json.loads, extract(db, [signed(db)]).splitlines()))

    streams = {one["position"]: one["stream"] for one in records if one["record"] == "event"}
    assert kept and all(f"kept/{streams[position]}" == kept[position] for position in kept)


async def test_why_says_when_a_cause_was_forgotten(app, start):
    @app.job
    async def reader(ctx, job_id):
        await ctx.wait_for_dependencies("join", {"it": job_id})

    engine = await start()
    client = engine.client
    source = await spawned(client, "nobody-runs-this", tags=ZELDA)
    woken = await spawned(client, "reader", input=source)
    await engine.settle()
    await client.jobs.cancel(source)
    await engine.settle()
    late = (await ended(client, "reader", input=source)).job_id
    erasure_id = (await client.data.erase(tags=ZELDA, reason="request 7")).erasure_id

    for _ in range(2):
        causes = await everything(client.audit.why, late, every_cause=True)
        [[awaited]] = [one.forgotten_causes for one in causes if one.forgotten_causes]
        assert (awaited.erasure_id, awaited.at) == (erasure_id, engine.now)
        *_, last = await everything(client.audit.why, woken, limit=1)
        [cause] = last.forgotten_causes
        assert (cause.position, cause.erasure_id, cause.at) == (last.cause, erasure_id, engine.now)
        with refused("not_found", f"by erasure {erasure_id}", reason="forgotten"):
            await client.query("audit.why", position=last.cause)
        await client.data.wait(erasure_id)
    with refused("not_found", "there is no event"):
        await client.query("audit.why", position=10**6)


@pytest.fixture
async def signer(db, nats):
    async with wire_to(db, nats.url, signing_key=KEY), connect(nats.url) as client:
        await orders(client)
        yield client


async def finished_unasked(client, **selector):
    """Erases, and waits without asking for the certificate."""
    erasure = await client.data.erase(reason="request 7", **selector)
    while (await client.data.erasures()).items[0].status != "finished":
        pass
    return erasure


@on_both_databases
async def test_a_certificate_shows_one_erasure_and_nothing_else(signer):
    erasure = await finished_unasked(signer, tags=ZELDA)
    await spawned(signer, "nobody-runs-this", tags=YUSUF)
    await erased(signer, tags=YUSUF)

    records = (await signer.data.wait(erasure.erasure_id)).certificate

    lines = [orjson.dumps(one) + b"\n" for one in records]
    report = check_extract(lines, [KEY.public_key()])
    [said] = report.erasures
    assert (said.erasure_id, said.requested_by, said.reason) == (1, "local", "request 7")
    assert (report.events, said.counts) == (1, {"jobs": 4}) and len(b"".join(lines)) < 2000
    with refused("invalid", "was changed"):
        check_extract([one.replace(b"request 7", b"request 8") for one in lines], None)


@pytest.mark.full
async def test_a_slow_check_goes_on_for_whoever_asks_again(signer, monkeypatch):
    may_go, check = threading.Event(), certifier.commit_leading_to
    monkeypatch.setattr(certifier, "commit_leading_to", lambda *a: may_go.wait() and check(*a))
    erasure = await finished_unasked(signer, tags=ZELDA)
    try:
        assert (await signer.data.erasure(erasure.erasure_id)).no_certificate == "checking"
    finally:
        may_go.set()
    assert (await signer.data.wait(erasure.erasure_id)).certificate


async def test_the_server_does_not_sign_a_commit_that_was_rewritten_under_it(signer, db):
    erasure = await finished_unasked(signer, tags=ZELDA)
    # This empties the server's cache of recent events, so that it reads the rewritten ones.
    await finished_unasked(signer, tags=YUSUF)
    rows = rows_of(db)
    at = min(row[0] for row in rows.values() if row[3] == "erasure.finished")
    forged = (*rows[at][:4], rows[at][4].replace(b"request 7", b"request 8"))
    previous, old = chain.decode(*rows[at - 1]), chain.decode(*rows[at + 1])
    seal = chain.seal(previous, [chain.digest(*forged)], old.body.log_id, old.body.epoch, old.at)
    for position, state in ((at, forged[4]), (at + 1, seal.state)):
        change = "UPDATE events SET state = :state WHERE notification_id = :position"
        on_log(db, change, state=state, position=position)

    with refused("conflict", "the log does not verify"):
        await signer.data.wait(erasure.erasure_id)
