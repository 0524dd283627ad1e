"""Our faster path through nats-py, which depends on some of that library's private members."""

from importlib.metadata import version

import pytest

from tasktrail.adapters.nats.client import LowLatencyClient, Outgoing
from tests.support.expecting import eventually

CHECKED_VERSION = "2.17.0"
PRIVATE_MEMBERS = {
    "_process_msg": "is called with each message's sid, subject, reply, data and raw headers",
    "_sid": "is the last subscription's id, and `subscribe` raises it before it first awaits",
    "_pending": "is the list of commands that are not sent yet, and is sent after a reconnect",
    "_pending_data_size": "is the number of bytes in `_pending`",
    "_transport": "has a `write` that sends bytes, and its stream in `_io_writer`",
    "_process_connect_init": "begins TLS, and never calls the new protocol's `connection_made`",
    "_server_info": "is the INFO of the server that the client is connected to",
}


@pytest.fixture
async def client(nats):
    connected = LowLatencyClient()
    await connected.connect(nats.url, max_reconnect_attempts=-1, reconnect_time_wait=0.05)
    yield connected
    await connected.close()


def test_nats_py_is_the_version_whose_private_members_were_checked():
    checks = "".join(f"\n- Client.{name} {fact}" for name, fact in PRIVATE_MEMBERS.items())
    advice = f"check these in the new nats-py, and then raise CHECKED_VERSION:{checks}"
    assert version("nats-py") == CHECKED_VERSION, advice


async def test_a_listener_gets_messages_in_order_until_it_unsubscribes(client):
    heard = []
    ordinary = await client.subscribe("news")
    unsubscribe = await client.listen("news", heard.append)
    await client.publish("news", b"first", headers={"a": "b"})
    client.publish_now([Outgoing("news", "answer.here", b"second")])
    assert client.pending_data_size == 0
    await eventually(lambda: len(heard) == 2)
    await unsubscribe()
    client.publish_now([Outgoing("news", "", b"third")])

    assert [(await ordinary.next_msg(90)).data for _ in range(3)] == [b"first", b"second", b"third"]
    assert heard == [("news", "", b"first", False), ("news", "answer.here", b"second", False)]


async def test_a_listener_is_told_when_nobody_is_subscribed(client):
    heard = []
    await client.listen("inbox", heard.append)
    client.publish_now([Outgoing("nobody", "inbox", b"")])
    await eventually(lambda: heard)
    assert [message.is_no_responders for message in heard] == [True]


async def test_a_listener_that_raises_does_not_stop_the_reading(client, caplog):
    heard = []
    await client.listen("numbers", lambda message: heard.append(int(message.data)))
    client.publish_now([Outgoing("numbers", "", b"one"), Outgoing("numbers", "", b"2")])
    await eventually(lambda: heard)
    assert heard == [2] and "could not handle a message" in caplog.text


async def test_what_is_published_while_nats_is_away_is_sent_when_it_is_back(client, nats):
    heard = []
    await client.listen("news", heard.append)
    nats.stop()
    await eventually(lambda: not client.is_connected)
    too_large = bytes(client.max_payload + 1)
    client.publish_now([Outgoing("news", "", too_large), Outgoing("news", "", b"kept")])
    nats.start()
    await eventually(lambda: heard)
    assert [message.data for message in heard] == [b"kept"]
    assert client.server_info["port"] == nats.port
