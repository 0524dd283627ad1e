"""Private PostgreSQL and NATS servers on loopback, for the tests and the benchmark.

Run as a script, it prints which of the named packages are not installed.
"""

import os
import pwd
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self

import psycopg

_ROOT = Path(__file__).resolve().parent.parent
# The headless shell is Chromium without its windows, and takes half the time.
BROWSERS = ("chromium-headless-shell", "chromium")
# A Debian package need not be installed if any of its programs here is found.
PROGRAMS = {"postgresql": ("initdb",), "nats-server": ("nats-server",), BROWSERS[0]: BROWSERS}


def find_program(*names: str) -> str | None:
    """The path of the first of these programs that is installed."""
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
    path = os.pathsep.join([*os.get_exec_path(), *map(str, debian), "/usr/sbin"])
    return next(filter(None, (shutil.which(name, path=path) for name in names)), None)


def program(name: str, *others: str) -> str:
    found = find_program(name, *others)
    if found is None:
        raise RuntimeError(f"{name} is not installed; infra/check installs it or names its package")
    return found


def newer_nats_server() -> str:
    """A nats-server with features that Debian's lacks. `infra/check --full` installs it."""
    return program(str(_ROOT / ".venv-nats/bin/nats-server"))


def compose_command() -> list[str]:
    """Docker Compose: the one that infra/check has installed, or else Docker's own."""
    installed = find_program(str(_ROOT / ".compose/bin/docker-compose"))
    return [installed] if installed else [program("docker"), "compose"]


def free_port() -> int:
    # The kernel gives clients higher ports, so none of them takes this one during a restart.
    while True:
        port = 10_000 + secrets.randbelow(20_000)
        try:
            socket.create_server(("127.0.0.1", port)).close()
        except OSError:
            continue
        return port


class Server:
    _stop_signal = signal.SIGKILL

    def __init__(self) -> None:
        self.port = free_port()
        self.folder = Path(tempfile.mkdtemp(prefix="tasktrail-server-"))
        self._process: subprocess.Popen[bytes] | None = None

    def start(self) -> None:
        raise NotImplementedError

    def _launch(self, command: list[str], probe: Callable[[], object], **options: Any) -> None:
        log = self.folder / "log"
        with log.open("ab") as out:
            self._process = subprocess.Popen(command, stdout=out, stderr=out, cwd="/", **options)
        deadline = time.monotonic() + 60
        while self._process.poll() is None and time.monotonic() < deadline:
            try:
                probe()
            except (OSError, psycopg.OperationalError):
                time.sleep(0.05)
            else:
                return
        raise RuntimeError(f"{command[0]} did not start:\n{log.read_text()}")

    def pids(self) -> list[int]:
        """The id of the server's process, followed by those of its children."""
        assert self._process
        found = Path(f"/proc/{self._process.pid}/task/{self._process.pid}/children").read_text()
        return [self._process.pid, *map(int, found.split())]

    def stop(self) -> None:
        """Stops the server abruptly, as a crash would."""
        if self._process:
            self._process.send_signal(self._stop_signal)
            self._process.wait()
            self._process = None

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
        shutil.rmtree(self.folder)


class Postgres(Server):
    """PostgreSQL refuses to run as root, so root runs it as the user `nobody`."""

    # It ends its child processes too, and recovers as from a crash at its next start.
    _stop_signal = signal.SIGQUIT

    def __init__(self, *settings: str) -> None:
        """Each setting is NAME=VALUE. Without any, it has the default durability."""
        super().__init__()
        self._settings = [f"--{setting}" for setting in settings]
        self._user: dict[str, Any] = {}
        if os.geteuid() == 0:
            nobody = pwd.getpwnam("nobody")
            os.chown(self.folder, nobody.pw_uid, nobody.pw_gid)
            self._user = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
        self._bin = Path(program("initdb")).resolve().parent
        options = [
            "--auth=trust",
            "--username=postgres",
            "--encoding=UTF8",
            "--no-locale",
            "--no-sync",
        ]
        initdb = [str(self._bin / "initdb"), *options, str(self.folder / "data")]
        subprocess.run(initdb, check=True, capture_output=True, cwd="/", **self._user)

    def url(self, database: str = "postgres") -> str:
        return f"postgresql://postgres@127.0.0.1:{self.port}/{database}"

    def start(self) -> None:
        places = [
            "-D",
            str(self.folder / "data"),
            "-h",
            "127.0.0.1",
            "-p",
            str(self.port),
            "-k",
            "",
        ]
        command = [str(self._bin / "postgres"), *places, *self._settings]
        self._launch(command, lambda: psycopg.connect(self.url()).close(), **self._user)

    def new_database(self, like: str = "template1") -> str:
        """Creates a database and returns its URL. `like` is the name or URL of one to copy."""
        name = f"db_{secrets.token_hex(6)}"
        with psycopg.connect(self.url(), autocommit=True) as connection:
            template = like.rpartition("/")[2]
            connection.execute(f"CREATE DATABASE {name} TEMPLATE {template}".encode())
        return self.url(name)

    def drop_database(self, url: str) -> None:
        with psycopg.connect(self.url(), autocommit=True) as connection:
            connection.execute(f"DROP DATABASE {url.rpartition('/')[2]} WITH (FORCE)".encode())


class Nats(Server):
    def __init__(
        self,
        configuration: str = "",
        jetstream: bool = False,
        host: str = "127.0.0.1",
        executable: str = "nats-server",
    ) -> None:
        super().__init__()
        self._executable = executable
        if jetstream:
            configuration += f'\njetstream {{store_dir: "{self.folder}"}}'
        self.url = f"nats://127.0.0.1:{self.port}"
        (self.folder / "nats.conf").write_text(f"listen: {host}:{self.port}\n{configuration}")

    def start(self) -> None:
        command = [program(self._executable), "-c", str(self.folder / "nats.conf")]
        self._launch(command, lambda: socket.create_connection(("127.0.0.1", self.port)).close())


if __name__ == "__main__":
    print(*(package for package in sys.argv[1:] if not find_program(*PROGRAMS[package])))
