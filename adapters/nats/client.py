"""nats-py's client, with a shorter way in and out.

The library passes each message through a queue and a task, in both directions. For a lone job
those turns of the event loop cost more than its commit. This is the only module that touches the
library's private parts, so check it before raising the version's bound in `pyproject.toml`.
"""

import logging
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any, NamedTuple

from nats.aio.client import Client
from nats.aio.msg import Msg
from nats.aio.subscription import Subscription
from nats.protocol.command import pub_cmd

logger = logging.getLogger(__name__)


class Outgoing(NamedTuple):
    subject: str
    reply: str
    data: bytes


class LowLatencyClient(Client):
    def __init__(self) -> None:
        super().__init__()
        self._receivers: dict[int, Callable[[Msg], None]] = {}

    @property
    def server_info(self) -> dict[str, Any]:
        return self._server_info

    async def listen(self, subject: str, receive: Callable[[Msg], None]) -> Subscription:
        """`receive` is called as each message is read, and must not block."""
        # The library gives out this id before it first awaits, so no message can come sooner.
        self._receivers[self._sid + 1] = receive
        return await self.subscribe(subject)

    async def _process_msg(
        self, sid: int, subject: bytes, reply: bytes, data: bytes, headers: bytes
    ) -> None:
        receive = self._receivers.get(sid)
        if receive is None:
            await super()._process_msg(sid, subject, reply, data, headers)
            return
        # An exception would end the library's reading for good.
        try:
            parsed = await self._process_headers(headers) if headers else None
            if sid in self._subs and (
                message := self._build_message(sid, subject, reply, data, parsed)
            ):
                receive(message)
        except Exception:
            logger.exception("could not handle a message")

    def _build_message(self, *parts: Any, **named: Any) -> Any:
        """nats-py stops reading at a subject that is not UTF-8, and anyone can publish one."""
        try:
            return super()._build_message(*parts, **named)
        except UnicodeDecodeError:
            logger.warning("ignored a message whose subject is not UTF-8")
            return None

    def publish_now(self, messages: Iterable[Outgoing]) -> None:
        """While NATS is away they wait, if there is room. Callers ask again for what is lost."""
        for message in messages:
            has_room = self.is_connected or self._pending_data_size < self._max_pending_size
            # NATS drops the connection of one who sends more than it allows.
            if has_room and len(message.data) <= self.max_payload:
                command = pub_cmd(*message)
                self._pending.append(command)
                self._pending_data_size += len(command)
        if self.is_connected and self._transport:
            pending, self._pending, self._pending_data_size = self._pending, [], 0
            # The socket may have closed, and the library's reader be yet to find that out.
            with suppress(OSError, RuntimeError):
                self._transport.write(b"".join(pending))
