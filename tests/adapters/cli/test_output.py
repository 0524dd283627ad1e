import os
import re
import subprocess
import sys

import pytest
from typer.main import get_command

from tasktrail.adapters.cli.main import app
from tests.adapters.cli.conftest import HOSTILE

SPELT_OUT = r"[red]x[/red] :smile: \u001b[2J\u009b\u202e"


def lines_on_screen(written):
    return re.sub(r"\x1b\[[0-9;]*m", "", written).splitlines()


def test_users_text_is_spelt_out_for_people_and_exact_for_programs(cli, history):
    commands = [
        ("job", "list"),
        ("job", "show", history.echo),
        ("job", "show", history.failed),
        ("job", "show", history.waiting),
        ("job", "steps", history.failed),
        ("audit", "log"),
        ("audit", "why", history.echo),
        ("audit", "show", history.echo),
        ("query", "job.list"),
    ]
    for command in commands:
        shown = cli.run(*command, *history.on).stdout
        as_json = cli.run(*command, "--json", *history.on).stdout

        assert SPELT_OUT in shown, command
        assert not set("\x1b\x9b\u202e") & set(shown + as_json), command
    assert cli.json("job", "show", history.echo, *history.on)["output"] == HOSTILE


def test_at_80_columns_a_job_takes_one_line_and_ids_stay_whole(history, terminal):
    jobs = lines_on_screen(terminal("job", "list", *history.on))
    events = lines_on_screen(terminal("audit", "log", "--job", history.echo, *history.on))

    assert len(jobs) == 1 + 6
    assert jobs[1].split()[:3] == [history.waiting, "approval", "suspended"]
    assert history.echo in events[1]
    assert max(map(len, jobs + events)) <= 80
    assert "\x1b" not in "".join(jobs + events)


def test_long_work_shows_progress_on_a_terminal_and_not_in_a_pipe(cli, history, terminal):
    for label, command in {
        "Rebuilding": ("projections", "rebuild", *history.on),
        "Verifying": ("audit", "verify", *history.on),
        "Exporting": ("audit", "export", "log.jsonl", *history.on),
        "Importing": ("audit", "import", "log.jsonl", "--db", "sqlite:///new.db"),
    }.items():
        assert re.search(f"{label} .*100%", terminal(*command)), command

    assert cli.run("projections", "rebuild", *history.on).stderr == ""


def test_an_export_is_not_written_to_a_terminal(history, terminal):
    assert "name a file" in terminal("audit", "export", *history.on, code=1)


def into(stdout, *arguments, **env):
    command = [sys.executable, "-m", "tasktrail", *arguments]
    return subprocess.run(command, stdout=stdout, stderr=subprocess.PIPE, env=os.environ | env)


@pytest.mark.parametrize("command", ["log", "export"])
def test_a_reader_that_has_had_enough_ends_the_command_quietly(history, command):
    reading, writing = os.pipe()
    os.close(reading)

    with open(writing, "wb") as pipe:
        assert into(pipe, "audit", command, *history.on).stderr == b""


def test_output_that_cannot_be_written_is_a_failure(history):
    with open(os.devnull, "rb") as unwritable:
        done = into(unwritable, "audit", "export", *history.on)

    assert (done.returncode, done.stderr) == (1, b"error: Bad file descriptor\n")


def test_output_is_utf_8_whatever_the_locale(history):
    done = into(subprocess.PIPE, "audit", "log", *history.on, PYTHONIOENCODING="ascii")

    assert (done.returncode, "…" in done.stdout.decode()) == (0, True)


def test_help_explains_every_command_and_option_within_80_columns(cli):
    def check(command, *path):
        shown = cli.run(*path, "--help").stdout
        assert max(map(len, shown.splitlines())) <= 80, path
        assert command.help and all(parameter.help for parameter in command.params), path
        for name, subcommand in getattr(command, "commands", {}).items():
            check(subcommand, *path, name)

    check(get_command(app))
