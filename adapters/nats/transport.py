"""The client's side of NATS. The requests of one turn of the event loop share a message."""

import asyncio
import itertools
import secrets
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import NamedTuple

import orjson

from tasktrail.adapters.nats import link, subjects
from tasktrail.adapters.nats.client import Incoming, LowLatencyClient
from tasktrail.adapters.nats.outbox import Outbox
from tasktrail.domain.wire.errors import Code, TasktrailError

_SWEEP_S = 0.5
_SUBSCRIBING_S = 0.25
"""How long a new server's subscription may take to reach every NATS node."""
_REPLY_S = 20
"""How long a reply may take, beyond what the request itself asks to wait."""


class _Sent(NamedTuple):
    reply: asyncio.Future[bytes]
    at: float
    deadline: float


class NatsTransport:
    def __init__(self, namespace: str, principal: str) -> None:
        self._namespace = namespace
        self._subject = subjects.request(namespace, principal, "batch")
        self._inbox = f"{subjects.inbox_of(principal)}.{secrets.token_hex(12)}"
        self._ids = itertools.count()
        self._sent: dict[bytes, _Sent] = {}
        self._loop = asyncio.get_running_loop()

    async def open(self, client: LowLatencyClient) -> None:
        self._client = client
        self._outbox = Outbox(client)
        await client.listen(self._inbox, self._receive)

    @property
    def max_body(self) -> int:
        return self._client.max_payload - 1024

    def send(self, route: str, body: bytes, wait_s: float = 0) -> asyncio.Future[bytes]:
        if not self._client.is_connected:
            raise TasktrailError("unavailable", "there is no connection to NATS")
        line_id, now = b"%d" % next(self._ids), time.monotonic()
        reply = self._loop.create_future()
        self._sent[line_id] = _Sent(reply, now, now + wait_s + _REPLY_S)
        self._outbox.post_line(
            self._subject, self._inbox, b"%b %b %b" % (line_id, route.encode(), body)
        )
        return reply

    def _receive(self, message: Incoming) -> None:
        if message.is_no_responders:
            problem = f"no server is running for namespace {self._namespace!r}"
            self.fail(f"{problem}; see `tasktrail serve`")
            return
        for line in message.data.split(b"\n"):
            line_id, _, reply = line.partition(b" ")
            sent = self._sent.pop(line_id, None)
            if sent and not sent.reply.done():
                sent.reply.set_result(reply)

    def fail(
        self, message: str, line_ids: list[bytes] | None = None, code: Code = "unavailable"
    ) -> None:
        """Give up on these requests, or on all. Each may or may not have been carried out."""
        for line_id in list(self._sent) if line_ids is None else line_ids:
            reply = self._sent.pop(line_id).reply
            if not reply.done():
                reply.set_exception(TasktrailError(code, message))

    async def watch(self) -> None:
        """Fail the requests that will never be answered.

        A server that is killed loses its open requests, and a long poll would wait out its whole
        timeout. So while a request is open, this keeps asking whether the server has restarted.
        """
        probes: set[asyncio.Task[None]] = set()
        try:
            while True:
                await asyncio.sleep(_SWEEP_S)
                now = time.monotonic()
                late = [line_id for line_id, sent in self._sent.items() if sent.deadline < now]
                self.fail("the server did not answer in time", late)
                oldest = next(iter(self._sent.values()), None)
                if oldest and oldest.at < now - _SWEEP_S:
                    # A frozen server swallows a probe, so the next does not wait for its answer.
                    probes = {probe for probe in probes if not probe.done()}
                    probes.add(asyncio.create_task(self._probe()))
        finally:
            for probe in probes:
                probe.cancel()

    async def _probe(self) -> None:
        """Fail the requests that were sent before the present server began to listen."""
        asked = time.monotonic()
        with suppress(TasktrailError, TimeoutError):
            async with asyncio.timeout(4 * _SWEEP_S):
                status = orjson.loads(await self.send("query.server.status", b"{}")).get("result")
            if status:
                listening_since = asked - status["listening_s"]
                if self._sent_before(listening_since):
                    lost = self._sent_before(listening_since + _SUBSCRIBING_S)
                    self.fail("the server has restarted", lost)

    def _sent_before(self, moment: float) -> list[bytes]:
        return [line_id for line_id, sent in self._sent.items() if sent.at < moment]


@asynccontextmanager
async def connected(
    url: str, namespace: str, principal: str, timeout_s: float | None
) -> AsyncIterator[NatsTransport]:
    transport = NatsTransport(namespace, principal)
    client = await link.connect(
        url,
        principal,
        timeout_s,
        lambda _: transport.fail("the connection to NATS was lost"),
        lambda denial: transport.fail(denial.message, code=denial.code),
    )
    watch = asyncio.create_task(transport.watch())
    try:
        await transport.open(client)
        yield transport
    finally:
        watch.cancel()
        await link.close(client)
