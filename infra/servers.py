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

    def __init__(self, *settings: str, replica_of: "Postgres | None" = None) -> None:
        """Each setting is NAME=VALUE. Without any, it has the default durability."""
        super().__init__()
        self._settings = [f"--{setting}" for setting in settings]
        self._user: dict[str, Any] = {}
        if os.geteuid() == 0:
            nobody = pwd.getpwnam("nobody")
            os.chown(self.folder, nobody.pw_uid, nobody.pw_gid)
            self._user = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
        self._bin = Path(program("initdb")).resolve().parent
        if replica_of:
            self.copy_from(replica_of)
        else:
            options = ["--auth=trust", "--username=postgres", "--encoding=UTF8", "--no-locale"]
            self._make_data("initdb", *options)

    def _make_data(self, name: str, *options: str) -> None:
        command = [str(self._bin / name), *options, "--no-sync", "-D", str(self.folder / "data")]
        subprocess.run(command, check=True, capture_output=True, cwd="/", **self._user)

    def copy_from(self, primary: "Postgres") -> None:
        """Replaces the data of this stopped server, which then starts as a streaming replica."""
        shutil.rmtree(self.folder / "data", ignore_errors=True)
        options = ["--write-recovery-conf", "--checkpoint=fast", "--no-manifest"]
        self._make_data("pg_basebackup", "--dbname", primary.url(), *options)

    def execute(self, statement: str) -> Any:
        """Returns the first value of the result, if there is one."""
        with psycopg.connect(self.url(), autocommit=True) as connection:
            cursor = connection.execute(statement.encode())
            row = cursor.fetchone() if cursor.description else None
        return row[0] if row else None

    def set(self, name: str, value: str) -> None:
        """Changes a setting for all sessions, also the open ones."""
        self.execute(f"ALTER SYSTEM SET {name} = '{value}'")
        self.execute("SELECT pg_reload_conf()")
        self._wait_until(f"SELECT current_setting('{name}') = '{value}'")

    def replicate_synchronously(self) -> None:
        """From when this returns, the replica has every commit that has been acknowledged."""
        self.set("synchronous_standby_names", "*")
        self._wait_until("SELECT sync_state = 'sync' FROM pg_stat_replication")
        self.wait_for_replica()

    def wait_for_replica(self) -> None:
        written = self.execute("SELECT pg_current_wal_flush_lsn()")
        self._wait_until(f"SELECT flush_lsn >= '{written}' FROM pg_stat_replication")

    def promote(self) -> None:
        self.set("synchronous_standby_names", "")
        self.execute("SELECT pg_promote()")

    def _wait_until(self, query: str) -> None:
        deadline = time.monotonic() + 60
        while not self.execute(query):
            if time.monotonic() > deadline:
                raise RuntimeError(f"this never became true: {query}")
            time.sleep(0.02)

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
