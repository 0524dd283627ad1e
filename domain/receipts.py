"""The receipt of a command that carried a `command_id`: a stream of one event."""

from dataclasses import dataclass
from typing import Any

from tasktrail.domain.events import Body, Event


def stream(principal: str, command_id: str) -> str:
    return f"receipt/{principal}/{command_id}"


class CommandAccepted(Body, event="command.accepted"):
    fingerprint: str
    result: dict[str, Any]


@dataclass(slots=True)
class Receipt:
    version: int = 0

    @property
    def live(self) -> bool:
        return False

    def apply(self, event: Event) -> None:
        self.version = event.version
