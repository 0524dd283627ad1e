"""A NATS connection that never gives up, and a way to send many small lines as few messages."""

import asyncio
import logging
import ssl
from collections.abc import Callable, Iterator
from contextlib import suppress

import nats.errors

from tasktrail.adapters.nats import subjects
from tasktrail.adapters.nats.address import Address
from tasktrail.adapters.nats.client import Outgoing, PromptClient
from tasktrail.domain.wire.errors import Code, TasktrailError

logger = logging.getLogger(__name__)

DEFAULT_URL = "nats://127.0.0.1:4222"
_LINES_PER_MESSAGE = 128
"""Few enough that the receiver starts on one message while the sender is still filling the next."""


async def connect(
    url: str,
    principal: str,
    patience_s: float | None,
    on_change: Callable[[bool], None],
    on_denial: Callable[[TasktrailError], None] = lambda _: None,
) -> PromptClient:
    """With no patience given, wait for ever. `on_change` hears of each later loss and return.

    NATS reports a subject that is not permitted only out of band, which `on_denial` passes on.
    """
    client = PromptClient()
    place = Address.parse(url)
    last_error = ""
    refused: asyncio.Future[None] = asyncio.get_running_loop().create_future()

    async def report(error: Exception) -> None:
        nonlocal last_error
        text = str(error) or type(error).__name__
        is_refusal = "authorization violation" in text.lower() or isinstance(
            error, ssl.SSLCertVerificationError
        )
        if is_refusal and not refused.done():
            refused.set_result(None)
        if "permissions violation" in text.lower():
            problem = f"NATS refuses this user's principal: {text}"
            advice = f"use the login of {principal}, or name the login's own with --principal"
            on_denial(TasktrailError("forbidden", f"{problem}; {advice}"))
        if text != last_error:
            level = logging.DEBUG if patience_s and not client.is_connected else logging.WARNING
            trying = "" if client.is_connected else "; trying until it answers"
            logger.log(level, "NATS at %s: %s%s", place, text, trying)
        last_error = text

    async def disconnected() -> None:
        on_change(False)

    async def reconnected() -> None:
        nonlocal last_error
        logger.log(logging.DEBUG if patience_s else logging.WARNING, "NATS at %s is back", place)
        last_error = ""
        on_change(True)

    connecting = asyncio.create_task(
        client.connect(
            place.servers,
            **place.options(),
            inbox_prefix=subjects.inbox_of(principal),
            max_reconnect_attempts=-1,
            reconnect_time_wait=0.25,  # type: ignore[arg-type]
            ping_interval=2,
            max_outstanding_pings=4,
            error_cb=report,
            disconnected_cb=disconnected,
            reconnected_cb=reconnected,
        )
    )
    try:
        await asyncio.wait([connecting, refused], timeout=patience_s, return_when="FIRST_COMPLETED")
        if not connecting.done():
            code: Code = "forbidden" if refused.done() else "unavailable"
            advice = "" if refused.done() else "; is it, or `tasktrail serve`, running?"
            message = f"cannot connect to NATS at {place}: {last_error}{advice}"
            raise TasktrailError(code, message, "nats")
        connecting.result()
    finally:
        connecting.cancel()
    return client


async def close(client: PromptClient) -> None:
    with suppress(nats.errors.Error, OSError):
        await client.close()


class Outbox:
    """What is posted to one subject in one turn of the event loop leaves in few messages."""

    def __init__(self, client: PromptClient) -> None:
        self._client = client
        self._loop = asyncio.get_running_loop()
        self._lines: dict[tuple[str, str], list[bytes]] = {}
        self._whole: list[Outgoing] = []

    def post_line(self, subject: str, reply: str, line: bytes) -> None:
        self._flush_soon()
        lines = self._lines.setdefault((subject, reply), [])
        lines.append(line)
        if len(lines) == _LINES_PER_MESSAGE:
            self.flush()

    def post_whole(self, subject: str, data: bytes) -> None:
        self._flush_soon()
        self._whole.append(Outgoing(subject, "", data))

    def _flush_soon(self) -> None:
        if not (self._lines or self._whole):
            self._loop.call_soon(self.flush)

    def flush(self) -> None:
        lines, messages, self._lines, self._whole = self._lines, self._whole, {}, []
        for (subject, reply), group in lines.items():
            for data in _packed(group, self._client.max_payload):
                messages.append(Outgoing(subject, reply, data))
        self._client.publish_now(messages)


def _packed(lines: list[bytes], max_bytes: int) -> Iterator[bytes]:
    start = size = 0
    for number, line in enumerate(lines):
        if number > start and size + len(line) > max_bytes:
            yield b"\n".join(lines[start:number])
            start, size = number, 0
        size += len(line) + 1
    yield b"\n".join(lines[start:])
