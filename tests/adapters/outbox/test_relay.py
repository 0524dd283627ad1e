"""Each row gets exactly one job, or stays in sight."""

import asyncio
import json
from pathlib import Path

import pytest

from tasktrail import connect, outbox
from tasktrail.adapters.outbox import pending
from tasktrail.adapters.outbox.database import AppDatabase
from tests.support.expecting import eventually, everything, refused
from tests.test_guides import Terminal, blocks, commands, run_fragment

on_postgres = pytest.mark.parametrize("db", ["postgres"], indirect=True)
on_sqlite = pytest.mark.parametrize("db", ["sqlite"], indirect=True)


async def inputs(client):
    return sorted(job.input for job in await everything(client.jobs.list))


async def send_and_keep_the_rows(shop, client):
    shop.prevent_deletes()
    with refused("invalid", "not now"):
        await outbox.relay_once(client, shop.url)
    shop.allow_deletes()


async def test_killed_relays_and_two_at_once_give_one_job_for_each_row(shop, processes, nats, full):
    def start_relay():
        relay = processes.start("outbox", "relay", "--app-db", shop.url, "--nats", nats.url)
        return relay.wait_for_output("Relaying")

    processes.serve("sqlite:///log.db", nats)
    count = 3000 if full else 250
    senders = "SELECT sender FROM tasktrail_outbox"
    async with connect(nats.url) as client:
        shop.spawn(*range(5))
        shop.prevent_deletes()
        start_relay().wait_for_output("not now").kill_9()
        assert await inputs(client) == [0, 1, 2, 3, 4] and len(outbox.list_rows(shop.url)) == 5
        shop.allow_deletes()

        relays = [start_relay(), start_relay()]
        for first in range(5, count, 125):
            shop.spawn(*range(first, min(first + 125, count)))
            # Some rows are then on their way, unless the relays were quicker than this test.
            await eventually(lambda: shop.is_empty() or any(shop.run(senders)))
            relays.pop(0).kill_9()
            relays.append(start_relay())
        await eventually(shop.is_empty)

        assert await inputs(client) == list(range(count))
    relays[0].terminate()
    assert relays[0].wait() == 0


@on_postgres
async def test_a_transaction_that_commits_late_is_not_passed_over(shop, engine):
    with shop.engine.connect() as slow:
        outbox.spawn(slow, "ship", input="first")
        shop.spawn("second")
        outbox.create_table(shop.url)
        async with outbox.relaying(engine.client, shop.engine, poll_s=0.01):
            await eventually(shop.is_empty)
            assert await inputs(engine.client) == ["second"]
            slow.commit()
            await eventually(shop.is_empty)
    assert await inputs(engine.client) == ["first", "second"]


async def test_a_slow_relay_never_deletes_a_newer_row(shop, engine):
    shop.spawn("old")
    with AppDatabase(shop.url) as database:
        taken = pending.take(database, "default/local")
        await outbox.relay_once(engine.client, shop.url)
        shop.spawn("new")
        pending.record(database, taken, {})
    await outbox.relay_once(engine.client, shop.url)
    assert await inputs(engine.client) == ["new", "old"]


async def test_a_row_that_may_have_been_sent_is_left_to_its_principal(shop, engine, caplog):
    shop.spawn(1)
    await send_and_keep_the_rows(shop, engine.client_for("ann"))
    shop.spawn(2)

    assert await outbox.relay_once(engine.client_for("bob"), shop.url) == 1
    assert "only a relay as default/ann" in caplog.text
    assert await outbox.relay_once(engine.client_for("ann"), shop.url) == 1
    assert await inputs(engine.client) == [1, 2] and shop.is_empty()


@on_sqlite
async def test_a_job_that_was_erased_meanwhile_does_not_come_back(shop, engine):
    shop.spawn("personal", tags={"user": "ann"}, key="k")
    await send_and_keep_the_rows(shop, engine.client)
    await engine.client.data.erase(tags={"user": "ann"}, reason="She asked.")
    await outbox.relay_once(engine.client, shop.url)
    assert await inputs(engine.client) == [] and shop.is_empty()

    shop.spawn("another row", key="k")
    await outbox.relay_once(engine.client, shop.url)
    assert [row.error.reason for row in outbox.list_rows(shop.url, refused=True)] == ["retired"]


