"""What the demo prints. Control codes in file names are escaped, so the terminal ignores them."""

from collections import Counter
from collections.abc import Sequence
from itertools import groupby
from typing import Any
from urllib.parse import unquote_to_bytes

Event = dict[str, Any]


def say(text: str = "") -> None:
    print(printable(text), flush=True)


def heading(text: str) -> None:
    say()
    say(text)


def printable(text: str) -> str:
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def counted(number: int, one: str, many: str | None = None) -> str:
    return f"{number:,} {one if number == 1 else many or one + 's'}"


def file_name(encoded: str) -> str:
    return unquote_to_bytes(encoded).decode("utf-8", "backslashreplace")


def print_report(report: dict[str, Any]) -> None:
    say(
        f"   {counted(report['files'], 'file')}, {counted(report['lines'], 'line')}, "
        f"{counted(report['functions'], 'function')}, "
        f"{counted(report['classes'], 'class', 'classes')}"
    )
    for name, lines in report["longest"].items():
        say(f"   {counted(lines, 'line'):>15}  {file_name(name)}")
    if problems := report["problems"]:
        say(f"   Not fully counted: {', '.join(f'{n:,} {why}' for why, n in problems.items())}")


class History:
    """The events of a job and its children."""

    def __init__(self, job_id: str, events: Sequence[Event]) -> None:
        self._root = f"job/{job_id}"
        self._events = events
        self._names = {self._root: "report"}
        for event in events:
            if event["type"] == "job.spawned" and event["stream"] != self._root:
                self._names[event["stream"]] = file_name(event["body"]["input"]["name"])

    def print_abridged(self) -> None:
        """Prints the job's own events, and only counts those of its children."""
        own = [event for event in self._events if event["stream"] == self._root]
        for _, run in groupby(own, lambda event: event["type"]):
            first, *more = run
            self.print_event(first, f"and {len(more):,} more" if more else None)
        others = Counter(e["type"] for e in self._events if e["stream"] != self._root)
        if others:
            kinds = ", ".join(f"{n:,} {kind.removeprefix('job.')}" for kind, n in others.items())
            say(f"   Its children: {kinds}")

    def print_event(self, event: Event, remark: str | None = None) -> None:
        subject = self._names.get(event["stream"], event["stream"])
        columns = f"{event['position']:>9}  {event['at'][11:23]}  {event['type']:<18}"
        say(f"{columns}  {subject}  {remark or _remark(event)}".rstrip())


def _remark(event: Event) -> str:
    body = event["body"] or {}
    match event["type"]:
        case "job.claimed":
            return f"by worker {body['worker_id']}"
        case "job.step_completed" if body:
            return f"step {body['key']}"
        case "job.spawned":
            return f"command {event['command']}"
    return ""
