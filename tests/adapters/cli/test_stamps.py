"""RFC 3161 stamps on signed heads."""

import base64
import json
import shlex
import subprocess
import time
from pathlib import Path

import nats as nats_py
import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from tasktrail import connect
from tasktrail.adapters.hosting.authority import Authority
from tasktrail.adapters.hosting.stamping import Stamper
from tasktrail.adapters.store.exports import heads
from tasktrail.domain.log import chain
from tasktrail.domain.log.heads import SignedHead
from tasktrail.domain.wire import times
from tests.support.authority import LocalAuthority
from tests.support.bare_writer import BareWriter
from tests.support.expecting import eventually, spawned

KEY = ("--public-key", "signing.key.pub")
CA = ("--stamp-ca", "authority/ca.pem")
HEADS = Path("heads.jsonl")
DAY_S = 86_400


@pytest.fixture
def authority(tmp_path):
    with LocalAuthority(tmp_path / "authority") as running:
        yield running


class Shop:
    """A log whose clock the test sets, with its commands."""

    def __init__(self, cli, db, authority):
        self._cli, self._db, self._authority = cli, db, authority
        self.writer = BareWriter(db)
        cli.run("audit", "keygen")

    def order(self, age_s=0):
        self.writer.now = times.span(time.time() - age_s)
        self.writer.spawn(tags={"customer": "acme"})
        key, seal = heads.load_signing_key(Path("signing.key")), self.writer.store.log.head()
        heads.append_head(HEADS, SignedHead.sign(seal, "default", key, self.writer.now))
        return self.writer.events("job.spawned")[-1].position

    def stamp(self, *options, **expected):
        return self._cli.run(
            "audit", "stamp", HEADS, "--stamp-url", self._authority.url, *options, **expected
        )

    def checks(self):
        """The commands that verify the log, and an extract of it."""
        Path("x").unlink(missing_ok=True)
        log = ("--heads", HEADS, "--db", self._db)
        self._cli.run("audit", "export", "x", "--proof", "--tag", "customer=acme", *log)
        return [("audit", "verify", *what, *KEY) for what in (log, ["x"])]


@pytest.fixture
def shop(cli, sqlite_db, authority):
    shop = Shop(cli, sqlite_db, authority)
    yield shop
    shop.writer.close()


def test_one_stamp_dates_all_before_it_in_the_log_and_in_an_extract(cli, shop):
    shop.order()
    shop.order()
    for check in shop.checks():
        assert "no head has one" in cli.run(*check, *CA, code=1).stdout

    assert "Stamped 1 head." in shop.stamp().stdout and "No head" in shop.stamp().stdout
    shop.order()

    for check in shop.checks():
        stamps = cli.json(*check, *CA)["stamps"]
        assert (stamps["ok"], stamps["stamps"]) == (True, 1) and stamps["unstamped_events"]
        assert "were not checked" in cli.run(*check).stdout
    assert b'"format_version":2' in Path("x").read_bytes()
    assert "Stamped 2 heads" in shop.stamp("--all").stdout


def test_openssl_verifies_a_stamp_by_the_documented_rules(shop):
    shop.order()
    shop.stamp()
    *fields, stamp = json.loads(HEADS.read_text().splitlines()[-1]).values()
    Path("text").write_text("\n".join(["tasktrail signed head 1", *map(str, fields)]))
    Path("stamp").write_bytes(base64.b64decode(stamp))

    command = shlex.split("openssl ts -verify -data text -in stamp -CAfile authority/ca.pem")

    assert b"Verification: OK" in subprocess.run(command, capture_output=True).stdout


def test_backdated_events_fail_with_a_new_stamp_and_without_one(cli, shop):
    shop.order()
    shop.stamp()
    backdated = shop.order(age_s=30 * DAY_S)
    for check in shop.checks():
        assert "still has no stamp" in cli.run(*check, *CA, code=1).stdout

    shop.stamp()

    for check in shop.checks():
        verdict = cli.json(*check, *CA, code=1)
        assert not verdict["ok"]
        assert [late["position"] for late in verdict["stamps"]["late"]] == [backdated]
        assert "was stamped only at" in cli.run(*check, *CA, code=1).stdout
        assert cli.json(*check, *CA, "--stamp-within-s", 31 * DAY_S)["ok"]
        assert cli.json(*check, *CA, "--stamps-since", times.rfc3339(times.span(time.time())))["ok"]


