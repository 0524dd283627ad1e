"""The demo's two ways to run a job: embedded in one process, or by a server and a worker."""

import json
from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextlib import ExitStack
from typing import Any

from infra.cli_process import Tasktrail, tasktrail
from infra.servers import Nats

APP = "infra.demo_witness:app"
KEY = "demo"
# Parsing holds the GIL, so more threads would only get in each other's way.
CONCURRENCY = "16"
# The killed worker's jobs wait this long for another worker.
LEASE_S = "3"


class Engine(ABC):
    description: str
    working_process: str
    _awaiting_job: Tasktrail

    def __init__(self, processes: ExitStack, db: str, folder: str) -> None:
        self._processes = processes
        self._request = ("--key", KEY, "--input", json.dumps({"folder": folder}))
        self._target = ("--db", db)

    @abstractmethod
    def start_work(self, variables: Mapping[str, str]) -> Tasktrail:
        """Starts the process that does the work. The same key makes a second one resume."""

    def _start(self, *arguments: str, variables: Mapping[str, str]) -> Tasktrail:
        options = ("--concurrency", CONCURRENCY, *self._target)
        return self._processes.enter_context(Tasktrail(*arguments, *options, variables=variables))

    def has_ended(self) -> bool:
        """Raises `Failure` if the job or one of its processes has failed."""
        if self._awaiting_job.is_running():
            return False
        self._awaiting_job.output()
        return True

    def ask(self, *arguments: str) -> str:
        return tasktrail(*arguments, *self._target)

    def events(self, *arguments: str) -> list[dict[str, Any]]:
        return list(json.loads(self.ask("audit", *arguments, "--json"))["items"])

    def job(self) -> dict[str, Any]:
        return dict(json.loads(self.ask("query", "job.get", json.dumps({"key": KEY})))["result"])


class Embedded(Engine):
    description = "one process, on SQLite"
    working_process = "`tasktrail run`"

    def start_work(self, variables: Mapping[str, str]) -> Tasktrail:
        self._awaiting_job = self._start("run", APP, "report", *self._request, variables=variables)
        return self._awaiting_job


class OverNats(Engine):
    description = "a server and a worker over a private nats-server, on SQLite"
    working_process = "`tasktrail worker`"

    def __init__(self, processes: ExitStack, db: str, folder: str) -> None:
        super().__init__(processes, db, folder)
        self._target = ("--nats", processes.enter_context(Nats()).url)
        self._server = processes.enter_context(
            Tasktrail("serve", "--db", db, "--lease-s", LEASE_S, *self._target)
        )
        self._server.wait_until_ready()

    def start_work(self, variables: Mapping[str, str]) -> Tasktrail:
        self._worker = self._start("worker", APP, variables=variables)
        job_id = self.ask("job", "spawn", "report", *self._request).strip()
        self._awaiting_job = self._processes.enter_context(
            Tasktrail("job", "wait", job_id, *self._target)
        )
        self._worker.wait_until_ready()
        return self._worker

    def has_ended(self) -> bool:
        for process in (self._server, self._worker):
            if not process.is_running():
                raise process.failure()
        return super().has_ended()
