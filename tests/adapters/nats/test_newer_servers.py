"""TLS in both of its orders, and the acknowledgement subjects that name a domain and an account."""

import asyncio
import ssl
from contextlib import asynccontextmanager, suppress

import nats as nats_py
import pytest

from infra.servers import Nats, newer_nats_server
from tasktrail import connect
from tasktrail.adapters.nats import permissions, subjects
from tasktrail.adapters.nats.feed import feed
from tasktrail.adapters.nats.service import serving
from tasktrail.adapters.server.server import Server
from tasktrail.adapters.store.database import Store
from tests.support.certificates import self_signed
from tests.support.expecting import eventually, refused, spawned

LOGINS = permissions.authorization(
    dict.fromkeys([subjects.SERVER, "carol"], "secret"), ["carol"], ["default"]
)


def login(nats, user):
    return nats.url.replace("//", f"//{user}:secret@")


async def copy(reader, writer):
    with suppress(OSError):
        while data := await reader.read(65536):
            writer.write(data)
    writer.close()


@asynccontextmanager
async def tls_in_front_of(nats, cert, key):
    """A proxy that begins with the handshake, as Debian's nats-server is too old to do."""

    async def relay(reader, writer):
        from_nats, to_nats = await asyncio.open_connection("127.0.0.1", nats.port)
        await asyncio.gather(copy(reader, to_nats), copy(from_nats, writer))

    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.load_cert_chain(cert, key)
    async with await asyncio.start_server(relay, "127.0.0.1", 0, ssl=context) as proxy:
        yield f"tls://127.0.0.1:{proxy.sockets[0].getsockname()[1]}?ca={cert}"


async def works_across_a_restart(nats, url, db):
    with Store(db, create=True) as store:
        async with serving(Server(store), f"{url}&handshake_first=true"), connect(url) as client:
            before = await spawned(client, "h")
            nats.stop()
            nats.start()
            assert await spawned(client, "h") != before


async def test_tls_that_begins_with_the_handshake(nats, tmp_path, sqlite_db, caplog):
    async with tls_in_front_of(nats, *self_signed(tmp_path)) as url:
        await works_across_a_restart(nats, url, sqlite_db)
    assert "eof_received" not in caplog.text


@pytest.mark.full
async def test_a_server_with_handshake_first(tmp_path, sqlite_db, caplog):
    cert, key = self_signed(tmp_path)
    tls = f'tls {{cert_file: "{cert}", key_file: "{key}", handshake_first: true}}'
    with Nats(tls, executable=newer_nats_server()) as nats:
        await works_across_a_restart(nats, f"{nats.url}?ca={cert}", sqlite_db)
        with refused("forbidden", "CERTIFICATE_VERIFY_FAILED"):
            async with connect(nats.url.replace("nats:", "tls:")):
                pass
    assert "eof_received" not in caplog.text


async def test_ordinary_tls_ends_without_a_warning(tmp_path, sqlite_db, caplog):
    cert, key = self_signed(tmp_path)
    tls = f'tls {{cert_file: "{cert}", key_file: "{key}"}}'
    with Nats(tls) as nats, Store(sqlite_db, create=True) as store:
        url = f"{nats.url}?ca={cert}"
        async with serving(Server(store), url), connect(url) as client:
            nats.stop()
            nats.start()
            assert await spawned(client, "h")
    assert "eof_received" not in caplog.text


async def test_handshake_first_is_true_or_false(nats):
    with refused("invalid", "true or false", field="nats"):
        async with connect(f"{nats.url}?handshake_first=please"):
            pass


async def test_an_auditor_may_use_the_newer_subjects_of_its_own_feed_only():
    denials = []

    async def note(error):
        denials.append(str(error))

    with Nats(LOGINS) as nats:
        async with await nats_py.connect(login(nats, "carol"), error_cb=note) as carol:
            for stream in ("TASKTRAIL_default", "TASKTRAIL_other"):
                await carol.publish(f"$JS.ACK._.hash.{stream}.mine.1.1.1.1.0")
                await carol.publish(f"$JS.FC.hub.hash.{stream}.mine.abcd")
            await eventually(lambda: sum("tasktrail_other" in one.lower() for one in denials) == 2)
    assert len(denials) == 2


@pytest.mark.full
async def test_the_feed_is_acknowledged_on_a_server_with_the_newer_subjects(sqlite_db):
    configuration = LOGINS + "feature_flags {js_ack_fc_v2: true}"
    newer = Nats(configuration, jetstream=True, executable=newer_nats_server())
    with newer as nats, Store(sqlite_db, create=True) as store:
        server = Server(store)
        async with (
            serving(server, login(nats, subjects.SERVER)) as link,
            await nats_py.connect(login(nats, "carol"), inbox_prefix="_INBOX_carol") as carol,
        ):
            feeding = asyncio.create_task(feed(1, server, link))
            await eventually(lambda: server.counters.fed == server.position)
            events = await carol.jetstream().pull_subscribe(
                "tasktrail-feed.default.>", "mine", "TASKTRAIL_default"
            )
            [message] = await events.fetch(1, timeout=90)
            assert message.reply.split(".")[4] == "TASKTRAIL_default"
            await message.ack_sync(timeout=10)
            feeding.cancel()
            assert (await events.consumer_info()).num_ack_pending == 0
