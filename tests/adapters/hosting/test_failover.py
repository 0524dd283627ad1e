"""Servers that stand by for each other, in real processes."""

import asyncio
import json
import resource
import signal
import urllib.error
import urllib.request
from contextlib import closing

import psycopg
import pytest
from prometheus_client.parser import text_string_to_metric_families

from infra.servers import free_port
from tasktrail import connect
from tasktrail.adapters.store.database import Store
from tasktrail.commands.engine.retrying_log import Deposed
from tests.support.expecting import eventually, everything, refused, spawned


def get(port, path):
    try:
        with urllib.request.urlopen(f"http://127.0.0.1:{port}{path}") as reply:
            return reply.status, reply.read().decode()
    except urllib.error.HTTPError as error:
        return error.code, error.read().decode()


def metrics(port):
    families = text_string_to_metric_families(get(port, "/metrics")[1])
    return {(s.name, *s.labels.values()): s.value for one in families for s in one.samples}


async def test_a_standby_replaces_a_frozen_writer_and_then_a_killed_one(
    processes, postgres_db, nats
):
    ports = free_port(), free_port()
    both = ("--namespace", "default", "--namespace", "shop", "--log-format", "json", "--metrics")
    first = processes.serve(postgres_db, nats, *both, f"127.0.0.1:{ports[0]}")
    await eventually(lambda: get(ports[0], "/readyz")[0] == 200)
    options = ("--db", postgres_db, "--nats", nats.url, *both, f"127.0.0.1:{ports[1]}")
    second = processes.start("serve", *options).wait_for_output("Standing by")
    assert [get(ports[1], path)[0] for path in ("/healthz", "/readyz", "/")] == [200, 503, 404]
    async with (
        connect(nats.url, retry_for=90) as client,
        connect(nats.url, namespace="shop") as shop,
    ):
        ids = [await spawned(client, "h")]
        first.send_signal(signal.SIGSTOP)
        ids.append(await spawned(client, "h"))
        await eventually(lambda: get(ports[1], "/readyz")[0] == 200)
        first.send_signal(signal.SIGCONT)
        await eventually(lambda: first.output.count("Standing by") == 2)
        assert metrics(ports[0])["tasktrail_serving", "default"] == 0
        second.kill_9()
        ids.append(await spawned(client, "h"))
        assert [job.job_id for job in await everything(client.jobs.list)] == ids
        assert await everything(shop.jobs.list) == [] and (await client.audit.verify()).ok
        with refused("not_found"):
            await client.jobs.get("nothing")
    seen = metrics(ports[0])
    assert seen["tasktrail_ready_jobs", "default"] == 3
    assert seen["tasktrail_events_total", "default", "job.spawned"] == 1
    assert seen["tasktrail_errors_total", "not_found", "default"] == 1
    first.terminate()
    assert first.wait() == 0
    lines = [json.loads(line) for line in first.output.splitlines()]
    assert {line.get("namespace") for line in lines if line["level"] == "info"} == {
        "default",
        "shop",
    }


async def test_a_lapsed_writer_loses_every_session_and_can_commit_nothing(postgres_db):
    with Store(postgres_db, create=True) as old, Store(postgres_db) as new:
        old.become_writer()
        contend = new.log.recorder.try_writer_lock
        assert not contend() and old.log.recorder.lease_state == "held"
        old.log.recorder._election.resign()
        stuck = old.generations.transactions.engine.connect()
        with psycopg.connect(postgres_db, autocommit=True) as admin, closing(stuck):
            lapse = "UPDATE tasktrail_default.writer_lease SET expires = 0"
            await eventually(lambda: admin.execute(lapse) and contend())
            with pytest.raises(Exception, match=r"terminating connection|closed the connection"):
                stuck.exec_driver_sql("SELECT 1")
        with pytest.raises(Deposed):
            for _ in range(2):
                with pytest.raises(Exception, match="unavailable"):
                    old.log.recorder.insert_rows([(1, "s", 1, "t", b"")])
        assert new.log.size() == 0


async def test_projections_can_run_in_a_process_of_their_own(processes, postgres_db, nats):
    own = ("--projection", "examples.spending:tokens_by_day")
    processes.serve(postgres_db, nats, "--no-projecting", *own)
    async with connect(nats.url) as client:
        job_id = await spawned(client, "h")
        assert {one.position for one in await client.projections.status()} == {0}
        listing = asyncio.create_task(everything(client.jobs.list))
        processes.start("projections", "run", "--db", postgres_db, *own)
        assert [job.job_id for job in await listing] == [job_id]
        assert (await client.jobs.get(await spawned(client, "later"))).handler == "later"
        assert (await client.query("projections.rows", name="tokens_by_day"))["items"] == []


async def test_a_full_disk_refuses_commands_and_loses_nothing(processes, sqlite_db, nats, tmp_path):
    server = processes.serve(sqlite_db, nats)
    async with connect(nats.url) as client, connect(nats.url, retry_for=0) as hasty:
        ids = [await spawned(client, "h")]
        room = (tmp_path / "trail.db-wal").stat().st_size
        _, most = resource.prlimit(
            server.pid, resource.RLIMIT_FSIZE, (room, resource.RLIM_INFINITY)
        )
        caught = asyncio.create_task(spawned(client, "h", input="x" * 100_000))
        await eventually(lambda: "trying until it works" in server.output)
        with refused("unavailable", "taking no writes", reason="database"):
            await spawned(hasty, "refused")
        assert not caught.done()
        resource.prlimit(server.pid, resource.RLIMIT_FSIZE, (most, most))
        ids.append(await caught)
        assert [job.job_id for job in await everything(client.jobs.list)] == ids
        assert (await client.audit.verify()).ok and (await client.projections.verify()).ok
