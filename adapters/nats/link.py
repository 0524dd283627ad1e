"""Connecting to NATS, and reconnecting for as long as it takes."""

import asyncio
import logging
import ssl
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import nats.errors

from tasktrail.adapters.nats import subjects
from tasktrail.adapters.nats.address import Address
from tasktrail.adapters.nats.client import LowLatencyClient
from tasktrail.domain.wire.errors import Code, TasktrailError

logger = logging.getLogger(__name__)

DEFAULT_URL = "nats://127.0.0.1:4222"


async def connect(
    url: str,
    principal: str,
    timeout_s: float | None,
    on_change: Callable[[bool], None],
    on_denial: Callable[[TasktrailError], None] = lambda _: None,
) -> LowLatencyClient:
    """Connect within `timeout_s`, or wait for ever if that is None.

    Afterwards, `on_change` is called with False when the connection is lost, and with True when it
    is back. `on_denial` is called when NATS forbids a subject, since the publish itself succeeds.
    """
    client = LowLatencyClient()
    address = Address.parse(url)
    last_error = ""
    refused: asyncio.Future[Any] = asyncio.get_running_loop().create_future()

    async def report(error: Exception) -> None:
        nonlocal last_error
        text = str(error) or type(error).__name__
        is_refusal = "authorization violation" in text.lower() or isinstance(
            error, ssl.SSLCertVerificationError
        )
        if address.uses_tls and address.handshake_first is None:
            _adapt_handshake(client, error)
        if is_refusal and not refused.done():
            refused.set_result(text)
        if "permissions violation" in text.lower():
            problem = f"NATS refuses this user's principal: {text}"
            advice = f"use the login of {principal}, or name the login's own with --principal"
            on_denial(TasktrailError("forbidden", f"{problem}; {advice}"))
        if text != last_error:
            level = logging.DEBUG if timeout_s and not client.is_connected else logging.WARNING
            trying = "" if client.is_connected else "; trying until it answers"
            logger.log(level, "NATS at %s: %s%s", address, text, trying)
        last_error = text

    async def disconnected() -> None:
        on_change(False)

    async def reconnected() -> None:
        nonlocal last_error
        logger.log(logging.DEBUG if timeout_s else logging.WARNING, "NATS at %s is back", address)
        last_error = ""
        on_change(True)

    connecting = asyncio.create_task(
        client.connect(
            address.servers,
            **address.options(),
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
        await asyncio.wait([connecting, refused], timeout=timeout_s, return_when="FIRST_COMPLETED")
        if not connecting.done():
            code: Code = "forbidden" if refused.done() else "unavailable"
            # After a refusal NATS hangs up, and that error says less.
            advice = "is it, or `tasktrail serve`, running?"
            cause = refused.result() if refused.done() else f"{last_error}; {advice}"
            raise TasktrailError(code, f"cannot connect to NATS at {address}: {cause}", "nats")
        connecting.result()
    finally:
        connecting.cancel()
    return client


def _adapt_handshake(client: LowLatencyClient, error: Exception) -> None:
    """Choose the order of the next try. Both orders verify the server and encrypt the login."""
    if isinstance(error, TimeoutError) and not client.is_connected:
        # A server that wants the handshake first accepts the connection, and then says nothing.
        client.options["tls_handshake_first"] = not client.options["tls_handshake_first"]
    elif isinstance(error, ssl.SSLError) and error.reason == "WRONG_VERSION_NUMBER":
        # This is how a greeting in plain text looks to a handshake.
        client.options["tls_handshake_first"] = False


async def close(client: LowLatencyClient) -> None:
    with suppress(nats.errors.Error, OSError):
        await client.close()
