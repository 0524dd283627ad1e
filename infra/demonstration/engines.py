"""The demo's two ways to run a job: embedded in one process, or by a server and a worker."""

import json
from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextlib import ExitStack
from typing import Any

from infra.cli_process import TasktrailProcess, run_tasktrail
from infra.deployment import Deployment

APP = "infra.demonstration.app:app"
KEY = "demo"
# Parsing holds the GIL, so more threads would only get in each other's way.
CONCURRENCY = "16"
# The killed worker's jobs wait this long for another worker.
LEASE_S = "3"


class Engine(ABC):
    description: str
    working_process: str
    _awaiting_job: TasktrailProcess

    def __init__(self, processes: ExitStack, db: str, folder: str) -> None:
        self._processes = processes
        self._request = ("--key", KEY, "--input", json.dumps({"folder": folder}))
        self._target = ("--db", db)

    @abstractmethod
    def start_work(self, variables: Mapping[str, str]) -> TasktrailProcess:
        """Starts the process that does the work. A second one resumes the job, by its key."""

    def _start(self, *arguments: str, variables: Mapping[str, str]) -> TasktrailProcess:
        options = ("--concurrency", CONCURRENCY, *self._target)
        return self._processes.enter_context(
            TasktrailProcess(*arguments, *options, variables=variables)
        )

    def has_ended(self) -> bool:
        """Raises `Failure` if the job or one of its processes has failed."""
        if self._awaiting_job.is_running():
            return False
        self._awaiting_job.output()
        return True

    def run(self, *arguments: str) -> str:
        """Runs a `tasktrail` command against this engine, and returns what it printed."""
        return run_tasktrail(*arguments, *self._target)

    def events(self, *arguments: str) -> list[dict[str, Any]]:
        return list(json.loads(self.run("audit", *arguments, "--json"))["items"])

    def job(self) -> dict[str, Any]:
        return dict(json.loads(self.run("query", "job.get", json.dumps({"key": KEY})))["result"])


class Embedded(Engine):
    description = "one process, on SQLite"
    working_process = "`tasktrail run`"

    def start_work(self, variables: Mapping[str, str]) -> TasktrailProcess:
        self._awaiting_job = self._start("run", APP, "report", *self._request, variables=variables)
        return self._awaiting_job


class OverNats(Engine):
    description = "a server and a worker over a private nats-server, on SQLite"
    working_process = "`tasktrail worker`"

    def __init__(self, processes: ExitStack, db: str, folder: str) -> None:
        super().__init__(processes, db, folder)
        self._deployment = processes.enter_context(Deployment(db, "--lease-s", LEASE_S))
        self._target = ("--nats", self._deployment.nats.url)

    def start_work(self, variables: Mapping[str, str]) -> TasktrailProcess:
        self._worker = self._start("worker", APP, variables=variables)
        job_id = self.run("job", "spawn", "report", *self._request).strip()
        self._awaiting_job = self._deployment.start("job", "wait", job_id)
        self._worker.wait_until_ready()
        return self._worker

    def has_ended(self) -> bool:
        for process in (self._deployment.server, self._worker):
            if not process.is_running():
                raise process.failure()
        return super().has_ended()
