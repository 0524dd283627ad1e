"""NATS authenticates each principal."""

import asyncio
import base64
import binascii
import os
import stat

import nats as nats_py
import nkeys
import pytest

from infra.servers import Nats
from tasktrail import connect
from tasktrail.adapters.nats.feed import feed
from tasktrail.adapters.nats.service import serving
from tasktrail.adapters.server.server import Server
from tasktrail.adapters.store.database import Store
from tests.support.certificates import self_signed
from tests.support.expecting import eventually, refused, spawned
from tests.support.nats_wire import wire_to


async def test_with_the_generated_configuration_each_user_is_only_itself(cli, tmp_path, sqlite_db):
    config, logins = tmp_path / "auth.conf", tmp_path / "logins"
    write = ("nats-config", "--output", config, "--credentials", logins, "--principal", "alice")
    cli.run(*write)
    first = logins.read_text()
    logins.write_text("\ufeff" + first.replace("\n", "\r\n\r\n"))
    cli.run(*write, "--principal", "bob", "--auditor", "carol")
    assert logins.read_text().startswith(first)
    assert {stat.S_IMODE(one.stat().st_mode) for one in (config, logins)} == {0o600}
    with Nats(config.read_text(), jetstream=True) as nats, Store(sqlite_db, create=True) as store:
        pairs = (line.split("=") for line in logins.read_text().split())
        url = {name: nats.url.replace("//", f"//{login}@") for name, login in pairs}
        server, denials, heard = Server(store), [], []

        async def note(item):
            (denials if isinstance(item, Exception) else heard).append(item)

        async with (
            serving(server, url["LOGIN_TASKTRAIL_SERVER"]) as link,
            connect(url["LOGIN_ALICE"], principal="alice") as alice,
            await nats_py.connect(url["LOGIN_BOB"], error_cb=note) as bob,
            await nats_py.connect(url["LOGIN_CAROL"], inbox_prefix="_INBOX_carol") as carol,
        ):
            feeding = asyncio.create_task(feed(1, server, link))
            forbidden = [">", "_INBOX_alice.>", "tasktrail.>", "tasktrail-feed.>", "*.*"]
            for subject in forbidden:
                await bob.subscribe(subject, cb=note)
            await bob.publish("$JS.API.CONSUMER.CREATE.TASKTRAIL_default", b"{}", "_INBOX_bob.x")
            await bob.publish("_INBOX_alice.x", b"{}")
            await eventually(lambda: len(denials) == len(forbidden) + 2)
            job_id = await spawned(alice, "h")
            with refused("forbidden", "NATS refuses"):
                async with connect(url["LOGIN_BOB"], principal="alice") as posing:
                    await posing.jobs.cancel(job_id)
            await eventually(lambda: server.counters.fed == server.position)
            events = await carol.jetstream().pull_subscribe(
                "tasktrail-feed.default.job.spawned", "mine", "TASKTRAIL_default"
            )
            [message] = await events.fetch(1, timeout=90)
            await message.ack_sync(timeout=90)
            feeding.cancel()
            assert job_id.encode() in message.data and heard == []
            assert (await alice.jobs.get(job_id)).status == "queued"


def test_logins_that_a_shell_would_misread_are_refused(cli, tmp_path):
    config, logins = tmp_path / "auth.conf", tmp_path / "logins"
    write = ("nats-config", "--output", config, "--credentials", logins, "--principal", "a-b")
    assert "LOGIN_A_B; rename one" in cli.run(*write, "--principal", "a_b", code=1).stderr
    assert not logins.exists()
    logins.write_text("# Logins\nLOGIN_A_B=a-b:$HOME\n")
    assert "line 2" in cli.run(*write, code=1).stderr and not config.exists()


async def test_tls_with_a_client_certificate_and_an_nkey(tmp_path, sqlite_db):
    cert, key = self_signed(tmp_path)
    raw = bytes([149, 0]) + os.urandom(32)  # The two prefixes of a user's seed.
    seed = base64.b32encode(raw + binascii.crc_hqx(raw, 0).to_bytes(2, "little")).rstrip(b"=")
    (tmp_path / "seed").write_bytes(seed + b"\r\n")
    public = nkeys.from_seed(bytearray(seed)).public_key.decode()
    tls = f'tls {{cert_file: "{cert}", key_file: "{key}", ca_file: "{cert}", verify: true}}'
    with Nats(f"{tls}\nauthorization {{users: [{{nkey: {public}}}]}}") as nats:
        url = f"{nats.url}?ca={cert}&cert={cert}&key={key}&seed={tmp_path / 'seed'}"
        with Store(sqlite_db, create=True) as store:
            async with serving(Server(store), url), connect(url) as client:
                assert await spawned(client, "h")
        with refused("forbidden", "CERTIFICATE_VERIFY_FAILED"):
            async with connect(nats.url.replace("nats:", "tls:")):
                pass


