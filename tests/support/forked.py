"""`tasktrail` in a process of its own, forked from one that has already imported it.

Importing Tasktrail takes longer than most of these processes run, so forking saves much time. The
tests of the demo, the benchmark and the packaging cover an ordinary start.
"""

import multiprocessing
import os
import sys
import threading
import time

from tasktrail.adapters.cli.main import main
from tasktrail.adapters.cli.parts import PARTS

# The command imports a part when it is used, which each fork would otherwise do again.
_COMMANDS = [part.command for part in PARTS.values()]

_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(
    [
        __name__,
        "pydantic_ai.models.openai",
        "sqlalchemy.dialects.postgresql",
        "sqlalchemy.dialects.sqlite",
        "tasktrail.adapters.hosting.host",
        "tasktrail.adapters.nats.transport",
        "tasktrail.adapters.sdk.in_process",
        "tasktrail.adapters.store.postgres.recorder",
    ]
)
# An exit code can be read only once, and starting a process reads those of all the others.
_EXIT_CODES = threading.Lock()


def _run_tasktrail(arguments, folder, environment, streams):
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    for number, path in enumerate(streams):
        os.dup2(os.open(path, os.O_WRONLY | os.O_APPEND if number else os.O_RDONLY), number)
    sys.stdin, sys.stdout = os.fdopen(0, closefd=False), os.fdopen(1, "w", closefd=False)
    sys.argv = ["tasktrail", *arguments]
    main()


class Forked:
    """Like `subprocess.Popen`. `streams` names existing files for stdin, stdout and stderr."""

    def __init__(self, arguments, folder, environment, streams):
        self._process = _FORKS.Process(
            target=_run_tasktrail, args=(list(map(str, arguments)), folder, environment, streams)
        )
        with _EXIT_CODES:
            self._process.start()
        self.pid = self._process.pid

    def poll(self):
        with _EXIT_CODES:
            return self._process.exitcode

    def wait(self, timeout=90):
        deadline = time.monotonic() + timeout
        while (code := self.poll()) is None:
            assert time.monotonic() < deadline, "it never ended"
            time.sleep(0.01)
        return code

    def send_signal(self, number):
        if self.poll() is None:
            os.kill(self.pid, number)
