"""The four parts of Tasktrail's surface, and the files that record them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import tasktrail
from infra.release import cli_surface, names, python_surface, wire_surface
from infra.release.breaks import breaks
from infra.release.surface import Surface, from_text, to_text
from tasktrail import drafts, testing
from tasktrail.adapters.cli.main import app
from tasktrail.adapters.server.registry import ENDPOINTS
from tasktrail.domain import events, messages

FOLDER = Path(__file__).parent / "recorded"
CONSTRUCTED = ("App", "Model", "Reply", "Retry", "TasktrailError")


class Broken(Exception):
    def __init__(self, found: Sequence[str]) -> None:
        lines = "".join(f"\n  {one}" for one in found)
        super().__init__(f"this would break users' programs; see docs/compatibility.md:{lines}")


@dataclass(frozen=True)
class Part:
    path: Path
    describe: Callable[[], Surface]
    abbreviations: Callable[[], Mapping[str, str]] = dict

    def recorded(self) -> str:
        return self.path.read_text() if self.path.exists() else ""

    def present(self) -> str:
        """As it would be recorded. Raises `Broken` if it breaks what is recorded."""
        surface = self.describe()
        if found := breaks(from_text(self.recorded()), surface):
            raise Broken(found)
        return to_text(surface, self.abbreviations())


def record(parts: Sequence[Part]) -> None:
    """All or none."""
    for path, text in [(part.path, part.present()) for part in parts]:
        path.parent.mkdir(exist_ok=True)
        path.write_text(text)


def _python() -> Surface:
    return python_surface.describe([tasktrail, drafts, testing], CONSTRUCTED)


def _wire() -> Surface:
    calls = {route: (one.message, one.result) for route, one in ENDPOINTS.items()}
    bodies = {f"event {name}": body for name, body in events.event_types().items()}
    return wire_surface.describe(calls, {"error": messages.Refusal, **bodies})


PARTS = [
    Part(FOLDER / "python.txt", _python),
    Part(FOLDER / "wire.txt", _wire, wire_surface.abbreviations),
    Part(FOLDER / "cli.txt", lambda: cli_surface.describe(app, "tasktrail")),
    Part(FOLDER / "names.txt", names.describe),
]
