"""Printing. Users' text stays text: it is never read as markup or as a terminal's control codes."""

import re
import shutil
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import orjson
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from tasktrail.domain.wire.errors import shorten

# Control characters, and those that reorder the text around them.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_ID_CHARS = 32
_STATUS_STYLES = {
    "succeeded": "green",
    "completed": "green",
    "failed": "red",
    "cancelled": "yellow",
    "running": "cyan",
    "busy": "cyan",
    "active": "cyan",
}


def width() -> int:
    """The terminal's width. For a pipe it is very large, so that nothing is wrapped or cut."""
    return shutil.get_terminal_size().columns if sys.stdout.isatty() else 10_000


def escape(text: str) -> str:
    """Write unsafe characters as JSON escapes, so that escaped JSON still means the same."""
    return _UNSAFE.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def escape_lines(text: str) -> str:
    return "\n".join(map(escape, text.split("\n")))


def as_json(value: Any) -> str:
    return escape(orjson.dumps(value).decode())


def print_json(value: Any) -> None:
    print(escape_lines(orjson.dumps(value, option=orjson.OPT_INDENT_2).decode()))


def print_result(value: Any, as_json: bool, text: str) -> None:
    """Print `value` as JSON, or else `text` for people."""
    if as_json:
        print_json(value)
    else:
        print_line(text)


def print_page(page: dict[str, Any], as_json: bool, display: Callable[[Any], None]) -> None:
    if as_json:
        print_json(page)
        return
    display(page["items"])
    if page["next"]:
        print_notice(f"There are more: raise --limit, or go on with --cursor {page['next']}")


def counted(number: int, plural: str) -> str:
    return f"{number:,} {plural.removesuffix('s') if number == 1 else plural}"


def tags(pairs: dict[str, str]) -> str:
    return ", ".join(f"{name}={text}" for name, text in pairs.items())


def brief(value: Any, chars: int = 60) -> str:
    return shorten(as_json(value), chars)


def timestamp(time: str | None) -> str:
    """Shorten a time in UTC to whole seconds."""
    return f"{time[:19]}Z" if time else ""


def status(name: str, paused: bool = False) -> Text:
    return Text(f"{name} (paused)" if paused else name, _STATUS_STYLES.get(name, ""))


def _cell(value: Any) -> Text:
    return value if isinstance(value, Text) else Text("" if value is None else escape(str(value)))


def _print(table: Table) -> None:
    console = Console(highlight=False, width=width())
    with console.capture() as captured:
        console.print(table)
    print("\n".join(line.rstrip() for line in captured.get().splitlines()))


def print_fields(fields: Iterable[tuple[str, Any]]) -> None:
    table = Table(
        Column(style="bold", no_wrap=True),
        Column(overflow="fold"),
        box=None,
        pad_edge=False,
        show_header=False,
    )
    for field in fields:
        table.add_row(*map(_cell, field))
    _print(table)


def print_table(
    headings: Sequence[str],
    rows: Sequence[Sequence[Any]],
    *,
    spare: Sequence[str] = (),
    cut: bool = False,
) -> None:
    """Print a table. On a narrow terminal, empty columns are dropped, and then the `spare` ones.

    What still does not fit is wrapped, or with `cut` shortened to one line.
    """
    columns = {name: [_cell(row[place]) for row in rows] for place, name in enumerate(headings)}
    widths = {
        name: max([len(name), *(cell.cell_len for cell in cells)])
        for name, cells in columns.items()
    }
    empty = [name for name, cells in columns.items() if not any(cells)]
    for name in dict.fromkeys([*empty, *spare]):
        if sum(widths[shown] + 2 for shown in columns) - 2 > width() and rows:
            del columns[name]
    table = Table(box=None, pad_edge=False)
    for name, cells in columns.items():
        # An id that is broken across lines cannot be copied.
        whole = name == headings[0] and widths[name] <= _ID_CHARS
        table.add_column(name, no_wrap=whole, overflow="ellipsis" if cut else "fold")
        for cell in cells:
            cell.no_wrap = cut
    for row in zip(*columns.values(), strict=True):
        table.add_row(*row)
    _print(table)


def print_line(text: str) -> None:
    print(escape(text), flush=True)


def print_notice(text: str) -> None:
    """Print to standard error, which keeps the text out of a command's result."""
    print(escape_lines(text), file=sys.stderr, flush=True)


@contextmanager
def progress_bar(label: str) -> Iterator[Callable[[int, int], None]]:
    """Show a bar on standard error, if that is a terminal."""
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TimeRemainingColumn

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
