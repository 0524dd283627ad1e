"""The demo works when it is run as a user runs it, and its checks fail when they should."""

import os
import re
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from infra.demonstration.app import Note
from infra.demonstration.stages import check_steps
from infra.exiting import Failure

SHAPES = """\
class Circle:
    def area(self): ...

try:
    async def draw():
        def inner(): ...
except ImportError:
    class Fallback: ...
"""
BOTH_MODES = pytest.mark.parametrize(
    "mode", [[], pytest.param(["--nats"], marks=pytest.mark.full)], ids=["embedded", "nats"]
)


@pytest.fixture
def folder(tmp_path: Path) -> Path:
    (tmp_path / "source").mkdir()
    return tmp_path / "source"


@contextmanager
def started(tmp_path: Path, *arguments: str) -> Iterator[subprocess.Popen[str]]:
    """The block must wait for the demo to end. After that, none of its processes may be left."""
    with subprocess.Popen(
        [sys.executable, "-P", "-m", "infra.demonstration", *arguments],
        cwd=tmp_path,
        env={**os.environ, "TMPDIR": str(tmp_path), "PYTHONIOENCODING": "utf-8"},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        start_new_session=True,
    ) as process:
        try:
            yield process
            with pytest.raises(ProcessLookupError):
                os.killpg(process.pid, 0)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def run_demo(tmp_path: Path, *arguments: str, exit_code: int = 0) -> str:
    with started(tmp_path, *arguments) as process:
        output, _ = process.communicate()
    assert process.returncode == exit_code, output
    return output


def figure(output: str, label: str) -> int:
    found = re.search(rf"{label}: (\d+)", output)
    assert found, output
    return int(found[1])


@BOTH_MODES
def test_an_untidy_folder_is_reported_on_across_a_kill(
    tmp_path: Path, folder: Path, mode: list[str]
) -> None:
    files = {
        "shapes.py": SHAPES.encode(),
        "deep/down/latin.py": b"# coding: latin-1\ndef caf\xe9(): ...\n",
        "broken.py": b"def (:\n",
        "generated.py": b"def f(): ...\n" * 200_000,
        "picture.png": b"\x89PNG\0\n\n",
        "empty": b"",
        "red\x1b[31m\n100%41 é.txt": b"line\n" * 9 + b"no newline at the end",
        ".git/hidden.py": b"class Hidden: ...\n",
        "lib/site-packages/other.py": b"class Other: ...\n",
    }
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    (folder / "loop").symlink_to(folder)
    (folder / "dangling").symlink_to("nowhere")
    os.mkfifo(folder / "pipe")

    output = run_demo(tmp_path, "source", *mode)

    assert "7 files, 200,021 lines, 4 functions, 2 classes" in output
    for problem in ("1 not valid Python", "1 too large to parse", "1 binary"):
        assert problem in output
    assert "10 lines  red\\x1b[31m\\n100%41 é.txt" in output
    assert "\x1b" not in output

    assert "Sent SIGKILL" in output
    assert figure(output, "Steps committed") >= 4
    assert figure(output, "Committed steps that ran again") == 0
    assert figure(output, "as they must") == figure(output, "to be cut off") > 0
    assert "job.lease_expired" in output
    assert "Every row follows from the log." in output
    assert "The log is intact" in output
    [database] = tmp_path.glob("tasktrail-demo-*/trail.db")
    assert f"sqlite:///{database}" in output


@pytest.mark.full
@pytest.mark.skipif(sys.platform == "darwin", reason="its file names must be UTF-8")
def test_one_file_is_enough_for_a_kill_even_if_no_name_is_text(tmp_path: Path) -> None:
    folder = tmp_path / os.fsdecode(b"caf\xe9")
    folder.mkdir()
    (folder / os.fsdecode(b"\xff.py")).write_text(SHAPES)

    output = run_demo(tmp_path, str(folder))

    assert "1 file, 8 lines, 3 functions, 2 classes" in output
    assert "8 lines  \\xff.py" in output
    # The file's two steps run together, and one of them may be committed before the kill.
    assert re.search(r"Committed steps that ran again: 0 of [12]\n", output)
    assert figure(output, "as they must") == figure(output, "to be cut off") > 0


@pytest.mark.full
def test_an_empty_folder_is_said_to_leave_nothing_to_kill(tmp_path: Path, folder: Path) -> None:
    output = run_demo(tmp_path, str(folder))

    assert "no work to interrupt" in output
    assert "SIGKILL" not in output
    assert "0 files, 0 lines" in output


def test_a_missing_folder_is_named(tmp_path: Path) -> None:
    output = run_demo(tmp_path, "nowhere", exit_code=2)

    assert "cannot read the folder 'nowhere': No such file or directory" in output


@pytest.mark.full
def test_an_interrupt_leaves_no_process_behind(tmp_path: Path, folder: Path) -> None:
    (folder / "shapes.py").write_text(SHAPES)
    with started(tmp_path, str(folder), "--nats") as process:
        assert process.stdout
        assert any("Sent SIGKILL" in line for line in process.stdout)
        process.send_signal(signal.SIGINT)
        output = process.stdout.read()
        process.wait()

    assert process.returncode == 130
    assert "Traceback" not in output


LIST = Note("parent", "list", "a", held=False)
COUNT = Note("child", "count", "b", held=False)


@pytest.mark.parametrize(
    ("before", "after", "complaint"),
    [
        ([LIST, COUNT], [LIST, COUNT], "1 committed step ran again"),
        ([LIST, COUNT], [], "1 uncommitted step never ran again"),
        ([COUNT], [COUNT], "no callback noted"),
        ([LIST, COUNT], [Note("child", "count", "c", False)], "another idempotency key"),
        ([LIST, COUNT], [COUNT, Note("twin", "count", "d", False)], "3 jobs ran steps"),
    ],
)
def test_the_proof_fails_when_the_engine_misbehaves(
    before: list[Note], after: list[Note], complaint: str
) -> None:
    with pytest.raises(Failure, match=complaint):
        check_steps({("parent", "list")}, before, after, files=1)
