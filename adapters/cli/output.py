"""Printing. Users' text stays text: it is never read as markup or as a terminal's control codes."""

import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import orjson
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TimeRemainingColumn
from rich.table import Table
from rich.text import Text

from tasktrail.domain.errors import shorten

# Control characters, and those that reorder the text around them.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_STATUS_STYLES = {
    "succeeded": "green",
    "completed": "green",
    "failed": "red",
    "cancelled": "yellow",
    "running": "cyan",
}


def _console() -> Console:
    # Into a pipe, nothing is wrapped or cut to a terminal's width.
    return Console(highlight=False, width=None if sys.stdout.isatty() else 10_000)


def escape(text: str) -> str:
    """In JSON's own spelling, so that escaped JSON is still the same JSON."""
    return _UNSAFE.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def escape_lines(text: str) -> str:
    return "\n".join(map(escape, text.split("\n")))


def as_json(value: Any) -> str:
    return escape(orjson.dumps(value).decode())


def print_json(value: Any) -> None:
    print(escape_lines(orjson.dumps(value, option=orjson.OPT_INDENT_2).decode()))


def brief(value: Any, chars: int = 60) -> str:
    return shorten(as_json(value), chars)


def moment(time: str | None) -> str:
    """To the second, in UTC."""
    return f"{time[:19]}Z" if time else ""


def status(name: str, paused: bool = False) -> Text:
    return Text(f"{name} (paused)" if paused else name, _STATUS_STYLES.get(name, ""))


def _cell(value: Any) -> Text:
    return value if isinstance(value, Text) else Text("" if value is None else escape(str(value)))


def print_table(headings: Sequence[str] | None, rows: Iterable[Sequence[Any]]) -> None:
    """Without headings, each row is a label and a value."""
    table = Table(box=None, pad_edge=False, show_header=bool(headings))
    for number, heading in enumerate(headings or ("", "")):
        style = "" if headings or number else "bold"
        table.add_column(heading, no_wrap=not number, overflow="fold", style=style)
    for row in rows:
        table.add_row(*map(_cell, row))
    console = _console()
    with console.capture() as captured:
        console.print(table)
    print("\n".join(line.rstrip() for line in captured.get().splitlines()))


def say(text: str) -> None:
    print(escape(text), flush=True)


def complain(text: str) -> None:
    print(escape_lines(text), file=sys.stderr, flush=True)


@contextmanager
def progress_bar(label: str) -> Iterator[Callable[[int, int], None]]:
    """On standard error, and only if that is a terminal."""
    columns = (label, BarColumn(), TaskProgressColumn(), TimeRemainingColumn())
    hidden = not sys.stderr.isatty()
    with Progress(
        *columns,
        console=Console(stderr=True),
        transient=True,
        disable=hidden,
        redirect_stdout=False,
    ) as bar:
        task = bar.add_task(label, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total or None)
