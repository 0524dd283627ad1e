import json
import re
import signal
import socket
from contextlib import contextmanager, suppress
from urllib.parse import urlsplit

import pytest

from tasktrail.adapters.nats import private
from tests.support.processes import TIMEOUT_S


@contextmanager
def greeted_by_nats(url):
    with socket.create_connection(("127.0.0.1", urlsplit(url).port), TIMEOUT_S) as connection:
        assert connection.recv(4, socket.MSG_WAITALL) == b"INFO"
        yield connection


def wait_until_closed(connection):
    with suppress(ConnectionResetError):
        while connection.recv(4096):
            pass


def test_run_prints_only_the_output_and_a_failure_exits_non_zero(processes, tmp_path):
    done = processes.run("run", "shop:app", "echo", "--input", "-", stdin='{"z": 1, "a": 2}')
    failed = processes.run("run", "shop:app", "complain", "--input", '"\\u001b[2Jno"', code=1)

    assert list(json.loads(done.stdout).items()) == [("z", 1), ("a", 2)]
    assert (tmp_path / "trail.db").exists()
    assert failed.stdout == ""
    assert "ValueError: \\u001b[2Jno" in failed.stderr and "\x1b" not in failed.stderr


def test_ctrl_c_ends_a_run_whose_step_blocks_and_the_same_key_resumes_it(processes):
    command = ("run", "shop:app", "stuck_once", "--key", "k")
    first = processes.start(*command).wait_for_output("stuck\n")

    first.send_signal(signal.SIGINT)

    assert first.wait() == 130 and "Traceback" not in first.output
    job = processes.json(*command)
    assert job["output"] == "done" and job["job_id"] in first.output


def test_run_says_when_its_job_waits_for_a_signal(processes):
    run = processes.start("run", "shop:app", "approval", "--input", '"Ship it?"')

    assert "Waiting for signal go: Ship it?" in run.wait_for_output("job signal").output


def test_beside_a_server_readers_work_and_a_second_writer_is_refused(cli, processes, db, nats):
    server = processes.serve(db, nats)
    job_id = cli.run("job", "spawn", "later", "--nats", nats.url).stdout.strip()

    assert job_id in cli.run("job", "list", "--db", db).stdout
    assert job_id in cli.run("audit", "log", "--db", db).stdout
    assert cli.json("projections", "rebuild", "--db", db)["position"] > 0
    assert cli.json("audit", "export", "log.jsonl", "--db", db)["ok"]
    error = cli.json("job", "cancel", job_id, "--db", db, code=1)["error"]
    assert error["reason"] == "writer_running" and "over NATS" in error["message"]
    if db.startswith("sqlite"):
        second = processes.run("serve", "--db", db, "--nats", nats.url, code=1)
        assert "a namespace has one writer" in second.stderr

    assert cli.json("job", "cancel", job_id, "--nats", nats.url)["cancelled_count"] == 1
    server.send_signal(signal.SIGINT)
    assert server.wait() == 0 and "Traceback" not in server.output


def test_variables_stand_in_for_options_and_a_flag_beats_them(
    cli, processes, nats, sqlite_db, monkeypatch
):
    env = {
        "TASKTRAIL_DB": sqlite_db,
        "TASKTRAIL_NATS": nats.url,
        "TASKTRAIL_NAMESPACE": "shop",
        "TASKTRAIL_PRINCIPAL": "alice",
    }
    for name, value in env.items():
        monkeypatch.setenv(name, value)
    processes.start("serve", "--admin", "alice", env=env).wait_for_output("namespace shop")
    worker = processes.start("worker", "shop:app", env=env).wait_for_output("offers")

    job_id = cli.run("job", "spawn", "echo").stdout.strip()

    assert cli.json("job", "wait", job_id)["owner"] == "alice"
    assert cli.json("job", "list", "--principal", "bob")["items"] == []
    assert "needs a running" in cli.run("job", "wait", job_id, "--db", sqlite_db, code=1).stderr
    worker.terminate()
    assert worker.wait() == 0


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_a_private_nats_ends_with_its_server(cli, processes, tmp_path, ending):
    (tmp_path / "temporary").mkdir()
    server = processes.start("serve", env={"TMPDIR": str(tmp_path / "temporary")})
    url = re.search(r" on (nats://127\.0\.0\.1:\d+)", server.wait_for_output("Serving").output)[1]
    assert cli.json("job", "list", "--nats", url)["items"] == []

    with greeted_by_nats(url) as connection:
        # NATS would drop a client that never introduces itself.
        connection.sendall(b'CONNECT {"verbose": false}\r\n')
        server.send_signal(ending)
        wait_until_closed(connection)

    assert server.wait() == (0 if ending == signal.SIGINT else -ending)
    assert list((tmp_path / "temporary").iterdir()) == []


def test_a_private_nats_takes_another_port_if_the_usual_one_is_taken(nats):
    with private.private_nats(nats.port) as url, greeted_by_nats(url):
        assert url != nats.url


def test_without_nats_server_serve_says_how_to_install_it(cli, tmp_path, monkeypatch):
    monkeypatch.setattr(private.shutil, "which", lambda *_, **__: None)

    assert "apt install nats-server" in cli.run("serve", code=1).stderr
    assert not (tmp_path / "trail.db").exists()
