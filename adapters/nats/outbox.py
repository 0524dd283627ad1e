"""Sending many small lines as few NATS messages."""

import asyncio
from collections.abc import Iterator

from tasktrail.adapters.nats.client import LowLatencyClient, Outgoing

_LINES_PER_MESSAGE = 128
"""Few enough that the receiver starts on one message while the sender is still filling the next."""


class Outbox:
    """Collects what is posted during one turn of the event loop, and then sends it together."""

    def __init__(self, client: LowLatencyClient) -> None:
        self._client = client
        self._loop = asyncio.get_running_loop()
        self._lines: dict[tuple[str, str], list[bytes]] = {}
        self._messages: list[Outgoing] = []

    def post_line(self, subject: str, reply: str, line: bytes) -> None:
        """Lines with the same subject and reply subject share a message."""
        self._flush_soon()
        lines = self._lines.setdefault((subject, reply), [])
        lines.append(line)
        if len(lines) == _LINES_PER_MESSAGE:
            self.flush()

    def post_message(self, subject: str, data: bytes) -> None:
        """This goes in a message of its own."""
        self._flush_soon()
        self._messages.append(Outgoing(subject, "", data))

    def _flush_soon(self) -> None:
        if not (self._lines or self._messages):
            self._loop.call_soon(self.flush)

    def flush(self) -> None:
        lines, self._lines = self._lines, {}
        messages, self._messages = self._messages, []
        for (subject, reply), group in lines.items():
            for data in _packed(group, self._client.max_payload):
                messages.append(Outgoing(subject, reply, data))
        self._client.publish_now(messages)


def _packed(lines: list[bytes], max_bytes: int) -> Iterator[bytes]:
    """Join the lines into as few messages as `max_bytes` allows."""
    start = size = 0
    for number, line in enumerate(lines):
        if number > start and size + len(line) > max_bytes:
            yield b"\n".join(lines[start:number])
            start, size = number, 0
        size += len(line) + 1
    yield b"\n".join(lines[start:])
