"""Serving one namespace on `tasktrail.<namespace>.<principal>.…`."""

import logging
import re
import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from functools import partial

import nats.errors
from nats.aio.client import Client
from nats.aio.msg import Msg

from tasktrail.adapters.nats import link
from tasktrail.adapters.server.decoding import encode_error
from tasktrail.adapters.server.server import Server
from tasktrail.domain.errors import TasktrailError, shorten
from tasktrail.domain.messages import SLUG

logger = logging.getLogger(__name__)

_PRINCIPAL = re.compile(SLUG)
_LINE_ID_BYTES = 64
_SELF = "tasktrail-server"


class _Listener:
    def __init__(self, server: Server, client: Client, open_inboxes: bool) -> None:
        self._server = server
        self._client = client
        self._open_inboxes = open_inboxes
        self.outbox = link.Outbox(client)

    async def receive(self, message: Msg) -> None:
        _, _, principal, route = message.subject.split(".", 3)
        inbox = message.reply
        # NATS does not check reply subjects, so without this a caller could publish through us.
        if not (
            inbox.startswith(f"_INBOX_{principal}.")
            or (self._open_inboxes and inbox.startswith("_INBOX."))
        ):
            logger.warning(
                "ignored a request on %r: its reply subject %r does not begin with %r",
                *map(shorten, (message.subject, inbox, f"_INBOX_{principal}.")),
            )
        elif not _PRINCIPAL.fullmatch(principal):
            problem = f"principal {shorten(principal)!r} must be 1 to 64 of a-z, 0-9, _ and -"
            self._reply(inbox, encode_error(TasktrailError("invalid", problem)))
        elif route == "batch":
            for line in message.data.split(b"\n"):
                if line.strip():
                    self._receive_line(principal, inbox, line)
        else:
            self._server.handle(principal, route, message.data, partial(self._reply, inbox))

    def _receive_line(self, principal: str, inbox: str, line: bytes) -> None:
        line_id, _, rest = line.partition(b" ")
        route, _, body = rest.partition(b" ")
        respond = partial(self._reply_line, inbox, line_id[:_LINE_ID_BYTES])
        self._server.handle(principal, route.decode(errors="replace"), body, respond)

    def _reply(self, inbox: str, reply: bytes) -> None:
        self.outbox.post_whole(inbox, self._fitting(reply))

    def _reply_line(self, inbox: str, line_id: bytes, reply: bytes) -> None:
        self.outbox.post_line(inbox, "", b"%b %b" % (line_id, self._fitting(reply)))

    def _fitting(self, reply: bytes) -> bytes:
        if len(reply) + _LINE_ID_BYTES < self._client.max_payload:
            return reply
        problem = f"the reply has {len(reply)} bytes; give NATS a max_payload of 1 MiB or more"
        return encode_error(TasktrailError("too_large", problem))


async def _require_alone(client: Client, namespace: str) -> None:
    """The database keeps out a second writer of one log. This keeps out a second log."""
    inbox = await client.subscribe(f"_INBOX_{_SELF}.{secrets.token_hex(12)}", max_msgs=1)
    subject = f"tasktrail.{namespace}.{_SELF}.query.server.status"
    await client.publish(subject, b"{}", inbox.subject)
    with suppress(nats.errors.TimeoutError):
        if (await inbox.next_msg(timeout=1)).data.startswith(b'{"result"'):
            message = (
                f"another server already answers for namespace {namespace!r} on this NATS; "
                "a namespace has one writer, so stop that one or choose another --namespace"
            )
            raise TasktrailError("conflict", message, "namespace", "writer_running")


@asynccontextmanager
async def serving(server: Server, url: str) -> AsyncIterator[Server]:
    """Inside this block, the server runs and is subscribed. Leaving it drains."""
    namespace = server.store.namespace
    client = await link.connect(url, None, server.set_reachable)
    listener = _Listener(server, client, open_inboxes=not link.has_credentials(url))
    try:
        await _require_alone(client, namespace)
        async with server:
            server.set_reachable(True)
            await client.subscribe(f"tasktrail.{namespace}.*.>", cb=listener.receive)
            await client.flush()
            yield server
    finally:
        await listener.outbox.flush()
        with suppress(nats.errors.Error):
            await client.flush(2)
        await link.close(client)
