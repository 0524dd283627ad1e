"""The systems that are measured, and one run of one workload on an empty database.

The peers' scripts have more options than are used here, so that anyone can look for faster ones.
"""

import json
import os
import signal
import sqlite3
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import psycopg

from infra.benchmark import measuring
from infra.cli_process import ROOT, TasktrailProcess
from infra.deployment import Deployment
from infra.exiting import Failure
from infra.servers import Nats, Postgres

_RUN_S = 1800


@dataclass(frozen=True)
class System:
    title: str
    script: str
    options: Mapping[str, str]
    """The workloads that it runs, each with the fastest options that were found for its script."""
    is_peer: bool = True

    def script_for(self, workload: str) -> str:
        return "agent_peer" if self.is_peer and workload == "w6" else self.script


_DEFAULTS = dict.fromkeys(measuring.SIZES, "")
SYSTEMS = {
    "tasktrail-postgres": System("Tasktrail, PostgreSQL", "tasktrail_client", _DEFAULTS, False),
    "tasktrail-sqlite": System("Tasktrail, SQLite", "tasktrail_client", _DEFAULTS, False),
    "absurd": System(
        "Absurd",
        "absurd_peer",
        {"w1": "--workers 2", "w2": "--poll 0.001", "w3": "", "w4": "--workers 2"},
    ),
    "dbos": System(
        "DBOS",
        "dbos_peer",
        {
            "w1": "--threads 2 --submitters 2",
            "w2": "",
            "w3": "",
            "w4": "--threads 2",
            "w6": "--system dbos",
        },
    ),
    # LangGraph has no durable child jobs, so it does not run w4.
    "langgraph": System(
        "LangGraph",
        "langgraph_peer",
        {"w1": "--aio", "w2": "", "w3": "--aio", "w5": "--delta", "w6": "--system langgraph"},
    ),
    "restate": System(
        "Restate", "restate_peer", {"w1": "--workers 2", "w2": "", "w3": "", "w4": ""}
    ),
}


@dataclass(frozen=True)
class Bench:
    postgres: Postgres
    peers: Path
    """The peers' virtual environment."""

    def run(self, name: str, workload: str, size: int) -> dict[str, Any]:
        system = SYSTEMS[name]
        script = ["-m", f"infra.benchmark.{system.script_for(workload)}"]
        options = [workload, "--size", str(size), *system.options[workload].split()]
        with (
            self.empty_database(name) as db,
            instant_model() if workload == "w6" else nullcontext(),
        ):
            if name == "absurd":
                execute([str(self.peers / "bin/absurdctl"), "init", "-d", db])
            if system.is_peer:
                # Restate keeps its own log, so it gets a folder on the same disk as PostgreSQL's.
                target = str(self.postgres.folder.parent) if name == "restate" else db
                output = execute([str(self.peers / "bin/python"), *script, target, *options])
            else:
                with running(db, workload) as ours:
                    output = execute([sys.executable, *script, ours.nats.url, *options])
            return dict(json.loads(output.splitlines()[-1]), bytes=stored_bytes(db))

    @contextmanager
    def empty_database(self, name: str) -> Iterator[str]:
        if name == "tasktrail-sqlite":
            # Beside PostgreSQL's data, so that both sync to the same disk.
            with tempfile.TemporaryDirectory(dir=self.postgres.folder) as folder:
                yield f"sqlite:///{folder}/trail.db"
        else:
            url = self.postgres.new_database()
            yield url
            self.postgres.drop_database(url)


class Running(NamedTuple):
    nats: Nats
    server: TasktrailProcess
    worker: TasktrailProcess
    start_s: float
    """The time from starting the server's process until it was ready."""


@contextmanager
def instant_model() -> Iterator[None]:
    """While it runs, the processes that are started find its URL in their environment."""
    command = [sys.executable, "-m", "infra.benchmark.instant_model"]
    with subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE, text=True) as model:
        try:
            assert model.stdout
            os.environ[measuring.MODEL_VARIABLE] = model.stdout.readline().strip()
            yield
        finally:
            model.kill()
            os.environ.pop(measuring.MODEL_VARIABLE, None)


@contextmanager
def running(db: str, workload: str = "w1") -> Iterator[Running]:
    app = "agent_app" if workload == "w6" else "tasktrail_app"
    with Deployment(db) as deployment:
        worker = deployment.start("worker", f"infra.benchmark.{app}:app")
        worker.wait_until_ready()
        yield Running(deployment.nats, deployment.server, worker, deployment.server_start_s)


def stored_bytes(db: str) -> int:
    """The size of all the system's tables and indexes, without the write-ahead log."""
    if db.startswith("sqlite:"):
        stored = 0
        for file in (db.removeprefix("sqlite:///") + ending for ending in ("", "-projections")):
            with closing(sqlite3.connect(file)) as opened:
                query = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
                stored += opened.execute(query).fetchone()[0]
        return stored
    with psycopg.connect(db) as connection:
        query = "SELECT sum(pg_total_relation_size(relid)) FROM pg_stat_user_tables"
        [(size,)] = connection.execute(query).fetchall()
    return int(size or 0)


def execute(command: list[str]) -> str:
    # With these set, LangGraph would send a trace of every run to a hosted service.
    variables = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("LANGSMITH_", "LANGCHAIN_"))
    }
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as errors:
        process = subprocess.Popen(
            command, cwd=ROOT, env=variables, stdout=out, stderr=errors, start_new_session=True
        )
        try:
            process.wait(_RUN_S)
        except subprocess.TimeoutExpired:
            raise Failure(f"`{' '.join(command)}` did not end in {_RUN_S} s") from None
        finally:
            # Kill the whole group, or a peer's polling workers would slow down the next run.
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
        out.seek(0)
        errors.seek(0)
        if process.returncode:
            raise Failure(f"`{' '.join(command)}` failed:\n{errors.read()[-4000:]}")
        return out.read()
