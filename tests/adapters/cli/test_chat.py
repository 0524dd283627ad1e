import hashlib
import io
import json
import sys

import pytest

from tasktrail import connect_blocking, testing
from tasktrail.adapters.cli import target
from tasktrail.adapters.cli.trees import screen
from tests.adapters.cli.conftest import HOSTILE
from tests.support.agent import calling, dialogue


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

    steps = cli.json("audit", "log", "--type", "job.step_completed", *on)["items"]
    tree_id = first.stderr.split()[1]
    nodes = [one["node"] for one in cli.json("tree", "show", tree_id, *on)["nodes"]]
    node_id = next(one["id"] for one in nodes if "chatCompletion" in str(one["content"]))
    raw = cli.run("audit", "request", "--raw", *on, "--", node_id).stdout
    assert json.loads(raw) == model.requests[0]
    assert hashlib.sha256(raw.encode()).hexdigest() == steps[0]["body"]["output"]["digest"]


def test_a_chat_checks_and_keeps_its_settings(cli, model, monkeypatch, sqlite_db):
    chat = ("chat", "--key", "k", "--db", sqlite_db)
    monkeypatch.setattr(sys, "stdin", io.StringIO(""))
    assert "max_round" in cli.run(*chat, "--settings", '{"max_round": 1}', code=1).stderr
    cli.run(*chat, "--settings", '{"max_rounds": 1, "use_tool_chooser": false}')
    model.script += [calling("filterTasks"), "I had to stop."]
    monkeypatch.setattr(sys, "stdin", io.StringIO("Go\n"))
    assert "I had to stop." in cli.run(*chat, code=1).stdout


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
