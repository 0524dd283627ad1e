"""A client and a worker in JavaScript, which know of Tasktrail only what the wire shows."""

import asyncio
import json
import shutil
import subprocess
from pathlib import Path

import pytest

from infra.cli_process import environment_without_settings
from tasktrail import connect
from tests.support.expecting import ended, everything, history
from tests.support.processes import TIMEOUT_S, Process

EXAMPLE = Path(__file__).parents[2] / "examples" / "node"


@pytest.fixture
def node(nats):
    """The options that run a script of the example against `nats`."""
    assert shutil.which("node"), "node is not installed; infra/check installs it"
    assert (EXAMPLE / "node_modules/nats").is_dir(), "run infra/check, or npm ci in examples/node"
    return {"cwd": EXAMPLE, "env": environment_without_settings() | {"TASKTRAIL_NATS": nats.url}}


@pytest.fixture
def worker(node, nats, processes, sqlite_db, tmp_path):
    processes.serve(sqlite_db, nats)
    log = tmp_path / "worker.log"
    with log.open("wb") as out:
        process = Process(
            subprocess.Popen(["node", "worker.js"], stdout=out, stderr=out, **node), log
        )
    try:
        yield process.wait_for_output("offers count_words")
    finally:
        process.kill_9()


async def test_node_submits_jobs_and_works_on_them(node, nats, worker):
    async def submit(value):
        command = ["node", "submit.js", "count_words", json.dumps(value)]
        options = {"capture_output": True, "text": True, "timeout": TIMEOUT_S, **node}
        return await asyncio.to_thread(subprocess.run, command, **options)

    counted, failed = await submit("otters hold hands"), await submit(7)

    assert (counted.returncode, counted.stdout) == (0, "3\n"), counted.stderr
    assert failed.returncode == 1 and "text.match is not a function" in failed.stderr
    async with connect(nats.url) as client:
        [job] = await everything(client.jobs.list, status="succeeded")
        events = await history(client, job.job_id)
        claims = await everything(client.audit.log, type="job.claimed")
        large = await ended(client, "count_words", input="héron " * 90_000)
    assert (events.count("claimed"), events.count("step_completed")) == (2, 2)
    assert {claim.by for claim in claims} == {"worker"}
    assert large.output == 90_000

    worker.terminate()
    assert (worker.wait(), len(worker.output.splitlines())) == (0, 1), worker.output


def test_the_lock_file_names_no_registry():
    assert "://" not in (EXAMPLE / "package-lock.json").read_text()
