"""The feed's stream forgets what the log forgets, and its sequence numbers stay positions."""

import asyncio
import json
from contextlib import asynccontextmanager, suppress

import pytest
from nats.js.errors import NotFoundError

from infra.servers import Nats
from tasktrail import connect
from tasktrail.adapters.nats.feed import feed
from tests.support.customers import tags_of
from tests.support.expecting import eventually, spawned
from tests.support.nats_wire import wire_to
from tests.support.stores import erased

STREAM = "TASKTRAIL_default"
ZELDA = tags_of("zelda")


@pytest.fixture
def nats():
    with Nats(jetstream=True) as server:
        yield server


@pytest.fixture
async def wire(sqlite_db, nats):
    async with wire_to(sqlite_db, nats.url) as running:
        yield running


@pytest.fixture
async def client(wire, nats):
    async with connect(nats.url) as connected:
        await orders(connected)
        yield connected


async def orders(client):
    """Some commits are one customer's alone, and some are shared."""

    def order(name):
        return spawned(client, "order", input=f"for {name}", tags=tags_of(name))

    for name in ("zelda", "yusuf", "zelda"):
        await order(name)
    await asyncio.gather(*map(order, ["zelda", "yusuf"] * 5))


@asynccontextmanager
async def feeding(wire):
    task = asyncio.create_task(feed(1, wire.server, wire.link))
    try:
        await caught_up(wire)
        yield
    finally:
        task.cancel()
        await asyncio.wait([task])
        wire.server.has_feed, wire.server.counters.fed = False, 0


async def caught_up(wire):
    await eventually(lambda: wire.server.counters.fed == wire.server.position)


def in_files(nats, text):
    files = (one for one in (nats.folder / "jetstream").rglob("*") if one.is_file())
    return any(text.encode() in one.read_bytes() for one in files)


async def assert_forgotten(wire, nats):
    await caught_up(wire)
    streams, messages = wire.client.jetstream(), {}
    for number in range(1, wire.server.position + 1):
        with suppress(NotFoundError):
            messages[number] = json.loads((await streams.get_msg(STREAM, number)).data)
    assert (await streams.stream_info(STREAM)).state.last_seq == wire.server.position
    assert all(number == one["position"] for number, one in messages.items())
    fed = [(number, one["type"]) for number, one in messages.items() if one["type"] != "log.sealed"]
    assert fed == [(row[0], row[3]) for row in wire.server.store.log.rows() if row[1] != "seal"]
    assert "zelda" not in str(messages) and "yusuf" in str(messages)
    assert not in_files(nats, "zelda") and in_files(nats, "yusuf")


async def test_an_erasure_finishes_only_when_the_stream_has_no_byte_left(wire, client, nats):
    async with feeding(wire):
        assert in_files(nats, "zelda")
        await erased(client, tags=ZELDA)
        assert not in_files(nats, "zelda")
        await assert_forgotten(wire, nats)


async def test_a_feed_that_starts_after_the_erasure_never_gets_the_events(wire, client, nats):
    await erased(client, tags=ZELDA)
    async with feeding(wire):
        await assert_forgotten(wire, nats)


async def test_a_restarted_feed_makes_up_for_the_erasures_that_it_missed(wire, client, nats):
    async with feeding(wire):
        # As if it had stopped in the middle of deleting.
        first = next(row for row in wire.server.store.log.rows() if b"zelda" in row[4])
        await wire.client.jetstream().delete_msg(STREAM, first[0])
    for _ in range(2):
        await orders(client)
        await erased(client, tags=ZELDA)
    assert in_files(nats, "zelda")
    async with feeding(wire):
        await assert_forgotten(wire, nats)


@pytest.mark.full
async def test_a_stream_that_refuses_to_delete_holds_up_the_erasure(wire, client, nats, caplog):
    async with feeding(wire):
        streams = wire.client.jetstream()
        config = (await streams.stream_info(STREAM)).config
        await streams.update_stream(config, deny_delete=True)
        erasure = await client.data.erase(tags=ZELDA, reason="request 7")
        await eventually(lambda: "does not delete a forgotten event" in caplog.text)
        assert (await client.data.erasure(erasure.erasure_id)).status != "finished"

        await streams.delete_stream(STREAM)
        await client.data.wait(erasure.erasure_id)
        await assert_forgotten(wire, nats)