def test_a_stamp_of_another_authority_or_another_head_is_refused(cli, shop, tmp_path):
    shop.order()
    shop.order()
    shop.stamp()
    other = LocalAuthority(tmp_path / "other").ca
    for check in shop.checks():
        assert "is wrong" in cli.run(*check, "--stamp-ca", other, code=1).stderr

    first, _, stamped = map(json.loads, HEADS.read_text().splitlines())
    for stamp in (stamped["stamp"], "AAAA"):
        HEADS.write_text(f"{json.dumps(first | {'stamp': stamp})}\n{json.dumps(stamped)}")
        for check in shop.checks():
            assert "is wrong" in cli.run(*check, *CA, code=1).stderr


def test_a_bad_answer_changes_nothing(shop, authority):
    shop.order()
    shop.stamp()
    earlier = base64.b64decode(json.loads(HEADS.read_text().splitlines()[-1])["stamp"])
    shop.order()
    before = HEADS.read_bytes()
    refusal = bytes.fromhex("30053003020102")

    for answer, cause in [(b"<html>", "not an RFC"), (earlier, "another"), (refusal, "refused")]:
        authority.answer = answer
        assert cause in shop.stamp(code=1).stderr
    assert HEADS.read_bytes() == before


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("audit verify --stamp-ca ca.pem", "needs an extract"),
        ("audit verify x --public-key k --stamp-within-s 5", "need --stamp-ca"),
        ("audit verify x --public-key k --stamp-ca shop.py", "no certificate"),
        ("audit stamp h --stamp-url nowhere", "is http://HOST"),
        ("serve --stamp-url nowhere", "needs --signing-key"),
    ],
)
def test_bad_options_are_refused(cli, command, cause):
    assert cause in cli.run(*shlex.split(command), code=1).stderr


async def test_after_an_outage_only_the_newest_head_is_stamped(authority, caplog):
    async def publish(head):
        published.append(head)
        return True

    published, key, seal = [], Ed25519PrivateKey.generate(), None
    stamper = Stamper(Authority(authority.url), publish, 0.01)
    authority.answer = b"down"
    for _ in range(3):
        seal = chain.seal(seal, [], "0" * 32, 1, 0)
        stamper.offer(SignedHead.sign(seal, "default", key, 0))
    await eventually(lambda: "gave no stamp" in caplog.text)

    authority.answer = None
    await eventually(lambda: published)
    await stamper.close()

    assert [head.position for head in published if head.stamp] == [3]
    assert caplog.text.count("gave no stamp") == 1


@pytest.mark.full
async def test_a_server_signs_while_its_authority_hangs_or_fails_and_then_catches_up(
    processes, sqlite_db, nats, authority
):
    async def next_head():
        return json.loads((await published.next_msg(90)).data)

    processes.run("audit", "keygen")
    authority.open.clear()
    authority.answer = b"down"
    options = ("--signing-key", "signing.key", "--heads", HEADS, "--heads-every-s", "0.1")
    async with await nats_py.connect(nats.url) as listener, connect(nats.url) as client:
        published = await listener.subscribe("tasktrail-heads.default")
        await listener.flush()
        server = processes.serve(sqlite_db, nats, *options, "--stamp-url", authority.url)
        first = await next_head()
        await eventually(authority.asked.is_set)
        await spawned(client, "h")
        second = await next_head()
        assert second["position"] > first["position"] and "stamp" not in second

        authority.open.set()
        server.wait_for_output("gave no stamp")
        authority.answer = None
        while "stamp" not in await next_head():
            pass

        authority.open.clear()
        await spawned(client, "h")
        server.terminate()
        assert server.wait() == 0 and "has no stamp" in server.output
    assert processes.json("audit", "verify", "--db", sqlite_db, "--heads", HEADS, *KEY, *CA)["ok"]
