"""The receipt of a command that carried a `command_id`: a stream of one event."""

from typing import Any

from tasktrail.domain.log.events import Body


def stream(principal: str, command_id: str) -> str:
    return f"receipt/{principal}/{command_id}"


class CommandAccepted(Body, event="command.accepted"):
    fingerprint: str
    result: dict[str, Any]
