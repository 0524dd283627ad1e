import asyncio
import hashlib
import io
import json
import sys

import pytest

from tasktrail import connect_blocking, testing
from tasktrail.adapters.cli import target
from tasktrail.adapters.cli.trees import open_turns, screen
from tests.adapters.cli.conftest import HOSTILE
from tests.support.agent import calling, dialogue
from tests.support.expecting import eventually


@pytest.fixture
def model(monkeypatch):
    with testing.scripted_model() as scripted:
        for name, value in scripted.environment.items():
            monkeypatch.setenv(name, value)
        yield scripted


def test_a_chat_asks_streams_goes_on_later_and_can_be_audited(cli, model, monkeypatch, sqlite_db):
    def chat(typed, code=0):
        monkeypatch.setattr(sys, "stdin", io.StringIO(typed))
        return cli.run("chat", "--app", "examples.assistant:app", "--key", "k", *on, code=code)

    on, question = ("--db", sqlite_db), {"question": "Where?", "options": ["Oslo", "Rome"]}
    model.script += [calling("entryNode", allowedTools=["forecast"])]
    model.script += [calling("askClarifyingQuestions", questions=[question])]
    model.script += [calling("forecast", city="Rome"), f"Warm {HOSTILE}"]
    first = chat("\ufeffWeather?\r\n2\n\n")
    assert first.stdout.count("Warm [red]") == 1 and "\x1b" not in first.stdout
    assert "  2. Rome" in first.stderr and '· forecast {"city":"Rome"}' in first.stderr
    model.script += [testing.Reply(status=404)]
    assert "check TASKTRAIL_MODEL" in chat("And now?\n", code=1).stderr
    assert (
        dialogue(model.requests[-1])[0] == "user: Weather?"
        and "Rome" in dialogue(model.requests[-1])[2]
    )

    recorded = cli.json("audit", "log", "--type", "request.recorded", *on)["items"]
    tree_id = first.stderr.split()[1]
    nodes = [one["node"] for one in cli.json("tree", "show", tree_id, *on)["nodes"]]
    node_id = next(one["id"] for one in nodes if "chatCompletion" in str(one["content"]))
    raw = cli.run("audit", "request", "--raw", *on, "--", node_id).stdout
    assert json.loads(raw) == model.requests[0]
    assert hashlib.sha256(raw.encode()).hexdigest() == recorded[0]["body"]["digest"]


def test_a_chat_checks_and_keeps_its_settings(cli, model, monkeypatch, sqlite_db):
    chat = ("chat", "--key", "k", "--db", sqlite_db)
    monkeypatch.setattr(sys, "stdin", io.StringIO(""))
    assert "max_round" in cli.run(*chat, "--settings", '{"max_round": 1}', code=1).stderr
    cli.run(*chat, "--settings", '{"max_rounds": 1, "use_tool_chooser": false}')
    model.script += [calling("filterTasks"), "I had to stop."]
    monkeypatch.setattr(sys, "stdin", io.StringIO("Go\n"))
    assert "I had to stop." in cli.run(*chat, code=1).stdout

    assert "max_rounds" in cli.run(*chat, "--settings", '{"max_rounds": 0}', code=1).stderr
    cli.run(*chat, "--settings", '{"max_rounds": null, "max_error_retries": 1}')
    [tree] = cli.json("tree", "list", "--db", sqlite_db)["items"]
    kept = {"task_tools": True, "use_tool_chooser": False, "max_error_retries": 1}
    assert tree["tool_settings"] == {"entryNode": kept}


def test_a_chat_says_why_the_model_is_tried_again(cli, model, monkeypatch, sqlite_db):
    def busy_until_told(request):
        told = "Trying again" in sys.stderr.getvalue()
        return "Hello." if told else testing.Reply("Busy", status=503)

    monkeypatch.setattr(screen, "_SILENCE_S", 0.1)
    monkeypatch.setattr(sys, "stdin", io.StringIO("Hi\n"))
    model.script += [busy_until_told] * 6
    done = cli.run("chat", "--db", sqlite_db, "--settings", '{"use_tool_chooser": false}')
    assert "since the model's server answered 503: Busy" in done.stderr
    assert done.stdout == "Hello.\n"


def test_tasks_in_plain_words(cli, model, sqlite_db):
    on, repeat = ("--db", sqlite_db), [{"frequency": "daily", "time_of_day": "09:00"}]
    model.script += [
        calling("createTask", name="n", description="d", repeat=repeat),
        "Made.",
        "One.",
    ]
    assert cli.run("task", "update", "Every day at 9, d", *on).stdout == "Made.\n"
    assert len(cli.json("task", "list", *on)["items"]) == 1
    assert cli.json("task", "ask", "How many?", *on)["answer"]["content"]["data"] == "One."


