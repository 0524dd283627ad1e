"""`infra/compose.yaml`, resolved by Docker Compose, with its commands run as local processes.

That needs no container engine. It leaves the images untested.
"""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from infra.cli_process import ROOT, environment_without_settings
from infra.servers import Nats, compose_command, free_port
from tasktrail import connect_blocking

PATH = os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()])


def run(command, folder, variables=None):
    environment = environment_without_settings() | {"PATH": PATH} | (variables or {})
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)


def succeed(command, folder, variables=None):
    done = run(command, folder, variables)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture
def folder(tmp_path):
    """A copy of the part of a clone that the file needs."""
    (tmp_path / "infra").mkdir()
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    for name in ("compose.yaml", "Dockerfile"):
        shutil.copy(ROOT / "infra" / name, tmp_path / "infra")
    return tmp_path / "infra"


def instructions(folder):
    """The commands in the file's first comment."""
    return re.findall(r"^#   (.+)", (folder / "compose.yaml").read_text(), re.MULTILINE)


class Containers:
    """Runs a service's command here, with its hosts and volumes replaced by local ones."""

    def __init__(self, services, processes, places):
        self._services, self._processes, self._places = services, processes, places

    def _local(self, text):
        for inside, outside in self._places.items():
            text = text.replace(inside, outside)
        # Compose escapes each dollar sign in what it prints.
        return text.replace("$$", "$")

    def _variables(self, service):
        return {name: self._local(value) for name, value in service.get("environment", {}).items()}

    def run_to_its_end(self, name):
        service = self._services[name]
        command = map(self._local, service["entrypoint"] + service["command"])
        succeed(list(command), self._processes.folder, self._variables(service))

    def start(self, name):
        """Returns the process, and the command that checks its health."""
        service, address = self._services[name], f"127.0.0.1:{free_port()}"

        def own(command):
            return [re.sub(r"[\d.]+:9464", address, self._local(one)) for one in command]

        process = self._processes.start(*own(service["command"]), env=self._variables(service))
        return process, own(service.get("healthcheck", {}).get("test", [])[1:])


def test_without_logins_it_says_how_to_make_them(folder):
    (folder / "postgres.env").touch()
    done = run([*compose_command(), "config"], folder)
    assert done.returncode != 0 and "run tasktrail nats-config" in done.stderr


def test_its_instructions_lead_to_a_finished_job(folder, processes, postgres_db):
    write_logins, write_password, up, log_in, spawn = instructions(folder)
    assert up.startswith("docker compose up")
    succeed(["sh", "-ec", f"{write_logins}\n{write_password}"], folder)
    resolved = succeed([*compose_command(), "config", "--format", "json"], folder)
    services = json.loads(resolved)["services"]
    password = services["postgres"]["environment"]["POSTGRES_PASSWORD"]
    assert password and services["server-a"]["environment"]["PGPASSWORD"] == password
    for service in services.values():
        binds = [one["source"] for one in service.get("volumes", []) if one["type"] == "bind"]
        assert all(map(os.path.exists, binds))

    with Nats((folder / "nats.conf").read_text(), jetstream=True) as nats:
        places = {
            "postgresql://tasktrail@postgres/tasktrail": postgres_db,
            "@nats:4222": f"@127.0.0.1:{nats.port}",
            "/keys/": f"{folder}/",
            "/heads/": f"{folder}/",
        }
        containers = Containers(services, processes, places)
        containers.run_to_its_end("keygen")
        for name, saying in (("server-a", "Serving"), ("server-b", "tand")):
            server, health_check = containers.start(name)
            server.wait_for_output(saying)
            succeed(health_check, folder)
        containers.run_to_its_end("grant-worker")
        worker, _ = containers.start("worker")
        worker.wait_for_output("offers")

        as_admin = f'{log_in}\necho "$TASKTRAIL_NATS"\n{spawn} --json'
        printed = succeed(["sh", "-ec", as_admin.replace(":4222", f":{nats.port}")], folder)
        url, _, job = printed.partition("\n")
        with connect_blocking(url) as client:
            assert "all about otters" in client.jobs.result(json.loads(job)["job_id"], timeout=90)
