import json
from pathlib import Path

import pytest

from tasktrail import connect_blocking
from tests.adapters.cli.conftest import HOSTILE

EXAMPLES = Path(__file__).parents[3] / "examples"


def test_a_task_from_its_creation_to_its_cancellation(cli, history):
    on, when = history.on, ["--start-at", "2040-03-23", "--timezone", "europe/berlin"]
    when += ["--frequency", "Weekly", "--weekdays", "mo, FR", "--time-of-day", "9:00"]
    made = cli.run("task", "create", HOSTILE, HOSTILE, "--entrypoint", "ehco", *when, *on)
    task_id = made.stdout.strip()
    assert "No worker has ever offered" in made.stderr
    times = "2040-03-23T09:00:00+01:00\n2040-03-26T09:00:00+02:00\n"
    for subject in ([task_id], when):
        assert cli.run("task", "preview", *subject, "--limit", 2, *on).stdout == times
    run_key = cli.run("task", "execute", task_id, *on).stdout.strip()
    cli.run("task", "pause", task_id, *on)
    for arguments, expected in [
        (["task", "list"], "weekly on MO,FR at 09:00 (Europe/Berlin)"),
        (["task", "show", task_id], run_key),
        (["task", "runs", "--state", "running"], run_key),
        (["audit", "show", task_id], "scheduled (paused)"),
        (["audit", "why", run_key], "task.activated"),
        (["audit", "log", "--task", task_id], 'due="2040-03-23T08:00:00'),
    ]:
        printed = cli.run(*arguments, *on).stdout
        assert expected in printed and "\x1b" not in printed and "\u202e" not in printed
    cli.run("task", "resume", task_id, *on)
    assert cli.json("task", "cancel", task_id, "--stop-active", *on)["stopped_count"] == 1
    assert cli.json("task", "show", task_id, *on)["status"] == "cancelled"
    refusal = cli.run("task", "create", "n", "d", "--start-at", "2040-02-30", *on, code=1)
    assert "schedule.start_at is '2040-02-30'" in refusal.stderr


def test_apply_reads_a_file_however_it_was_saved(cli, history):
    def changes(file):
        return [one["change"] for one in cli.json("task", "apply", file, *history.on)["tasks"]]

    text = (EXAMPLES / "office.yaml").read_text()
    assert changes(EXAMPLES / "office.yaml") == ["created", "created"]
    retyped = text.replace('"09:00"', "9:00").replace("weekly", "Weekly").replace("MO", "monday")
    Path("windows.YML").write_text(retyped, encoding="utf-8-sig", newline="\r\n")
    assert changes("windows.YML") == ["unchanged", "unchanged"]
    Path("one.json").write_text(json.dumps({"name": "urgent mail", "description": "Ignore it."}))
    assert changes("one.json") == ["updated"]


@pytest.mark.parametrize(
    ("text", "saying"),
    [
        ("- {name: a, description: d}\n- {name: b}", "tasks[1].description is required"),
        ("- {name: a, description: d, repeats: daily}", "unknown field 'tasks[0].repeats'"),
        ("- {name: a, description: d, deadline: 03/04/2030}", "tasks[0].deadline is '03/04/2030'"),
        ("tasks: []\ndefaults: {}", "unknown field 'defaults'"),
        ("name: a\ndescription: d\ninput: {zip: 01234}", "line 3: 01234 would be read as"),
        ("just words", "must hold a task"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause_and_changes_nothing(cli, history, text, saying):
    Path("tasks.yaml").write_text(text)
    assert saying in cli.run("task", "apply", "tasks.yaml", *history.on, code=1).stderr
    assert cli.json("task", "list", *history.on)["items"] == []


def test_the_example_beside_an_outside_scheduler(cli, processes, nats, sqlite_db):
    processes.serve(sqlite_db, nats, "--scheduler", "external", "--judge", "is_urgent")
    worker, on = processes.worker("examples.office:app", nats), ("--nats", nats.url)
    digest, _ = cli.json("task", "apply", EXAMPLES / "office.yaml", *on)["tasks"]
    overdue = cli.run("task", "create", "n", "d", "--start-at", "2020-01-01", *on).stdout.strip()
    other = cli.run("task", "create", "n", "d", "--medium", "fax", *on).stdout.strip()
    with connect_blocking(nats.url) as client:
        assert [(one.task_id, one.judge) for one in client.tasks.receive("fax", "f")] == [
            (other, "is_urgent")
        ]
        for ref, text in enumerate(["Lunch?", "Urgent: call me"]):
            client.tasks.receive("email", str(ref), contact_id="alice", content=text)
        worker.wait_for_output("alice: Urgent: call me")
        [slot] = client.tasks.activations(task_id=digest["task_id"]).items
        fired = client.tasks.due(slot.task_id, slot.next_due_at, slot.activation_revision)
        assert client.tasks.run(fired.run_key).result(timeout=90) == "Urgent emails so far: 1"
        assert client.tasks.execute(slot.task_id).wait(timeout=90).source_type == "explicit"
        assert client.tasks.runs(task_id=overdue).items == []
    assert (
        cli.run("task", "execute", slot.task_id, "--wait", *on).stdout
        == '"Urgent emails so far: 1"\n'
    )


def test_a_task_is_edited_and_deleted(cli, history):
    on = history.on
    made = ["n", "d", "--entrypoint", "echo", "--input", "1", "--deadline", "2040-01-01"]
    task_id = cli.run("task", "create", *made, "--priority", "high", *on).stdout.strip()

    changes = ["--name", HOSTILE, "--cron", "0 9 * * *", "--input", "0", "--clear", "deadline"]
    assert cli.run("task", "edit", task_id, *changes, *on).stdout == "The task is updated.\n"
    task = cli.json("task", "show", task_id, *on)
    assert (task["name"], task["input"], task["deadline"]) == (HOSTILE, 0, None)
    assert (task["description"], task["priority"], task["status"]) == ("d", "high", "scheduled")

    for bad, saying in [
        (["--clear", "name"], "must be one of"),
        (["--clear", "repeat", "--cron", "* * * * *"], "both set and cleared"),
        (["--name", "other", "--priority", "soon"], "priority"),
    ]:
        assert saying in cli.run("task", "edit", task_id, *bad, *on, code=1).stderr
    assert cli.json("task", "show", task_id, *on) == task

    assert cli.run("task", "delete", task_id, *on).stdout == "Deleted.\n"
    assert cli.json("task", "list", *on)["items"] == []
