"""The FastAPI example, under real uvicorn."""

import json
import os
import re
import shlex
import subprocess
import sys
from contextlib import contextmanager

import httpx2
import pytest

from examples.web import agent
from infra.cli_process import environment_without_settings
from infra.servers import free_port
from tasktrail import embedded, testing
from tests.support.expecting import refused
from tests.support.processes import Process
from tests.test_guides import PATIENCE_S, ROOT, Terminal, blocks, commands

START, CURL, SERVE, WORKER, _, START_TWO = commands("fastapi.md")


def reply_to(request):
    said = (one for one in reversed(request["messages"]) if one["role"] != "system")
    last = next(one for one in said if not (one["content"] or "").startswith("<system>"))
    if last["role"] == "tool":
        return f"The tool says: {last['content']}"
    if last["content"].startswith("Cancel "):
        return testing.Reply(calls=[("cancel_order", {"order_id": last["content"].split()[1]})])
    if last["content"] == "Orders?":
        return testing.Reply(calls=[("list_orders", {})])
    return f"You have said: {last['content']}"


@pytest.fixture
def model():
    with testing.scripted_model() as scripted:
        scripted.otherwise = reply_to
        yield scripted


@contextmanager
def uvicorn(line, folder, variables):
    port, log = free_port(), folder / "uvicorn.log"
    # On a busy machine, a worker that is still importing would be taken for a hung one.
    patience = ["--timeout-worker-healthcheck", str(PATIENCE_S)]
    command = [sys.executable, "-m", *shlex.split(line.replace("8000", str(port))), *patience]
    env = environment_without_settings() | {"PYTHONPATH": str(ROOT)} | variables
    with log.open("w") as output:
        running = subprocess.Popen(command, cwd=folder, env=env, stdout=output, stderr=output)
    try:
        yield Process(running, log), f"http://127.0.0.1:{port}"
    finally:
        running.terminate()
        running.wait(PATIENCE_S)


class Browser:
    def __init__(self, url, user):
        self.url, self.headers = url, {"Authorization": f"Bearer token-of-{user}"}

    def request(self, path, **body):
        method, url = "POST" if body else "GET", f"{self.url}/chats/{path}"
        options = {"headers": self.headers, "timeout": PATIENCE_S, "trust_env": False}
        return httpx2.request(method, url, json=body or None, **options)

    def events(self, path, **body):
        response = self.request(path, **body).raise_for_status()
        found = re.findall(r"^event: (\w+)\ndata: (.*)\n\n", response.text, re.M)
        return [(name, json.loads(data)) for name, data in found]

    def outcome(self, path, **body):
        name, data = self.events(path, **body)[-1]
        return {"event": name, **data}


def check_the_app(url):
    ann, bob = Browser(url, "ann"), Browser(url, "bob")
    assert Browser(url, "nobody").request("help", text="Hello").status_code == 401
    for number, text in enumerate(["Hello\n\nevent: answer", "Again"], 1):
        first, *pieces, last = ann.events("first", text=text)
        assert first == ("turn", {"turn": number})
        assert last == ("answer", {"text": f"You have said: {text}"})
        assert "".join(piece["text"] for _, piece in pieces) == last[1]["text"]

    *_, body, address = shlex.split(CURL)
    assert ann.headers["Authorization"] in CURL and address.endswith("/chats/help")
    asked = ann.outcome("help", **json.loads(body))
    assert asked["call"] == {"tool": "cancel_order", "arguments": {"order_id": "A7"}}
    yes = {"id": asked["id"], "approved": True}

    # Bob knows the name of Ann's chat and the id of her approval.
    assert bob.request("help/turns/1").status_code == 404
    assert bob.request("help/turns/1/approval", **yes).status_code == 404
    assert bob.request("..%2Fann%2Fhelp/turns/1").status_code in (404, 422)
    his = bob.outcome("help", text="Cancel A7")
    assert bob.request("help/turns/1/approval", **yes).status_code == 409
    assert (
        "no order A7" in bob.outcome("help/turns/1/approval", id=his["id"], approved=True)["text"]
    )
    orders = bob.outcome("help", text="Orders?")["text"]
    assert "kettle" in orders and "teapot" not in orders

    assert ann.outcome("help/turns/1") == asked
    assert "teapot is cancelled" in ann.outcome("help/turns/1/approval", **yes)["text"]
    assert ann.request("help/turns/1/approval", **yes).status_code == 409
    assert ann.request("help/turns/9").status_code == 404

    asked = ann.outcome("second", text="Cancel A7")
    assert ann.outcome("second", text="Wait")["event"] == "answer"
    declined = ann.outcome("second/turns/1/approval", id=asked["id"], approved=False)
    assert declined["event"] == "answer" and "is cancelled" not in declined["text"]


def test_one_process_streams_takes_approvals_and_keeps_users_apart(tmp_path, model):
    with uvicorn(START, tmp_path, model.environment) as (process, url):
        process.wait_for_output("Uvicorn running")
        check_the_app(url)
    assert "Traceback" not in process.output
    offered = {tool["function"]["name"] for one in model.requests for tool in one["tools"]}
    assert offered == {"list_orders", "cancel_order"}


@pytest.mark.full
def test_the_reason_of_a_failed_turn_is_logged_and_not_sent(tmp_path):
    with uvicorn(START, tmp_path, {}) as (process, url):
        process.wait_for_output("Uvicorn running")
        outcome = Browser(url, "ann").outcome("help", text="Hello")
    assert outcome == {"event": "failed", "status": "failed"}
    assert "unknown_tool" in process.output


@pytest.mark.full
def test_two_processes_do_the_same_over_nats(processes, nats, model):
    os.symlink(ROOT / "examples", processes.folder / "examples")
    terminal = Terminal(processes, nats)
    terminal.type(SERVE)
    processes.start(*shlex.split(WORKER)[1:], env=terminal.env | model.environment).wait_for_output(
        "offers"
    )
    with uvicorn(START_TWO, processes.folder, terminal.env) as (process, url):
        process.wait_for_output("startup complete")
        check_the_app(url)
    assert "Traceback" not in process.output


@pytest.mark.full
def test_two_embedding_processes_are_told_what_to_use(tmp_path, db):
    with uvicorn(START_TWO, tmp_path, {"TASKTRAIL_DB": db}) as (process, _):
        process.wait_for_output("use `connect(NATS_URL)` in place of `embedded`")
    assert process.output.count("Traceback") == 1


async def test_a_second_embedded_engine_says_what_to_use_and_spares_the_first(sqlite_db):
    async with embedded(agent.app, sqlite_db) as client:
        with refused("conflict", "`tasktrail serve`", reason="writer_running"):
            async with embedded(agent.app, sqlite_db):
                pass
        assert (await client.jobs.spawn("anything")).status == "queued"


def test_the_guides_code_is_the_examples():
    source = (ROOT / "examples/web/main.py").read_text()
    assert [block in source for block in blocks("fastapi.md", "py")] == [True] * 3
