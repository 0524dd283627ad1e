import shlex
import socket

import pytest


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("job show nothing", "there is no job 'nothing'"),
        ("job list --status done", "'succeeded'"),
        ("job list --tag acme", "must be NAME=VALUE"),
        ("job list --tag a=1 --tag a=2", "given twice"),
        ("job list --principal Alice", "principal must be"),
        ("job list --namespace other", "holds namespace 'default'"),
        ("job spawn echo --input hello", "'hello': malformed JSON"),
        ("job spawn echo --input @nothing.json", "nothing.json: No such file"),
        ("job wait anything", "needs a running server"),
        ("send job.spwan", "did you mean job.spawn?"),
        ("send projections.rebuild", "needs a running server"),
        ("query job.spawn", "it is a command"),
        ("projections rebuild job", "there are jobs,"),
        ("audit log --since 03/04/2026", "write a time as 2026-03-31"),
        ("audit log --type job.faild", "did you mean job.failed?"),
        ("audit why 99999", "no event at position 99999"),
        ("audit verify --head abc", "LOG_ID:POSITION:HASH"),
        ("audit export shop.py", "shop.py exists"),
        ("audit import shop.py/x", "Not a directory"),
    ],
)
def test_bad_input_is_refused_by_its_cause_and_changes_nothing(cli, history, command, cause):
    head = cli.json("audit", "head", *history.on)

    for_people = cli.run(*shlex.split(command), *history.on, code=1)
    for_programs = cli.json(*shlex.split(command), *history.on, code=1)

    assert (for_people.stdout, cause in for_people.stderr) == ("", True), for_people
    assert cause in for_programs["error"]["message"]
    assert cli.json("audit", "head", *history.on) == head


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("job list --db sqlite:///new.db", "there is no log at"),
        ("job spawn echo --db sqlite:///new.db", "there is no log at"),
        ("projections rebuild --db sqlite:///new.db", "there is no log at"),
        ("audit export out.jsonl --db sqlite:///new.db", "there is no log at"),
        ("audit export out.jsonl", "name the database with --db"),
        ("audit head --db new.db", "sqlite:///FILE"),
        ("audit head --db sqlite:///shop.py", "not a database"),
        ("audit head --db sqlite:///new.db --nats http://x", "not both"),
        ("audit import shop.py --db sqlite:///new.db", "line 1: malformed JSON"),
        ("run shop:app echo --db ''", "--db is empty"),
        ("run shop.py echo", "must be MODULE:app"),
        ("run shoop:app echo", "there is no module 'shoop'"),
        ("run shop:application echo", "no App named 'application'"),
        ("run shop:app ecoh", "it has echo,"),
        ("run shop:app echo --principal Alice", "principal must be"),
        ("serve --nats http://x", "a NATS URL is"),
        ("serve --admin Alice", "principal must be"),
    ],
)
def test_a_refusal_leaves_no_new_store_behind(cli, tmp_path, command, cause):
    assert cause in cli.run(*shlex.split(command), code=1).stderr
    assert {path.name for path in tmp_path.iterdir()} <= {"shop.py", "__pycache__"}


def test_an_app_that_fails_to_import_shows_its_own_traceback(cli, tmp_path):
    (tmp_path / "broken.py").write_text("import a_package_that_is_missing")

    shown = cli.run("run", "broken:app", "echo", code=1).stderr

    assert 'broken.py", line 1' in shown and "No module named 'a_package_that_is_missing'" in shown
    assert shown.count("File ") == 1


def test_a_missing_server_and_a_missing_nats_are_told_apart(cli, nats):
    assert "no server is running" in cli.run("job", "list", "--nats", nats.url, code=1).stderr

    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        url = f"nats://user:secret@127.0.0.1:{deaf.getsockname()[1]}"
        shown = cli.run("job", "list", "--nats", url, code=1).stderr
    assert "cannot connect to NATS" in shown and "secret" not in shown
