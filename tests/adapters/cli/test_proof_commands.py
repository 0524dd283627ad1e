import shlex
from pathlib import Path

import pytest

from tasktrail.adapters.store.database import Store
from tasktrail.adapters.store.exports.heads import load_signing_key, signed_head
from tests.support.database import on_log

ACME = ("--tag", "customer=acme")
EXPORT = ("audit", "export", "--proof", "--heads", "heads.jsonl", *ACME)
KEY = ("--public-key", "signing.key.pub")


@pytest.fixture
def signed(cli, history, sqlite_db):
    """The history, with one signed head and no private key."""
    cli.run("audit", "keygen")
    key = load_signing_key(Path("signing.key"))
    with Store(sqlite_db) as store:
        line = signed_head(key, "default", store.log.head(), store.log.head().at)
    Path("heads.jsonl").write_bytes(line + b"\n")
    Path("signing.key").unlink()
    return history


def test_an_extract_verifies_with_no_database_until_it_is_changed(cli, signed, tmp_path):
    events = cli.json("audit", "log", *ACME, *signed.on)["items"]
    exported = cli.json(*EXPORT, "acme.jsonl", *signed.on)
    for file in tmp_path.glob("trail.db*"):
        file.unlink()

    assert cli.json("audit", "verify", "acme.jsonl", *KEY) == exported | {"ok": True}
    assert exported["events"] == len(events)
    shown = cli.run("audit", "verify", "acme.jsonl", *KEY).stdout
    assert "genuine" in shown and "customer=acme" in shown and "Only the whole log" in shown

    extract = Path("acme.jsonl")
    extract.write_bytes(extract.read_bytes().replace(b"job.succeeded", b"job.cancelled", 1))
    assert "was changed" in cli.run("audit", "verify", extract, *KEY, code=1).stderr


def test_only_its_owner_can_read_an_export_or_an_extract(cli, signed, usual_umask):
    cli.run("audit", "export", "log.jsonl", *signed.on)
    cli.run(*EXPORT, "acme.jsonl", *signed.on)

    assert {Path(name).stat().st_mode & 0o777 for name in ("log.jsonl", "acme.jsonl")} == {0o600}


def test_an_extract_goes_through_a_pipe(signed, processes):
    extract = processes.run(*EXPORT, *signed.on).stdout

    assert processes.json("audit", "verify", "-", *KEY, stdin=extract)["ok"]


def test_the_whole_log_is_checked_against_the_signed_heads(cli, signed, sqlite_db):
    verify = ("audit", "verify", "--heads", "heads.jsonl", *KEY, *signed.on)
    position = cli.json(*verify)["signed_position"]
    cli.run("job", "spawn", "echo", *ACME, *signed.on)

    assert "No signature covers its last" in cli.run(*verify).stdout
    assert "newer than the newest" in cli.run(*EXPORT, "acme.jsonl", *signed.on, code=1).stderr
    assert list(Path().glob("*acme*")) == []

    seals = "SELECT notification_id FROM events WHERE topic = 'log.sealed' ORDER BY 1"
    kept = max(seal for (seal,) in on_log(sqlite_db, seals) if seal < position)
    on_log(sqlite_db, "DELETE FROM events WHERE notification_id > :kept", kept=kept)
    assert "cut off" in cli.run(*verify, code=1).stdout


def test_an_extract_and_an_export_are_not_taken_for_each_other(cli, signed):
    cli.run(*EXPORT, "acme.jsonl", *signed.on)
    cli.run("audit", "export", "all.jsonl", *signed.on)

    imported = cli.run("audit", "import", "acme.jsonl", "--db", "sqlite:///new.db", code=1)

    assert "this is an extract" in imported.stderr
    assert "a whole log" in cli.run("audit", "verify", "all.jsonl", *KEY, code=1).stderr


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("export x --tag customer=acme", "add --proof"),
        ("export x --proof", "needs --heads"),
        ("export x --proof --heads h --since 03/04/2026", "write a time as"),
        ("verify x", "--public-key FILE"),
        ("verify --heads h", "--public-key FILE"),
        ("verify --public-key k", "needs an extract"),
        ("verify x --public-key k --db sqlite:///trail.db", "checked by itself"),
        ("verify --heads h --public-key k", "name the database"),
        ("verify --heads h --public-key k --nats nats://127.0.0.1:1", "checking itself"),
        ("verify x --public-key shop.py", "not an Ed25519 public key"),
        ("keygen shop.py", "never overwritten"),
        ("keygen nowhere/key", "No such file"),
    ],
)
def test_options_that_prove_nothing_are_refused(cli, command, cause):
    assert cause in cli.run("audit", *shlex.split(command), code=1).stderr
