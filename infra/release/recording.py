"""The four parts of Tasktrail's surface, and their comparison with those of the last release."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import tasktrail
from infra.release import cli_surface, names, python_surface, wire_surface
from infra.release.breaks import Break, breaks
from infra.release.changelog import Changelog, sample_entry
from infra.release.surface import Surface, from_text, to_text
from tasktrail import drafts, eventlog, langgraph, openai_agents, outbox, pydantic_ai, testing
from tasktrail.adapters.cli.main import app
from tasktrail.adapters.server.registry import ENDPOINTS
from tasktrail.domain.log import events
from tasktrail.domain.wire import messages

CONSTRUCTED = ("App", "Model", "Reply", "Retry", "TasktrailError", "TasktrailLog")
_STORED = "reactions"
"""Stored logs hold these names. No upgrade step can make up for removing one."""


class Broken(Exception):
    def __init__(self, found: Sequence[Break]) -> None:
        lines = [
            "This breaks programs written for the last release. Undo each change, unless users",
            "gain by it. If they do, complete its entry and put it in the unreleased section of",
            "CHANGELOG.md. One entry may name several things. See docs/compatibility.md.",
        ]
        for one in found:
            is_stored = one.shape == _STORED
            advice = "Keep this name: stored logs hold it." if is_stored else sample_entry(one)
            lines += ["", str(one), f"  {advice}"]
        super().__init__("\n".join(lines))


@dataclass(frozen=True)
class Part:
    file_name: str
    describe: Callable[[], Surface]
    abbreviations: Callable[[], Mapping[str, str]] = dict

    def present(self) -> str:
        """The current surface, as the text that a release would record."""
        return to_text(self.describe(), self.abbreviations())


def check(parts: Sequence[Part], folder: Path, changelog: Changelog) -> None:
    """Raises `Broken` if the surface breaks the one in `folder`, unless the changelog says so."""
    found = [
        one
        for part in parts
        for one in breaks(from_text((folder / part.file_name).read_text()), part.describe())
        if one.shape == _STORED or not changelog.explains(one)
    ]
    if found:
        raise Broken(found)


def record(parts: Sequence[Part], folder: Path) -> None:
    """Describes every part before writing any, so that a failure leaves the folder as it was."""
    for name, text in [(part.file_name, part.present()) for part in parts]:
        (folder / name).write_text(text)


def _python() -> Surface:
    modules = [tasktrail, drafts, eventlog, outbox, testing, langgraph, openai_agents, pydantic_ai]
    return python_surface.describe(modules, CONSTRUCTED)


def _wire() -> Surface:
    calls = {route: (one.message, one.result) for route, one in ENDPOINTS.items()}
    bodies = {f"event {name}": body for name, body in events.event_types().items()}
    return wire_surface.describe(calls, {"error": messages.Refusal, **bodies})


PARTS = [
    Part("python.txt", _python),
    Part("wire.txt", _wire, wire_surface.abbreviations),
    Part("cli.txt", lambda: cli_surface.describe(app, "tasktrail")),
    Part("names.txt", names.describe),
]
