"""`tasktrail data …`"""

import codecs
import os
import pty
import shutil
import sys
from pathlib import Path

import pytest

from tasktrail.adapters.store.database import Store
from tasktrail.adapters.store.exports import heads
from tasktrail.domain.log.heads import SignedHead
from tests.adapters.cli.conftest import HOSTILE
from tests.support.authority import LocalAuthority
from tests.support.stores import holding, rows_of

ACME = ("--tag", "customer=acme")
ERASE = ("data", "erase", "--reason", "request 7")
KEY = ("--public-key", "signing.key.pub")


@pytest.fixture
def types(monkeypatch):
    """Types a line on the terminal that is standard input."""
    ours, theirs = pty.openpty()
    with open(theirs) as keyboard:
        monkeypatch.setattr(sys, "stdin", keyboard)
        yield lambda line: os.write(ours, f"{line}\n".encode())
    os.close(ours)


def sign(db):
    with Store(db) as store:
        key, seal = heads.load_signing_key(Path("signing.key")), store.log.head()
    heads.append_head(Path("heads"), SignedHead.sign(seal, "default", key, seal.at))
    return seal.position


def test_nothing_is_destroyed_without_a_terminal_or_yes(cli, history, sqlite_db):
    cli.run("data", "ledger", "ledger", *history.on)
    before = rows_of(sqlite_db)
    for command in (
        (*ERASE, *ACME),
        ("data", "retention", "set", "--days", 1),
        ("data", "reapply", "ledger"),
    ):
        assert "add --yes" in cli.run(*command, *history.on, code=1).stderr
    for options, cause in [((), "needs one of"), (("--tag", "customer="), "a value for each")]:
        assert cause in cli.run(*ERASE, *options, "--yes", *history.on, code=1).stderr
    assert rows_of(sqlite_db) == before


def test_erase_shows_what_would_go_and_takes_only_yes_for_yes(cli, history, sqlite_db, types):
    erase = (*ERASE, *ACME, *history.on)
    assert "(3 jobs)" in cli.run(*erase, "--dry-run").stdout
    types("y")
    declined = cli.run(*erase, code=1).stderr
    assert "would erase" in declined and "nothing was changed" in declined
    assert holding(sqlite_db, "acme")

    types("yes")
    assert "Erasure 1 has finished" in cli.run(*erase).stdout

    assert not holding(sqlite_db, "acme")
    assert "selects nothing" in cli.run(*erase, code=1).stderr
    assert "request 7" in cli.run("data", "erasures", "list", *history.on).stdout
    assert "(3 jobs)" in cli.run("data", "erasures", "show", 1, *history.on).stdout
    assert "are forgotten" in cli.run("audit", "verify", *history.on).stdout
    assert "was forgotten" in cli.run("audit", "why", history.family, *history.on, code=1).stderr


def test_why_names_the_erasure_that_took_a_cause(cli, history):
    children = cli.json("audit", "log", "--type", "job.spawned", *ACME, *history.on)["items"][1:]
    cli.run(*ERASE, "--job", children[0]["stream"].removeprefix("job/"), "--yes", *history.on)

    shown = cli.run("audit", "why", history.family, *history.on).stdout

    assert "was forgotten at 20" in shown and "by erasure 1" in shown


def test_holds_and_policies_are_set_listed_and_ended(cli, history, types):
    def data(*arguments, **expected):
        return cli.run("data", *arguments, *history.on, **expected)

    hold_id = cli.json("data", "hold", "set", *ACME, "--reason", HOSTILE, *history.on)["hold_id"]
    listed = data("hold", "list").stdout
    assert "customer=acme" in listed and "[red]x" in listed and "\x1b" not in listed
    assert f"hold {hold_id} stands in the way" in data(*ERASE[1:], *ACME, "--yes", code=1).stderr
    data("hold", "release", hold_id)
    assert hold_id not in data("hold", "list").stdout

    assert "days" in data("retention", "set", "--days", 0, code=1).stderr
    types("yes")
    assert "handler echo" in data("retention", "set", "--days", 30, "--handler", "echo").stderr
    [policy] = cli.json("data", "retention", "list", *history.on)["items"]
    assert policy["days"] == 30 and "handler echo" in data("retention", "list").stdout
    assert "no policy" in data("retention", "remove", "other", "--yes", code=1).stderr
    types("no")
    data("retention", "remove", policy["policy_id"], code=1)
    data("retention", "remove", policy["policy_id"], "--yes")
    assert cli.json("data", "retention", "list", *history.on)["items"] == []
    assert "complain" in data("space").stdout


