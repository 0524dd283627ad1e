import json
import signal

import pytest

from tests.support.database import on_log


def test_the_log_is_filtered(cli, history):
    def events(*options):
        return cli.json("audit", "log", *options, *history.on)["items"]

    everything = events()
    [failure] = events("--type", "job.failed")
    family = events("--job", history.family)

    assert failure["stream"] == f"job/{history.failed}"
    assert len({event["stream"] for event in family}) == 3
    assert events("--tag", "customer=acme") == family
    assert events("--by", "local") == [event for event in everything if event["by"] == "local"]
    assert events("--by", "nobody") == []
    before, since = events("--until", failure["at"]), events("--since", failure["at"])
    assert before + since == everything and before and failure in since
    assert events("--after", everything[1]["position"], "--limit", 2) == everything[2:4]
    assert "log.sealed" in {event["type"] for event in events("--bookkeeping")}


def test_a_limited_log_says_how_to_go_on(cli, history):
    whole = cli.run("audit", "log", *history.on).stdout
    first = cli.run("audit", "log", "--limit", 3, *history.on)

    rest = cli.run("audit", "log", *first.stderr.split()[-2:], *history.on)

    assert first.stdout + rest.stdout == whole


def test_why_leads_from_a_job_or_a_position_back_to_the_command(cli, history):
    child = cli.json("job", "list", "--parent", history.family, *history.on)["items"][0]["job_id"]

    causes = cli.json("audit", "why", child, *history.on)["items"]

    assert (causes[0]["stream"], causes[0]["type"]) == (f"job/{child}", "job.succeeded")
    assert (causes[-1]["stream"], causes[-1]["command"]) == (f"job/{history.family}", "job.spawn")
    assert cli.json("audit", "why", causes[1]["position"], *history.on)["items"] == causes[1:]


def test_why_also_shows_the_work_that_waited(cli, history):
    found = cli.json("audit", "why", history.family, *history.on)
    shown = cli.run("audit", "why", history.family, *history.on).stdout

    [resolved] = [one for one in found["items"] if one["type"] == "job.wait_resolved"]
    assert {branch["cause_of"] for branch in found["branches"]} == {resolved["position"]}
    assert "job.wait_started" in [branch["items"][0]["type"] for branch in found["branches"]]
    assert f"{resolved['position']} (job.wait_resolved) also follows from:" in shown


def test_show_gives_a_job_as_it_was_at_a_position_or_a_time(cli, history):
    spawn, claim, *_, end = cli.json("audit", "log", "--job", history.echo, *history.on)["items"]

    def status(at):
        return cli.json("audit", "show", history.echo, "--at", at, *history.on)["job"]["status"]

    assert [status(event["position"]) for event in (spawn, claim)] == ["queued", "running"]
    assert status(end["at"]) == "succeeded"
    too_early = cli.run("audit", "show", history.echo, "--at", "2001-01-01", *history.on, code=1)
    assert "did not exist by then" in too_early.stderr


def test_verify_finds_an_edit_and_with_a_kept_head_a_log_that_was_cut_off(cli, history, sqlite_db):
    before = cli.json("audit", "head", *history.on)["position"]
    cli.run("job", "cancel", history.waiting, *history.on)
    head = cli.run("audit", "head", *history.on).stdout.strip()
    assert "intact" in cli.run("audit", "verify", "--head", head, *history.on).stdout

    on_log(sqlite_db, "DELETE FROM events WHERE notification_id > :kept", kept=before)
    assert "cut off" in cli.run("audit", "verify", "--head", head, *history.on, code=1).stdout

    on_log(sqlite_db, "UPDATE events SET topic = 'job.queued' WHERE topic = 'job.failed'")
    assert "was edited" in cli.json("audit", "verify", *history.on, code=1)["fault"]["message"]


def test_follow_outlasts_a_server_and_ends_quietly_on_ctrl_c(cli, history, processes, nats):
    server = processes.serve(history.on[1], nats)
    options = ("--follow", "--json", "--type", "job.spawned", "--nats", nats.url)
    follower = processes.start("audit", "log", *options).wait_for_output(history.waiting)

    server.kill_9()
    follower.wait_for_output("still trying")
    job_id = cli.run("job", "spawn", "later", *history.on).stdout.strip()
    processes.serve(history.on[1], nats)
    follower.wait_for_output(job_id).send_signal(signal.SIGINT)

    assert follower.wait() == 130
    lines = [line for line in follower.output.splitlines() if line and "still trying" not in line]
    spawns = cli.json("audit", "log", "--type", "job.spawned", *history.on)["items"]
    assert list(map(json.loads, lines)) == spawns


def test_follow_stops_at_its_limit(cli, history):
    assert (
        len(cli.run("audit", "log", "--follow", "--limit", 3, *history.on).stdout.splitlines()) == 3
    )


def test_a_pipe_moves_a_log_to_postgresql(cli, history, processes, postgres_db):
    head = cli.run("audit", "head", *history.on).stdout.strip()
    export = processes.run("audit", "export", *history.on).stdout

    report = processes.json(
        "audit", "import", "-", "--head", head, "--db", postgres_db, stdin=export
    )

    assert report["head"] == head
    assert cli.json("job", "list", "--db", postgres_db) == cli.json("job", "list", *history.on)


@pytest.mark.parametrize(
    "resave",
    [
        lambda data: b"\xef\xbb\xbf" + data,
        lambda data: data.replace(b"\n", b"\r\n"),
        lambda data: b"\n" + data.replace(b"\n", b"\n \n"),
        lambda data: data.rstrip(),
    ],
    ids=["byte-order mark", "CRLF", "blank lines", "no last newline"],
)
def test_an_export_imports_the_same_however_it_was_saved(cli, history, tmp_path, resave):
    exported = cli.json("audit", "export", "log.jsonl", *history.on)
    file = tmp_path / "log.jsonl"
    file.write_bytes(resave(file.read_bytes()))

    assert cli.json("audit", "import", file, "--db", "sqlite:///new.db") == exported


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda data: data.replace(b"job.failed", b"job.queued"), "the event was edited"),
        (lambda data: data.decode().encode("utf-16"), "is not UTF-8"),
    ],
)
def test_a_refused_import_makes_no_store(cli, history, tmp_path, damage, cause):
    cli.run("audit", "export", "log.jsonl", *history.on)
    file = tmp_path / "log.jsonl"
    file.write_bytes(damage(file.read_bytes()))

    assert cause in cli.run("audit", "import", file, "--db", "sqlite:///new.db", code=1).stderr
    assert list(tmp_path.glob("new.db*")) == []


def test_a_failed_export_leaves_no_file(cli, history, sqlite_db, tmp_path):
    on_log(sqlite_db, "DELETE FROM events WHERE topic = 'job.failed'")

    assert "does not verify" in cli.run("audit", "export", "log.jsonl", *history.on, code=1).stderr
    assert list(tmp_path.glob("*log.jsonl*")) == []
