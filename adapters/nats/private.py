"""A nats-server on loopback, for a machine that has none running."""

import os
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import orjson

from tasktrail.adapters.nats.address import DEFAULT_PORT
from tasktrail.domain.wire.errors import TasktrailError

_ANY_PORT = -1
_START_S = 20

# This program runs nats-server, and stops it when standard input closes. That happens whenever our
# process ends, even by kill -9, so nats-server is never left behind.
_WHILE_PARENT_LIVES = """
import subprocess, sys, threading
child = subprocess.Popen(sys.argv[1:], stdin=subprocess.DEVNULL)
end = lambda: (sys.stdin.buffer.raw.read(), child.terminate())
threading.Thread(target=end, daemon=True).start()
sys.exit(child.wait())
"""


def executable() -> str:
    # Debian installs it in /usr/sbin, which is not on an ordinary user's path.
    found = shutil.which("nats-server", path=os.pathsep.join([*os.get_exec_path(), "/usr/sbin"]))
    if found is None:
        message = (
            "nats-server is not installed; install it (`apt install nats-server`, "
            "`brew install nats-server`), or name a running one with --nats"
        )
        raise TasktrailError("not_found", message)
    return found


@contextmanager
def private_nats(port: int = DEFAULT_PORT) -> Iterator[str]:
    """Run nats-server and yield its URL. It listens on `port` if that is free, or else on any."""
    program = executable()
    with ExitStack() as running:
        try:
            url = running.enter_context(_running(program, port))
        except TasktrailError:
            url = running.enter_context(_running(program, _ANY_PORT))
        yield url


@contextmanager
def _running(program: str, port: int) -> Iterator[str]:
    folder = TemporaryDirectory(prefix="tasktrail-nats-")
    files = ["--ports_file_dir", folder.name, "-l", f"{folder.name}/log"]
    command = [program, "-a", "127.0.0.1", "-p", str(port), *files]
    with subprocess.Popen(
        [sys.executable, "-I", "-c", _WHILE_PARENT_LIVES, *command],
        stdin=subprocess.PIPE,
        start_new_session=True,
    ) as process:
        # Delete the folder as soon as the port is known, so that a kill -9 leaves no files behind.
        with folder:
            url = _wait_for_url(process, Path(folder.name))
        yield url


def _wait_for_url(process: subprocess.Popen[bytes], folder: Path) -> str:
    deadline = time.monotonic() + _START_S
    while process.poll() is None and time.monotonic() < deadline:
        for ports in folder.glob("*.ports"):
            if text := ports.read_bytes():
                return str(orjson.loads(text)["nats"][0])
        time.sleep(0.02)
    log = "".join(path.read_text() for path in folder.glob("log"))
    raise TasktrailError("unavailable", f"nats-server did not start: {log[-400:]}")
