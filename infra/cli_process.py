"""Runs the `tasktrail` command as a child process."""

import atexit
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Self

from infra.exiting import Failure, signals_deferred

ROOT = Path(__file__).resolve().parent.parent
_START_S = 120


def environment_without_settings() -> dict[str, str]:
    """Leaves out the `TASKTRAIL_*` variables, which may name the user's own database or server."""
    return {name: value for name, value in os.environ.items() if not name.startswith("TASKTRAIL_")}


class TasktrailProcess:
    """Starts at once, and is killed at the end of its `with` block."""

    def __init__(self, *arguments: str, variables: Mapping[str, str] | None = None) -> None:
        self._name = f"tasktrail {' '.join(arguments)}"
        inherited = environment_without_settings()
        self._folder = tempfile.TemporaryDirectory(prefix="tasktrail-output-")
        self._out, self._errors = Path(self._folder.name, "out"), Path(self._folder.name, "errors")
        # An exit in the middle of `Popen` would leave a process that nobody kills.
        with signals_deferred(), self._out.open("wb") as out, self._errors.open("wb") as errors:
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
        """Waits for the process to end, and returns what it printed. Raises if it failed."""
        if self._process.wait():
            raise self.failure()
        return self._out.read_text("utf-8")

    def wait_until_ready(self, pattern: str = ".") -> str:
        """Waits until the output matches `pattern`, and returns the match.

        `serve` and `worker` print their first line when they are ready, so any output will do.
        """
        deadline = time.monotonic() + _START_S
        while not (found := re.search(pattern, self._out.read_text("utf-8", "replace"))):
            if not self.is_running() or time.monotonic() > deadline:
                raise self.failure()
            time.sleep(0.02)
        return found[0]

    def abort(self) -> str:
        """End it, and return the end of its log. With `PYTHONFAULTHANDLER`, that has its stacks."""
        self._process.send_signal(signal.SIGABRT)
        self._process.wait()
        return self._errors.read_text("utf-8", "replace")[-20_000:]

    def failure(self) -> Failure:
        code = self._process.poll()
        how = "did not get ready" if code is None else f"exited with {code}"
        said = [path.read_text("utf-8", "replace")[-2000:] for path in (self._out, self._errors)]
        return Failure(f"`{self._name}` {how}:\n{''.join(said).rstrip()}")


def run_tasktrail(*arguments: str) -> str:
    """Runs the command to its end, and returns what it printed."""
    with TasktrailProcess(*arguments) as process:
        return process.output()