def test_stamps_outlast_an_erasure_and_heads_give_a_certificate(cli, history, sqlite_db, tmp_path):
    cli.run("audit", "keygen")
    cli.run("job", "spawn", "echo", *ACME, *history.on)
    reduced = sign(sqlite_db)
    cli.run(*ERASE, *ACME, "--yes", *history.on)
    certificate = ("data", "certificate", 1, "c", *history.on)
    assert "--heads HEADS" in cli.run(*certificate, code=1).stderr
    assert "sign again" in cli.run(*certificate, "--heads", "heads", code=1).stderr
    assert reduced not in rows_of(sqlite_db) and not Path("c").exists()
    sign(sqlite_db)
    with LocalAuthority(tmp_path / "authority") as authority:
        cli.run("audit", "stamp", "heads", "--all", "--stamp-url", authority.url)
    stamps = (*KEY, "--stamp-ca", "authority/ca.pem")

    report = cli.json("audit", "verify", "--heads", "heads", *stamps, *history.on)
    cli.run(*certificate, "--heads", "heads")

    assert (report["stamps"]["stamps"], report["stamps"]["unstamped_events"]) == (2, 0)
    said = cli.run("audit", "verify", "c", *stamps).stdout
    assert "erasure 1 has erased" in said and "(4 jobs)" in said and "stamp is genuine" in said


@pytest.mark.full
def test_an_eraser_does_it_all_over_nats(cli, history, sqlite_db, nats, processes):
    cli.run("audit", "keygen")
    processes.serve(sqlite_db, nats, "--signing-key", "signing.key")
    carol = ("--nats", nats.url, "--principal", "carol")
    for command in ((*ERASE, *ACME, "--yes"), ("data", "ledger", "ledger")):
        assert "eraser role" in cli.run(*command, *carol, code=1).stderr
    cli.run("access", "grant", "carol", "eraser", "--nats", nats.url)

    erasure = cli.json(*ERASE, *ACME, "--yes", *carol)
    cli.run("data", "certificate", erasure["erasure_id"], "c", *carol)
    cli.run("data", "ledger", "ledger", *carol)

    said = cli.run("audit", "verify", "c", *KEY).stdout
    assert all(one in said for one in ("(3 jobs)", "asked by  carol", "request 7", "finished"))
    assert "Nothing that" in cli.run("data", "reapply", "ledger", "--yes", *carol).stdout
    assert not holding(sqlite_db, "acme")
    files = ("--output", "nats.conf", "--credentials", "logins", "--principal", "local")
    assert "grant carol eraser" in cli.run("nats-config", *files, "--eraser", "carol").stdout
    assert "LOGIN_CAROL" in Path("logins").read_text()


def test_a_ledger_erases_the_same_from_a_backup_that_has_gone_its_own_way(cli, history, tmp_path):
    (tmp_path / "backup").mkdir()
    for file in tmp_path.glob("trail*"):
        shutil.copy(file, tmp_path / "backup")
    backup = f"sqlite:///{tmp_path}/backup/trail.db"
    restored = ("--db", backup)
    # Both logs give the same position to their next job.
    cli.run("job", "spawn", "echo", *ACME, *history.on)
    other = cli.json("job", "spawn", "echo", "--tag", "customer=new", *restored)["job_id"]
    for selector in (ACME, ("--job", history.waiting)):
        cli.run(*ERASE, *selector, "--yes", *history.on)
    assert cli.json("data", "ledger", "ledger", *history.on)["erasures"] == 2
    assert "exists" in cli.run("data", "ledger", "ledger", *restored, code=1).stderr
    ledger = Path("ledger").read_bytes()
    assert b"acme" not in ledger and history.waiting.encode() not in ledger
    Path("ledger").write_bytes(codecs.BOM_UTF8 + ledger.replace(b"\n", b"\r\n\r\n"))
    reapply = ("data", "reapply", "ledger", *restored)

    assert "would erase" in cli.run(*reapply, "--dry-run").stdout and holding(backup, "acme")
    hold = cli.json("data", "hold", "set", "--job", history.waiting, "--reason", "r", *restored)
    first, second = cli.json(*reapply, "--yes", code=1)["items"]
    assert (first["status"], first["counts"], second["status"]) == ("erased", {"jobs": 3}, "held")
    cli.run("data", "hold", "release", hold["hold_id"], *restored)
    said = cli.run(*reapply, "--yes").stdout
    assert "(1 job), as erasure" in said and "Nothing was left for 1 other erasure." in said
    assert "Nothing that the ledger names" in cli.run(*reapply, "--yes").stdout

    assert not holding(backup, "acme") and not holding(backup, "order-999")
    left = {one["job_id"] for one in cli.json("job", "list", *restored)["items"]}
    assert left == {other, history.echo, history.failed}
    assert cli.json("audit", "verify", *restored)["ok"]

    log_id = cli.json("audit", "head", *restored)["log_id"]
    Path("ledger").write_bytes(ledger.replace(log_id.encode(), b"0" * 32))
    assert f"this is log {log_id}" in cli.run(*reapply, "--yes", code=1).stderr
    Path("ledger").write_text("{}")
    assert "is not a ledger" in cli.run(*reapply, "--yes", code=1).stderr
