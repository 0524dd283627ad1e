"""The tutorial works as written: its files are saved, and its commands print what it shows.

`python` blocks are added to the file that the text before them names. In `console` blocks, each
`$` line is run. The two `sh` blocks are not, since they install the package and need an API key.
"""

import os
import re
import shlex
import signal
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

import pytest

from tasktrail import testing

ROOT = Path(__file__).parent.parent
PAGE = (ROOT / "docs" / "tutorial.md").read_text()

# The reader's own ids and positions differ from the page's, but each stays the same throughout.
NAMES = r"[0-9a-f]{32}|^\d+(?= \d{4}-)"
TIMES = r"\d{4}-\d\d-\d\dT[\d:]{8}Z"
COUNTS = r"\d+(?= (?:events|commits|blobs))"


def blocks():
    """Each block with its language, and the last file that the page has named before it."""
    for block in re.finditer(r"^```(\w+)\n(.*?)^```", PAGE, re.S | re.M):
        files = re.findall(r"`(support/\w+\.py)`", PAGE[: block.start()])
        yield block[1], files[-1] if files else None, block[2]


def commands(block):
    """Each command of a `console` block, with the lines that the page shows under it."""
    for part in re.split(r"^\$ ", block.replace("\\\n", ""), flags=re.M)[1:]:
        command, *shown = part.splitlines()
        yield command, shown


def environment():
    inherited = {k: v for k, v in os.environ.items() if not k.startswith("TASKTRAIL_")}
    return inherited | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}


class Reader:
    """Types the page's commands, with its own ids in place of those on the page."""

    def __init__(self, processes):
        self.processes = processes
        self.variables = {}
        self.own_names = {}

    def save(self, file, code):
        with (self.processes.folder / file).open("a") as saved:
            saved.write(f"\n\n{code}" if saved.tell() else code)

    def type(self, command, shown):
        words = [self.own_names.get(word, word) for word in shlex.split(command)]
        if words[0] == "export":
            self.variables.update(word.split("=", 1) for word in words[1:])
            printed = ""
        elif words[0] == "tasktrail":
            code = int(any(line.startswith("error") for line in shown))
            done = self.processes.run(*words[1:], code=code, env=self.variables)
            printed = done.stdout + done.stderr
        else:
            printed = self._run(words, shown)

        shown = [line for line in shown if line != "^C"]
        lines = printed.splitlines()
        assert len(lines) == len(shown), f"$ {command}\n{printed}"
        for expected, line in zip(shown, lines, strict=True):
            assert self._matches(expected, line), f"$ {command}\n{printed}\nexpected: {expected}"

    def _run(self, words, shown):
        """`env` reads a leading NAME=VALUE as a shell does, and then becomes the program."""
        with subprocess.Popen(
            ["env", *words],
            cwd=self.processes.folder,
            env=environment() | self.variables,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        ) as process:
            try:
                printed = ""
                if "^C" in shown:
                    printed = "".join(process.stdout.readline() for _ in range(shown.index("^C")))
                    process.send_signal(signal.SIGINT)
                printed += process.stdout.read()
                code = process.wait()
            finally:
                process.kill()
        assert code == (-signal.SIGKILL if "CRASH=1" in words else 0), printed
        return printed

    def _matches(self, expected, line):
        """Columns may be aligned differently, and `…` stands for what the page has cut."""
        parts = re.split(f"({NAMES}|{TIMES}|{COUNTS}|…)", " ".join(expected.split()))
        texts, samples = parts[::2], parts[1::2]
        match = re.fullmatch("(.+?)".join(map(re.escape, texts)), " ".join(line.split()))
        if not match:
            return False
        for place, (sample, own) in enumerate(zip(samples, match.groups(), strict=True)):
            is_position = place == 0 and not texts[0] and sample.isdigit()
            is_name = is_position or re.fullmatch(NAMES, sample)
            if is_name and self.own_names.setdefault(sample, own) != own:
                return False
        return True


def test_a_reader_who_follows_the_page_sees_what_it_shows(processes):
    reader = Reader(processes)
    for language, file, block in blocks():
        if language == "python":
            reader.save(file, block)
        elif language == "console":
            for command, shown in commands(block):
                reader.type(command, shown)

    assert [one.read_text() for one in (processes.folder / "payments").iterdir()] == ["40"]
    runs = processes.json("task", "runs", env=reader.variables)["items"]
    assert [run["state"] for run in runs] == ["completed"]


def test_the_pages_code_is_the_example():
    parts = defaultdict(list)
    for language, file, block in blocks():
        if language == "python":
            parts[Path(file).name].append(block)

    files = set(ROOT.glob("examples/support/*.py")) - {ROOT / "examples/support/__init__.py"}
    written = {name: "\n\n".join(code) for name, code in parts.items()}
    assert written == {file.name: file.read_text() for file in files}


@pytest.mark.full
def test_a_model_that_the_environment_names_replaces_the_stand_in(tmp_path):
    variables = {"TASKTRAIL_DB": "sqlite:///support.db", "PYTHONPATH": str(ROOT)}
    with testing.scripted_model("I am sorry to hear that.") as named:
        printed = subprocess.check_output(
            [sys.executable, "-m", "examples.support", "say", "My kettle leaks."],
            cwd=tmp_path,
            env=environment() | variables | named.environment,
            text=True,
        )
    assert printed == "Agent: I am sorry to hear that.\n"
