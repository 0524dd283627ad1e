"""The guides' short examples and shell commands work as they are written.

`test_docs.py` runs the `python` blocks, which are whole programs. A `py` block is a fragment that
needs a running engine, and an `sh` block needs real servers. This file gives them those.
"""

import ast
import asyncio
import inspect
import json
import re
import shlex
import subprocess
import sys
import urllib.request
from pathlib import Path

import nats as nats_py
import pytest

from infra.servers import Nats, free_port, program
from tasktrail import App, connect, drafts, testing

ROOT = Path(__file__).parent.parent
PATIENCE_S = 90

MY_JOBS = """
from tasktrail import App

app = App()

@app.job
def report(ctx, input):
    return input

@app.job(version="VERSION")
async def refund(ctx):
    await ctx.wait_for_signal("approval", "approve")
    return "refunded by VERSION"
"""


def blocks(page, language, section=""):
    """The page's code blocks, or only those under one of its `##` headings."""
    text = (ROOT / "docs" / page).read_text()
    if section:
        text = text.split(f"\n## {section}\n")[1].split("\n## ")[0]
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.S | re.M)


def commands(page, section=""):
    return "".join(blocks(page, "sh", section)).replace("\\\n", "").splitlines()


def program_of(page):
    names = {}
    exec("\n".join(blocks(page, "python")), names)
    return names


async def run_fragment(code, names):
    started = eval(compile(code, code, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT), names)
    if inspect.iscoroutine(started):
        await started


class Terminal:
    """Types a guide's commands, with this test's own servers in place of the guide's samples."""

    def __init__(self, processes, nats, samples=None):
        self.processes = processes
        self.samples = samples or {}
        self.env = {"TASKTRAIL_NATS": nats.url}
        for module, version in (("my_jobs", "1"), ("my_new_jobs", "2")):
            (processes.folder / f"{module}.py").write_text(MY_JOBS.replace("VERSION", version))

    def words(self, line):
        for sample, real in self.samples.items():
            line = line.replace(sample, real)
        assert "@host" not in line
        return shlex.split(line, comments=True)

    def type(self, line):
        """Gives what it prints. `serve` and `worker` are left running, once they are ready."""
        name, *arguments = self.words(line)
        assert name == "tasktrail"
        if ready := {"serve": "Serving", "worker": "offers"}.get(arguments[0]):
            return self.processes.start(*arguments, env=self.env).wait_for_output(ready)
        return self.processes.run(*arguments, env=self.env).stdout

    def curl(self, line):
        """Sends the same request without curl, which a machine may lack."""
        name, *options, url = self.words(line)
        assert name == "curl" and url.startswith("http://127.0.0.1:")
        values = dict(zip(options[::2], options[1::2], strict=False))
        headers = dict([values["-H"].split(": ")] if "-H" in values else [])
        body = values["-d"].encode() if "-d" in values else None
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        return direct.open(urllib.request.Request(url, body, headers), timeout=PATIENCE_S)


@pytest.mark.parametrize("page", ["trees.md", "tools.md", "tasks.md"])
async def test_the_fragments_of_a_page_hold_in_their_order(page):
    names = program_of(page)
    fragments = [one for one in blocks(page, "py") if not one.startswith("app.mcp(")]
    assert fragments and all("assert " in one for one in fragments)
    async with testing.engine(names["app"]) as engine:
        names |= {"engine": engine, "client": engine.client}
        for fragment in fragments:
            await run_fragment(fragment, names)


async def test_the_tools_of_an_mcp_server_get_their_prefix(app):
    [fragment] = blocks("tools.md", "py", "MCP servers")
    [server] = ROOT.glob("tests/**/mcp/server.py")
    fragment, swaps = re.subn(r"\[.*?\]", repr([sys.executable, str(server)]), fragment)
    assert swaps == 1
    await run_fragment(fragment, {"app": app})
    async with testing.engine(app) as engine:
        assert "time_repeat" in [tool.name for tool in await engine.client.tools.list()]


