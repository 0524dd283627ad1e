"""The `tasktrail` command, in processes that can be killed for real."""

import json
import os
import subprocess
import sys
import time

PATIENCE_S = 90


class Process(subprocess.Popen):
    def __init__(self, command, log, **options):
        self.log = log
        with log.open("wb") as out:
            super().__init__(command, stdout=out, stderr=subprocess.STDOUT, **options)

    @property
    def output(self):
        return self.log.read_text()

    def wait_for_output(self, text):
        deadline = time.monotonic() + PATIENCE_S
        while text not in self.output:
            assert self.poll() is None or text in self.output, f"it has ended:\n{self.output}"
            assert time.monotonic() < deadline, f"it never printed {text!r}:\n{self.output}"
            time.sleep(0.02)
        return self

    def kill_9(self):
        self.kill()
        self.wait()


class Processes:
    def __init__(self, folder):
        self.folder = folder
        self._started = []

    def _options(self, env):
        inherited = {k: v for k, v in os.environ.items() if not k.startswith("TASKTRAIL_")}
        return {"cwd": self.folder, "env": inherited | (env or {})}

    def start(self, *arguments, env=None):
        log = self.folder / f"process-{len(self._started)}.log"
        command = [sys.executable, "-m", "tasktrail", *map(str, arguments)]
        self._started.append(Process(command, log, stdin=subprocess.DEVNULL, **self._options(env)))
        return self._started[-1]

    def serve(self, db, nats, *arguments):
        return self.start("serve", "--db", db, "--nats", nats.url, *arguments).wait_for_output(
            "Serving"
        )

    def worker(self, app, nats, *arguments):
        return self.start("worker", app, "--nats", nats.url, *arguments).wait_for_output("offers")

    def run(self, *arguments, code=0, stdin="", env=None):
        """To its end, which must come with this exit code."""
        command = [sys.executable, "-m", "tasktrail", *map(str, arguments)]
        options = {
            "capture_output": True,
            "text": True,
            "timeout": PATIENCE_S,
            **self._options(env),
        }
        done = subprocess.run(command, input=stdin, **options)
        assert done.returncode == code, f"exit {done.returncode}\n{done.stdout}\n{done.stderr}"
        return done

    def json(self, *arguments, **options):
        return json.loads(self.run(*arguments, "--json", **options).stdout)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self._started:
            process.kill_9()
