"""The `tasktrail` command, in processes that can be killed for real."""

import itertools
import json
import os
import signal
import time
from types import SimpleNamespace

from infra.cli_process import environment_without_settings
from tests.support.forked import Forked

TIMEOUT_S = 90


class Process:
    """A running program that writes to `log`."""

    def __init__(self, running, log):
        self.log, self.pid = log, running.pid
        self.poll, self.wait, self.send_signal = running.poll, running.wait, running.send_signal

    @property
    def output(self):
        return self.log.read_text()

    def wait_for_output(self, text):
        deadline = time.monotonic() + TIMEOUT_S
        while text not in self.output:
            assert self.poll() is None or text in self.output, f"it has ended:\n{self.output}"
            assert time.monotonic() < deadline, f"it never printed {text!r}:\n{self.output}"
            time.sleep(0.02)
        return self

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill_9(self):
        self.send_signal(signal.SIGKILL)
        self.wait()


class Processes:
    def __init__(self, folder):
        self.folder = folder
        self._started = []
        self._numbers = itertools.count()

    def _file(self, text=""):
        path = self.folder / f"process-{next(self._numbers)}.log"
        path.write_text(text)
        return path

    def _fork(self, arguments, env, *streams):
        environment = environment_without_settings() | (env or {})
        process = Process(Forked(arguments, self.folder, environment, streams), streams[1])
        self._started.append(process)
        return process

    def start(self, *arguments, env=None):
        log = self._file()
        return self._fork(arguments, env, os.devnull, log, log)

    def serve(self, db, nats, *arguments):
        return self.start("serve", "--db", db, "--nats", nats.url, *arguments).wait_for_output(
            "Serving"
        )

    def worker(self, app, nats, *arguments):
        return self.start("worker", app, "--nats", nats.url, *arguments).wait_for_output("offers")

    def run(self, *arguments, code=0, stdin="", env=None):
        """Runs a command to its end, checks its exit code, and returns what it printed."""
        out, errors = self._file(), self._file()
        exited = self._fork(arguments, env, self._file(stdin), out, errors).wait(TIMEOUT_S)
        done = SimpleNamespace(stdout=out.read_text(), stderr=errors.read_text())
        assert exited == code, f"exit {exited}\n{done.stdout}\n{done.stderr}"
        return done

    def json(self, *arguments, **options):
        return json.loads(self.run(*arguments, "--json", **options).stdout)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self._started:
            process.kill_9()