async def test_the_agent_asks_a_question_and_makes_a_task(capsys):
    questions, update = blocks("agent.md", "py")
    task = {"name": "alice", "description": "Text me.", "trigger": {"medium": "email"}}
    script = [
        testing.Reply(calls=[("askClarifyingQuestions", {"questions": [{"question": "When?"}]})]),
        "Booked.",
        testing.Reply(calls=[("createTask", task)]),
        "I will text you.",
    ]
    with testing.scripted_model(*script) as scripted:
        async with testing.engine(App(model=scripted.model)) as engine:
            names = {"client": engine.client}
            await run_fragment(questions, names)
            await run_fragment(update, names)
            [made] = (await engine.client.tasks.list()).items

    assert names["turn"].answer.content.data == "Booked."
    assert "At eight" in scripted.requests[1]["messages"][-1]["content"]
    assert made.name == "alice" and capsys.readouterr().out == "I will text you.\n"


def test_chat_needs_only_a_model(processes):
    export, chat = map(shlex.split, commands("agent.md"))
    # With the tools for tasks there are many, so the model first picks a shortlist.
    shortlist = testing.Reply(calls=[("entryNode", {"allowedTools": []})])
    with testing.scripted_model(shortlist, "Hello to you.") as scripted:
        assert {word.split("=")[0] for word in export[1:]} <= scripted.environment.keys()
        done = processes.run(*chat[1:], stdin="Hello\n", env=scripted.environment)
    assert done.stdout == "Hello to you.\n" and (processes.folder / "trail.db").exists()


def test_a_tree_is_shown_exported_and_imported(processes, nats):
    terminal = Terminal(processes, nats)
    terminal.type("tasktrail serve")
    chain = json.dumps({"chains": drafts.message("All about otters")})
    tree_id = processes.json("send", "tree.append", chain, env=terminal.env)["result"]["tree_id"]
    terminal.samples["TREE_ID"] = tree_id

    listed, shown, context, _, _ = map(terminal.type, commands("trees.md"))

    assert tree_id in listed and "otters" in shown and "otters" in context
    assert len(processes.json("tree", "list", env=terminal.env)["items"]) == 2


def test_a_file_of_tasks_is_applied(processes, nats):
    terminal = Terminal(processes, nats)
    terminal.type("tasktrail serve")
    (processes.folder / "tasks.yaml").write_text(*blocks("tasks.md", "yaml"))
    _, listed = map(terminal.type, commands("tasks.md"))
    assert "morning digest" in listed


async def test_an_offline_worker_takes_an_offline_run(processes, nats):
    terminal = Terminal(processes, nats)
    terminal.type("tasktrail serve")
    terminal.type(*commands("offline.md"))
    async with connect(nats.url) as client:
        task = await client.tasks.create("report", "Report.", entrypoint="report", input="otters")
        await client.tasks.waive_certification(task.task_id, "It is a sample.")
        run = await client.tasks.execute(task.task_id)
        assert await run.result(timeout=PATIENCE_S) == "otters"
        assert (await run.get()).execution_mode == "offline"


def test_the_console_prints_a_sign_in_link(processes, nats):
    server = Terminal(processes, nats, {"8080": "0"}).type(*commands("console.md"))
    assert "?token=tt_" in server.wait_for_output("signs in as local").output


def test_a_token_sends_a_command_and_reads_its_event(processes, nats):
    terminal = Terminal(processes, nats, {"8080": str(free_port())})
    serve, assignment, spawn, laptop, reports, listing, revoke, events = commands("http.md")
    terminal.type(serve).wait_for_output("The console is at")
    create = assignment.removeprefix("TOKEN=$(").removesuffix(")")
    terminal.samples["$TOKEN"] = terminal.type(create).strip()

    with terminal.curl(spawn) as reply:
        job_id = json.load(reply)["result"]["job_id"]
    with terminal.curl(events) as stream:
        assert job_id.encode() in next(line for line in stream if line.startswith(b"data:"))

    terminal.samples["TOKEN_ID"] = json.loads(terminal.type(f"{laptop} --json"))["token_id"]
    terminal.type(reports)
    assert "laptop" in terminal.type(listing)
    terminal.type(revoke)
    assert "laptop" not in terminal.type(listing) and "alice" in terminal.type(listing)


