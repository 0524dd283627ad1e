import asyncio
import fcntl
import io
import json
import os
import pty
import shutil
import struct
import subprocess
import sys
import termios
from contextlib import redirect_stderr, redirect_stdout, suppress
from types import SimpleNamespace

import pytest

from tasktrail import embedded
from tasktrail.adapters.cli.main import main
from tests.adapters.cli import shop
from tests.support.expecting import ended, eventually, spawned, status_of

HOSTILE = "[red]x[/red] :smile: \x1b[2J\x9b\u202e"


@pytest.fixture(autouse=True)
def _in_a_users_folder(tmp_path, monkeypatch):
    shutil.copy(shop.__file__, tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    for name in list(os.environ):
        if name.startswith("TASKTRAIL_") or name in ("FORCE_COLOR", "COLUMNS"):
            monkeypatch.delenv(name)


@pytest.fixture
def cli(monkeypatch):
    """Runs a short command in this process, which saves the second that imports would take."""

    def run(*arguments, code=0):
        monkeypatch.setattr(sys, "argv", ["tasktrail", *map(str, arguments)])
        out, err = io.StringIO(), io.StringIO()
        with redirect_stdout(out), redirect_stderr(err), pytest.raises(SystemExit) as exited:
            main()
        done = SimpleNamespace(stdout=out.getvalue(), stderr=err.getvalue())
        assert exited.value.code == code, done
        return done

    def as_json(*arguments, **options):
        return json.loads(run(*arguments, "--json", **options).stdout)

    return SimpleNamespace(run=run, json=as_json)


@pytest.fixture
def terminal():
    """Runs a command on a terminal of 80 columns, and gives all that it wrote there."""

    def run(*arguments, code=0):
        ours, theirs = pty.openpty()
        fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("HHHH", 24, 80, 0, 0))
        command = [sys.executable, "-m", "tasktrail", *map(str, arguments)]
        streams = {"stdin": theirs, "stdout": theirs, "stderr": theirs}
        written = b""
        with subprocess.Popen(command, env=os.environ | {"TERM": "xterm"}, **streams) as process:
            os.close(theirs)
            # Linux reports the other end's closing as an error.
            with suppress(OSError):
                while more := os.read(ours, 65536):
                    written += more
        os.close(ours)
        assert process.returncode == code, written
        return written.decode()

    return run


async def _make_history(db):
    async with embedded(shop.app, db) as client:
        jobs = {
            "family": await ended(client, "family", input=2, tags={"customer": "acme"}),
            "echo": await ended(
                client, "echo", key=HOSTILE, title=HOSTILE, tags={"note": HOSTILE}, input=HOSTILE
            ),
            "failed": await ended(client, "complain", input=HOSTILE),
        }
        waiting = await spawned(client, "approval", key="order-" + "9" * 60, input=HOSTILE)

        async def is_suspended():
            return await status_of(client, waiting) == "suspended"

        await eventually(is_suspended)
        return {name: job.job_id for name, job in jobs.items()} | {"waiting": waiting}


@pytest.fixture(scope="session")
def _history(tmp_path_factory):
    folder = tmp_path_factory.mktemp("history")
    return folder, asyncio.run(_make_history(f"sqlite:///{folder}/trail.db"))


@pytest.fixture
def history(_history, tmp_path, sqlite_db):
    """Fills `sqlite_db`, and gives the ids of the jobs in it. `on` is the option that names it."""
    folder, job_ids = _history
    shutil.copytree(folder, tmp_path, dirs_exist_ok=True)
    return SimpleNamespace(**job_ids, on=("--db", sqlite_db))