def test_plain_words_go_to_the_default_server(cli, model, nats, monkeypatch, processes, sqlite_db):
    monkeypatch.setattr(target, "DEFAULT_URL", nats.url)
    processes.serve(sqlite_db, nats)
    worker = processes.start("worker", "shop:app", "--nats", nats.url, env=model.environment)
    worker.wait_for_output("offers")
    model.script += ["None."]
    assert cli.run("task", "ask", "How many?").stdout == "None.\n"


def test_without_a_model_nothing_is_made(cli, tmp_path):
    assert "TASKTRAIL_MODEL" in cli.run("chat", code=1).stderr
    assert not list(tmp_path.glob("*.db"))


def test_an_answer_that_comes_too_late_does_not_answer_the_next_question(
    cli, model, monkeypatch, nats, processes, sqlite_db
):
    class SlowTypist(io.StringIO):
        def readline(self):
            if (line := super().readline()) == "too late\n":
                [job] = client.jobs.list(waiting_for="answers").items
                client.jobs.answer(job.job_id, job.waiting_for, ["from the console"])
                assert client.trees.turn(client.trees.list().items[0].tree_id, 1).wait
            return line

    for question in ("Which one?", "Delete it?"):
        model.script += [calling("askClarifyingQuestions", questions=[{"question": question}])]
    model.script += ["Kept."]
    processes.serve(sqlite_db, nats)
    worker = processes.start("worker", "shop:app", "--nats", nats.url, env=model.environment)
    worker.wait_for_output("offers")
    monkeypatch.setattr(sys, "stdin", SlowTypist("Tidy up\ntoo late\nno\n"))
    with connect_blocking(nats.url) as client:
        done = cli.run("chat", "--nats", nats.url, "--settings", '{"use_tool_chooser": false}')

    assert "no longer open" in done.stderr and done.stdout == "Kept.\n"
    heard = "\n".join(dialogue(model.requests[-1]))
    assert "from the console" in heard and '"no"' in heard and "too late" not in heard


def test_a_chat_goes_on_while_an_approval_is_pending_and_prints_the_late_answer(
    cli, model, monkeypatch, nats, processes, sqlite_db
):
    class Typist(io.StringIO):
        """Types its lines, has bob approve, and ends only when it has seen the late answer."""

        def readline(self):
            if not (line := super().readline()):
                [job] = bob.jobs.list(waiting_for="approval").items
                bob.jobs.answer(job.job_id, job.waiting_for, True)
                asyncio.run(eventually(lambda: "Done." in sys.stdout.getvalue()))
            return line

    class Terminal(io.StringIO):
        def isatty(self):
            return True

    monkeypatch.setattr(open_turns, "_RECHECK_S", 0.05)
    model.script += [calling("refund", order=1), "Bob has it.", "Still Bob.", "Done."]
    processes.serve(sqlite_db, nats)
    worker = processes.start("worker", "shop:tools", "--nats", nats.url, env=model.environment)
    worker.wait_for_output("offers")
    chat = ("chat", "--nats", nats.url, "--key", "k", "--settings", '{"use_tool_chooser": false}')

    monkeypatch.setattr(sys, "stdin", Terminal("Refund it\nStatus?\n"))
    first = cli.run(*chat)
    assert first.stdout == "Bob has it.\n" and "stays open" in first.stderr
    monkeypatch.setattr(sys, "stdin", Typist("And now?\n"))
    with connect_blocking(nats.url, principal="bob") as bob:
        second = cli.run(*chat)
    assert second.stdout == "Still Bob.\nDone.\n"
    for done in (first, second):
        assert done.stderr.count("Waiting for bob to approve refund") == 1


async def test_the_screen_withdraws_replaced_text_and_marks_a_cut_answer(app, capsys):
    @app.tool
    async def stammer(ctx):
        if len(await ctx.get_execution_task_chain()) == 2:

            async def speak(step):
                await ctx.stream("Doomed")

            await ctx.step("speak", speak)
            await ctx.wait_for_signal("seen", "seen")
            raise ValueError
        await ctx.stream("Half")
        await ctx.stream("Whole", attempt=2)
        return ctx.create_subtasks_result(ctx.message("Whole", label=["cut"]))

    async with testing.engine(app) as engine:
        trees = engine.client.trees
        turn = await trees.say("hi", entry_node="stammer")
        shown = screen.Screen(engine.client, turn.tree_id, 0, quiet=False)
        await shown.during(engine.settle())
        await engine.client.jobs.signal(turn.wait.job_id, "seen")
        shown.conclude(await shown.during(trees.turn(turn.tree_id, 1)))

    printed = capsys.readouterr()
    assert printed.out == "Doomed\nHalf\nWhole\n"
    assert 'Disregard "Doomed"' in printed.err and 'Disregard "Half"' in printed.err
    assert "cut short" in printed.err and "Whole" not in printed.err