def test_the_table_of_metrics_has_every_metric(processes, nats):
    terminal = Terminal(processes, nats, {"9100": str(free_port())})
    serve, curl = commands("monitoring.md", "Metrics and health")
    terminal.type(serve)
    with terminal.curl(curl) as reply:
        served = re.findall(r"^# TYPE tasktrail_(\w+)", reply.read().decode(), re.M)
    table = (ROOT / "docs/monitoring.md").read_text().split("| metric |")[1].split("\n\n")[0]
    first_cells = " ".join(row.split("|")[1] for row in table.splitlines())
    assert set(re.findall(r"`(\w+)", first_cells)) == set(served)


async def test_a_stranded_job_is_moved_to_the_new_version(processes, nats):
    terminal = Terminal(processes, nats)
    terminal.type("tasktrail serve")
    old = terminal.type("tasktrail worker my_jobs:app")
    async with connect(nats.url) as client:
        job = await client.jobs.spawn("refund")
        while (await client.jobs.get(job.job_id)).status != "suspended":
            await asyncio.sleep(0.02)
        old.terminate()
        old.wait()
        terminal.type("tasktrail worker my_new_jobs:app")

        handlers, _ = map(terminal.type, commands("monitoring.md", "Stranded jobs"))

        await client.jobs.signal(job.job_id, "approve")
        assert "refund" in handlers
        assert await client.jobs.result(job.job_id, timeout=PATIENCE_S) == "refunded by 2"


async def test_a_plain_request_gets_the_reply_that_is_shown(processes, nats):
    terminal = Terminal(processes, nats)
    terminal.type("tasktrail serve")
    terminal.type("tasktrail worker my_jobs:app")
    _, _, subject, body = shlex.split(commands("wire.md")[0])
    shown, refusal = map(json.loads, blocks("wire.md", "json"))
    async with await nats_py.connect(nats.url) as plain:
        reply, misspelled = [
            json.loads((await plain.request(subject, text.encode(), PATIENCE_S)).data)
            for text in (body, body.replace("handler", "handlr"))
        ]
    assert reply.keys() == shown.keys() and misspelled == refusal
    assert reply["result"] | {"job_id": "…"} == shown["result"]


def test_roles_and_teams_are_listed(processes, nats):
    terminal = Terminal(processes, nats)
    terminal.type("tasktrail serve")
    *_, listed = map(terminal.type, blocks("access.md", "sh")[0].splitlines())
    assert re.search(r"carol +auditor", listed) and re.search(r"alice +(team:)?ops", listed)


def test_a_deployment_with_logins_runs_a_job_and_is_backed_up(processes, postgres_db):
    folder = processes.folder
    configure, _, _, _, list_as_alice = commands("access.md", "Logins")
    serve, *start_a_worker = commands("operations.md", "Deploy")
    _, dump, _, export = commands("operations.md", "Back up")
    assert start_a_worker == commands("access.md", "Workers")

    processes.run(*shlex.split(configure)[1:])
    with Nats((folder / "nats.conf").read_text()) as nats:
        logins = (line.split("=") for line in (folder / "logins.env").read_text().split())
        samples = {f"${name}@host": f"{login}@127.0.0.1:{nats.port}" for name, login in logins}
        samples |= {"postgresql://user@host/database": postgres_db, "DATABASE_URL": postgres_db}
        terminal = Terminal(processes, nats, samples)
        for line in (serve, *start_a_worker):
            terminal.type(line)
        job_id = terminal.type(list_as_alice.replace("list", "spawn report --input 7")).strip()
        terminal.type(list_as_alice.replace("list", f"wait {job_id}"))
        assert "succeeded" in terminal.type(list_as_alice)

        terminal.type(export)
        name, *arguments = terminal.words(dump)
        subprocess.check_call([program(name), *arguments], cwd=folder)

    assert job_id in (folder / "trail.jsonl").read_text()
    assert (folder / "trail.dump").read_bytes().startswith(b"PGDMP")