@pytest.mark.parametrize(
    ("options", "saying"), [("?ca=/no/file", "not a file"), ("?pass=x", "ca, cert, key")]
)
async def test_a_bad_option_is_named(nats, options, saying):
    with refused("invalid", saying, field="nats"):
        async with connect(nats.url + options):
            pass


async def test_a_password_may_hold_any_character(sqlite_db):
    with Nats('authorization { user: u, password: "a,b@c/?" }') as nats:
        url = nats.url.replace("//", "//u:a%2Cb%40c%2F%3F@")
        with Store(sqlite_db, create=True) as store:
            async with serving(Server(store), url), connect(url) as client:
                assert await spawned(client, "h")


async def test_an_open_nats_beyond_loopback_is_refused_unless_allowed(
    cli, nats, sqlite_db, tmp_path
):
    # This reaches our own nats-server, by an address that is not one of loopback.
    url = nats.url.replace("127.0.0.1", "0.0.0.0")
    error = cli.run("serve", "--db", sqlite_db, "--nats", url, code=1).stderr
    assert "--allow-open-nats" in error and not (tmp_path / "trail.db").exists()
    with refused("forbidden", reason="open_nats"):
        async with wire_to(sqlite_db, url.replace("//", "//unasked:password@")):
            pass
    with Store(sqlite_db) as store:
        async with serving(Server(store), url, allow_open=True), connect(nats.url) as client:
            assert await spawned(client, "h")


def test_an_open_nats_is_refused_even_when_it_is_reached_on_loopback(
    cli, processes, sqlite_db, tmp_path
):
    with Nats(host="0.0.0.0") as nats:
        error = cli.run("serve", "--db", sqlite_db, "--nats", nats.url, code=1).stderr
        assert "-a 127.0.0.1" in error and not (tmp_path / "trail.db").exists()
        assert "WARNING" not in processes.serve(sqlite_db, nats, "--allow-open-nats").output


def test_a_server_stops_if_its_nats_comes_back_open(processes, nats, sqlite_db):
    server, configuration = processes.serve(sqlite_db, nats), nats.folder / "nats.conf"
    nats.stop()
    configuration.write_text(configuration.read_text().replace("127.0.0.1", "0.0.0.0"))
    nats.start()

    assert server.wait() == 1 and "--allow-open-nats" in server.output


def test_with_logins_a_worker_is_told_what_it_lacks(cli, processes, sqlite_db, tmp_path):
    config, logins = tmp_path / "auth.conf", tmp_path / "logins"
    users = ("--principal", "local", "--principal", "worker")
    cli.run("nats-config", "--output", config, "--credentials", logins, *users)
    with Nats(config.read_text()) as nats:
        pairs = (line.split("=") for line in logins.read_text().split())
        on = {name: ("--nats", nats.url.replace("//", f"//{login}@")) for name, login in pairs}
        processes.start("serve", "--db", sqlite_db, *on["LOGIN_TASKTRAIL_SERVER"]).wait_for_output(
            "Serving"
        )

        as_admin = processes.run("worker", "shop:app", *on["LOGIN_LOCAL"], code=1)
        assert "use the login of worker" in as_admin.stderr
        too_soon = processes.run("worker", "shop:app", *on["LOGIN_WORKER"], code=1)
        assert "`tasktrail access grant worker worker`" in too_soon.stderr
        cli.run("access", "grant", "worker", "worker", *on["LOGIN_LOCAL"])
        processes.start("worker", "shop:app", *on["LOGIN_WORKER"]).wait_for_output("offers")


def test_without_logins_an_older_log_gets_its_worker_and_a_revocation_stands(
    cli, processes, nats, history, sqlite_db
):
    def roles():
        listed = cli.json("access", "list", *history.on)["items"]
        return {one["principal"]: one["roles"] for one in listed}

    server = processes.serve(sqlite_db, nats)
    assert roles() == {"local": ["admin"], "worker": ["worker"]}
    cli.run("access", "revoke", "worker", "worker", "--nats", nats.url)
    server.kill_9()
    processes.serve(sqlite_db, nats)
    assert roles() == {"local": ["admin"]}


def test_roles_and_teams_from_the_command_line(cli, sqlite_db):
    Store(sqlite_db, create=True).close()

    def access(*arguments, code=0):
        return cli.run("access", *arguments, "--db", sqlite_db, code=code)

    for change in (
        "grant ann worker",
        "grant ann auditor",
        "revoke ann worker",
        "add-member ann team:ops",
    ):
        access(*change.split())
    assert access("list").stdout.splitlines()[1].split() == ["ann", "auditor", "ops"]
    access("remove-member", "ann", "ops")
    assert "ops" not in access("list", "--json").stdout
    assert "role" in access("grant", "ann", "king", code=1).stderr
