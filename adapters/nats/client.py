"""nats-py's client, with a faster path for our requests and replies.

nats-py passes each message through a queue and a task, both on its way in and on its way out.
Skipping those saves a quarter or more of the processor time of a lone request and its reply.

This is the only module that uses private members of nats-py. `tests/adapters/nats/test_client.py`
fails when that library is upgraded, and lists what to check.
"""

import logging
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from typing import Any, NamedTuple

from nats.aio.client import DEFAULT_PENDING_SIZE, Client
from nats.aio.transport import TcpTransport
from nats.protocol.command import pub_cmd

logger = logging.getLogger(__name__)

_NO_RESPONDERS = b"NATS/1.0 503"


class Incoming(NamedTuple):
    subject: str
    reply: str
    data: bytes
    is_no_responders: bool
    """True if this is NATS's own notice that nobody is subscribed to what we sent."""


class Outgoing(NamedTuple):
    subject: str
    reply: str
    data: bytes


class _QuietTransport(TcpTransport):
    async def connect_tls(self, *arguments: Any, **options: Any) -> None:
        await super().connect_tls(*arguments, **options)
        # nats-py does not tell its new stream that it is over TLS. At the end the stream would ask
        # to stay half open, which TLS cannot do, and asyncio would print a warning.
        if self._io_writer and not self._io_writer.is_closing():
            transport = self._io_writer.transport
            transport.get_protocol().connection_made(transport)


class LowLatencyClient(Client):
    def __init__(self) -> None:
        super().__init__()
        self._receivers: dict[int, Callable[[Incoming], None]] = {}
        """By the id of their subscription."""

    @property
    def server_info(self) -> dict[str, Any]:
        """What the server said about itself. nats-py has no public way to read all of it."""
        return self._server_info

    async def listen(
        self, subject: str, receive: Callable[[Incoming], None]
    ) -> Callable[[], Awaitable[None]]:
        """Subscribe, and return a function that unsubscribes.

        `receive` is called as soon as a message is read from the socket, and must not block.
        """
        # `subscribe` takes the next id before it first awaits, so this is the id that it will use.
        sid = self._sid + 1
        self._receivers[sid] = receive
        subscription = await self.subscribe(subject)

        async def unsubscribe() -> None:
            del self._receivers[sid]
            await subscription.unsubscribe()

        return unsubscribe

    async def _process_connect_init(self) -> None:
        """nats-py calls this on each new connection, and begins TLS in it."""
        # nats-py makes the transport itself, and has no option for its class.
        if type(self._transport) is TcpTransport:
            self._transport.__class__ = _QuietTransport
        await super()._process_connect_init()

    async def _process_msg(
        self, sid: int, subject: bytes, reply: bytes, data: bytes, headers: bytes
    ) -> None:
        """nats-py calls this for each message, and stops reading for good if it raises."""
        try:
            subject_text, reply_text = subject.decode(), reply.decode()
        except UnicodeDecodeError:
            logger.warning("ignored a message whose subject is not UTF-8")
            return
        receive = self._receivers.get(sid)
        if receive is None:
            await super()._process_msg(sid, subject, reply, data, headers)
            return
        is_no_responders = bool(headers) and headers.startswith(_NO_RESPONDERS)
        try:
            receive(Incoming(subject_text, reply_text, data, is_no_responders))
        except Exception:
            logger.exception("could not handle a message")

    def publish_now(self, messages: Iterable[Outgoing]) -> None:
        """Write the messages to the socket, after whatever nats-py has yet to send.

        While NATS is unreachable they wait in nats-py's buffer, and are dropped if that is full.
        A client repeats a request that gets no reply.
        """
        for message in messages:
            has_room = self.is_connected or self._pending_data_size < DEFAULT_PENDING_SIZE
            # NATS would close the connection on a message that is larger than it allows.
            if has_room and len(message.data) <= self.max_payload:
                command = pub_cmd(*message)
                self._pending.append(command)
                self._pending_data_size += len(command)
        if self.is_connected and self._transport:
            data = b"".join(self._pending)
            self._pending = []
            self._pending_data_size = 0
            # The socket may have closed before nats-py has noticed. It will then reconnect.
            with suppress(OSError, RuntimeError):
                self._transport.write(data)
