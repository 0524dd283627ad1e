"""A server in a real process, while its PostgreSQL goes silent, read-only or is replaced."""

import asyncio
import urllib.error
import urllib.request
from contextlib import ExitStack

import psycopg
import pytest

from infra.proxy import Proxy
from infra.servers import Postgres, free_port
from tasktrail import connect
from tests.support.expecting import eventually, everything, spawned

QUICK = ("fsync=off", "autovacuum=off", "wal_retrieve_retry_interval=100ms")


def health(port):
    try:
        with urllib.request.urlopen(f"http://127.0.0.1:{port}/healthz") as reply:
            return reply.status
    except urllib.error.HTTPError as error:
        with error:
            return error.code


async def assert_has_only(client, ids):
    assert [job.job_id for job in await everything(client.jobs.list)] == ids
    assert (await client.audit.verify()).ok and (await client.projections.verify()).ok


@pytest.fixture
def pair():
    """A primary, its streaming replica, and a URL that names the replica first."""
    with Postgres(*QUICK) as primary, Postgres(*QUICK, replica_of=primary) as replica:
        hosts = f"127.0.0.1:{replica.port},127.0.0.1:{primary.port}"
        yield primary, replica, f"postgresql://postgres@{hosts}/postgres"


async def test_a_server_goes_on_when_its_connections_are_forgotten(
    processes, postgres, postgres_db, nats
):
    with Proxy(postgres.port) as proxy:
        processes.serve(postgres_db.replace(f":{postgres.port}/", f":{proxy.port}/"), nats)
        async with connect(nats.url, retry_for=90) as client:
            ids = [await spawned(client, "h")]
            await asyncio.gather(*(client.jobs.get(ids[0]) for _ in range(8)))
            proxy.forget()
            ids.append(await spawned(client, "h"))
            await assert_has_only(client, ids)


@pytest.mark.parametrize("fault", ["read-only", pytest.param("silent", marks=pytest.mark.full)])
async def test_servers_are_unhealthy_during_a_fault_and_then_go_on(
    processes, postgres, postgres_db, nats, fault
):
    ports = free_port(), free_port()
    with Proxy(postgres.port) as proxy:
        db = postgres_db.replace(f":{postgres.port}/", f":{proxy.port}/")
        writer = processes.serve(db, nats, "--metrics", ports[0])
        standby = processes.start("serve", "--db", db, "--nats", nats.url, "--metrics", ports[1])
        standby.wait_for_output("Standing by")
        async with connect(nats.url, retry_for=90) as client:
            ids = [await spawned(client, "h")]
            await eventually(lambda: set(map(health, ports)) == {200})
            with ExitStack() as during:
                if fault == "silent":
                    during.enter_context(proxy.silent())
                    during.callback(proxy.forget)
                else:
                    postgres.set("default_transaction_read_only", "on")
                    during.callback(postgres.set, "default_transaction_read_only", "off")
                caught = asyncio.create_task(spawned(client, "h"))
                await eventually(lambda: set(map(health, ports)) == {503})
                assert not caught.done()
            ids.append(await caught)
            await eventually(lambda: set(map(health, ports)) == {200})
            await assert_has_only(client, ids)
    assert writer.poll() is None and standby.poll() is None


async def test_a_promoted_replica_that_is_synchronous_has_everything(processes, pair, nats):
    primary, replica, db = pair
    primary.replicate_synchronously()
    server = processes.serve(db, nats)
    async with connect(nats.url, retry_for=90) as client:
        ids = [await spawned(client, "h")]
        primary.stop()
        caught = asyncio.create_task(spawned(client, "h"))
        await asyncio.to_thread(replica.promote)
        await assert_has_only(client, [*ids, await caught])
    assert "has lost" not in server.output


@pytest.mark.parametrize("is_busy", [True, pytest.param(False, marks=pytest.mark.full)])
async def test_a_writer_reports_a_lost_tail_and_starts_again_from_the_log(
    processes, pair, nats, is_busy
):
    primary, replica, db = pair
    server = processes.serve(db, nats)
    async with connect(nats.url, retry_for=90) as client:
        kept = await spawned(client, "h")
        primary.wait_for_replica()
        replica.stop()
        await spawned(client, "lost")
        primary.stop()
        caught = [asyncio.create_task(spawned(client, "h"))] if is_busy else []
        await asyncio.to_thread(replica.start)
        await asyncio.to_thread(replica.promote)
        await eventually(lambda: "the database has lost" in server.output)
        await assert_has_only(client, [kept, *await asyncio.gather(*caught)])


@pytest.mark.full
async def test_a_commit_that_only_the_primary_has_is_not_acknowledged(processes, pair, nats):
    primary, replica, db = pair
    primary.replicate_synchronously()
    processes.serve(db, nats)
    waiting = "FROM pg_stat_activity WHERE wait_event = 'SyncRep'"
    async with connect(nats.url, retry_for=90) as client:
        await everything(client.jobs.list)
        replica.stop()
        caught = asyncio.create_task(spawned(client, "h"))
        first = await eventually(lambda: primary.execute(f"SELECT pid {waiting}"))
        # This commits on the primary alone, so the writer's second try collides with its first.
        primary.execute(f"SELECT pg_terminate_backend({first})")
        again = f"SELECT pid {waiting} AND pid <> {first}"
        await eventually(lambda: caught.done() or primary.execute(again))
        assert not caught.done()
        await asyncio.to_thread(replica.start)
        await assert_has_only(client, [await caught])


async def test_timeouts_that_are_set_on_the_database_have_no_effect(processes, postgres_db, nats):
    name = postgres_db.rpartition("/")[2]
    with psycopg.connect(postgres_db, autocommit=True) as admin:
        timeouts = "SELECT name FROM pg_settings WHERE context = 'user' AND name ~ '_timeout$'"
        for (timeout,) in admin.execute(f"{timeouts} AND name !~ '^(tcp|wal)'").fetchall():
            admin.execute(f"ALTER DATABASE {name} SET {timeout} = '300ms'")
        server = processes.serve(postgres_db, nats)
        async with connect(nats.url, retry_for=0) as client:
            ids = [await spawned(client, "h")]
            with admin.transaction():
                admin.execute("LOCK tasktrail_default.events IN EXCLUSIVE MODE")
                caught = asyncio.create_task(spawned(client, "h"))
                await asyncio.to_thread(admin.execute, "SELECT pg_sleep(0.7)")
            await assert_has_only(client, [*ids, await caught])
    assert "unavailable" not in server.output