async def test_a_refused_row_stays_in_sight_and_holds_up_no_other(shop, engine, caplog):
    client = engine.client_for("ann")
    shop.spawn("personal", handler="count")
    shop.spawn(1, destination="team:ops")
    shop.spawn("damaged", 2)
    shop.run("UPDATE tasktrail_outbox SET request = '[' WHERE id = 3")

    assert await outbox.relay_once(client, shop.url) == 1
    rows = outbox.list_rows(shop.url, refused=True)
    assert [row.error.code for row in rows] == ["invalid", "forbidden", "invalid"]
    assert caplog.text.count("set aside as refused") == 3 and "personal" not in caplog.text

    await engine.client.command("team.add_member", team="ops", principal="ann")
    assert await outbox.relay_once(client, shop.url) == 0
    shop.spawn(3)
    with refused("not_found", "no refused row 5"):
        outbox.drop_refused(shop.url, [1, 5])
    assert outbox.drop_refused(shop.url, [1, 3]) == 2
    assert outbox.retry_refused(shop.url) == 1
    assert await outbox.relay_once(client, shop.url) == 2
    assert await inputs(engine.client) == [1, 2, 3] and shop.is_empty()


@on_sqlite
async def test_a_full_quota_only_postpones_its_own_rows(shop, engine):
    client = engine.client
    await client.command("quota.set", owner="team:ops", live_jobs=0)
    await client.command("team.add_member", team="ops", principal="local")
    shop.spawn(*range(1, 102), destination="team:ops")
    shop.spawn(0)

    async with outbox.relaying(client, shop.url, poll_s=0.01):
        assert await eventually(lambda: inputs(client)) == [0]
    row = outbox.list_rows(shop.url)[0]
    assert (row.status, row.error.reason) == ("waiting", "quota")

    await client.command("quota.set", owner="team:ops", live_jobs=None)
    shop.run("UPDATE tasktrail_outbox SET due_at = due_at - 30")
    await outbox.relay_once(client, shop.url)
    assert await inputs(client) == list(range(102))


@on_postgres
async def test_a_relay_outlasts_the_loss_of_its_server_and_its_connection(
    shop, processes, nats, caplog
):
    async with connect(nats.url, retry_for=0) as client:
        async with outbox.relaying(client, shop.url, poll_s=0.01):
            shop.spawn(1)
            await eventually(lambda: "no server is running" in caplog.text)
            shop.run(
                "SELECT pg_terminate_backend(pid) FROM pg_stat_activity "
                "WHERE datname = current_database() AND application_name = 'tasktrail'"
            )
            assert outbox.list_rows(shop.url)[0].attempts == 0
            await asyncio.to_thread(processes.serve, "sqlite:///log.db", nats)
            await eventually(shop.is_empty)
        assert await inputs(client) == [1]


@on_sqlite
async def test_no_byte_of_a_relayed_input_stays_in_the_file(shop, engine):
    file = Path(shop.engine.url.database)
    shop.spawn("Ann Sample", "Ann Sample " * 10_000)
    assert b"Ann Sample" in file.read_bytes()

    async def serve_requests():
        await eventually(shop.is_empty)

    names = {"outbox": outbox, "client": engine.client, "db": shop.url}
    await run_fragment(*blocks("outbox.md", "py"), names | {"serve_requests": serve_requests})
    assert b"Ann Sample" not in file.read_bytes()


async def test_a_wrong_database_is_an_error_and_is_not_created(engine, tmp_path):
    for url, code in ((f"sqlite:///{tmp_path}/typo.db", "not_found"), ("shop.db", "invalid")):
        with refused(code, field="db"):
            await outbox.relay_once(engine.client, url)
    assert not (tmp_path / "typo.db").exists()


@on_postgres
def test_the_guides_commands(shop, processes, nats):
    shop.run("DROP TABLE tasktrail_outbox")
    terminal = Terminal(processes, nats, {"postgresql://user@host/shop": shop.url})
    export, create, relay, listing, retry, drop = commands("outbox.md")
    terminal.env |= [terminal.words(export)[1].split("=", 1)]
    terminal.type("tasktrail serve")
    terminal.type(create)
    shop.spawn(1, 2, handler="\x1b[2J", dependencies={"first": "none"})
    shop.spawn(3, key="three")

    assert terminal.type(f"{relay} --once") == "Rows relayed: 1\n"

    assert json.loads(terminal.type("tasktrail job find three --json"))["input"] == 3
    listed = terminal.type(listing)
    assert listed.count("refused") == 2 and "none" in listed and "\x1b" not in listed
    assert json.loads(terminal.type("tasktrail outbox list --limit 1 --json"))["next"] == "1"
    terminal.type(retry)
    terminal.type(drop)
    assert [(row.id, row.status) for row in outbox.list_rows(shop.url)] == [(1, "waiting")]
