"""The `tasktrail` command as a child process, for the demo and the benchmark."""

import atexit
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Self

ROOT = Path(__file__).resolve().parent.parent
_START_S = 120
_ENDING_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


class Failure(Exception):
    """Its message is for the user."""


def exit_on_signals() -> None:
    """As an exception, so that `with` blocks still end the processes that they started."""
    for number in _ENDING_SIGNALS:
        signal.signal(number, lambda received, _: sys.exit(128 + received))


@contextmanager
def _signals_put_off() -> Iterator[None]:
    """An exit in the middle of `Popen` would leave a process that nothing knows about."""
    received: list[int] = []
    usual = {n: signal.signal(n, lambda one, _: received.append(one)) for n in _ENDING_SIGNALS}
    try:
        yield
    finally:
        for number, handler in usual.items():
            signal.signal(number, handler)
        if received:
            signal.raise_signal(received[0])


class Tasktrail:
    """Starts at once, and is killed at the end of its `with` block."""

    def __init__(self, *arguments: str, variables: Mapping[str, str] | None = None) -> None:
        self._name = f"tasktrail {' '.join(arguments)}"
        # The user's own settings must not lead this to a database or server of theirs.
        inherited = {k: v for k, v in os.environ.items() if not k.startswith("TASKTRAIL_")}
        self._folder = tempfile.TemporaryDirectory(prefix="tasktrail-output-")
        self._out, self._errors = Path(self._folder.name, "out"), Path(self._folder.name, "errors")
        with _signals_put_off(), self._out.open("wb") as out, self._errors.open("wb") as errors:
            self._process = subprocess.Popen(
                [sys.executable, "-m", "tasktrail", *arguments],
                cwd=ROOT,
                env={**inherited, "PYTHONIOENCODING": "utf-8", **(variables or {})},
                stdin=subprocess.DEVNULL,
                stdout=out,
                stderr=errors,
            )
            atexit.register(self.kill)
        self.pid = self._process.pid

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()
        self._folder.cleanup()

    def kill(self) -> None:
        self._process.kill()
        self._process.wait()

    def is_running(self) -> bool:
        return self._process.poll() is None

    def output(self) -> str:
        """Waits for the end, which must be a success."""
        if self._process.wait():
            raise self.failure()
        return self._out.read_text("utf-8")

    def wait_until_ready(self, pattern: str = ".") -> str:
        """`serve` and `worker` each print a line when they are. Gives the text that matches."""
        deadline = time.monotonic() + _START_S
        while not (found := re.search(pattern, self._out.read_text("utf-8", "replace"))):
            if not self.is_running() or time.monotonic() > deadline:
                raise self.failure()
            time.sleep(0.02)
        return found[0]

    def failure(self) -> Failure:
        code = self._process.poll()
        how = "did not get ready" if code is None else f"exited with {code}"
        said = [path.read_text("utf-8", "replace")[-2000:] for path in (self._out, self._errors)]
        return Failure(f"`{self._name}` {how}:\n{''.join(said).rstrip()}")


def tasktrail(*arguments: str) -> str:
    with Tasktrail(*arguments) as process:
        return process.output()
