"""Serving one namespace on `tasktrail.<namespace>.<principal>.…`."""

import asyncio
import logging
import re
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from functools import partial

import nats.errors
from nats.aio.client import Client

from tasktrail.adapters.nats import link, logins, subjects
from tasktrail.adapters.nats.address import Address
from tasktrail.adapters.nats.client import Incoming, LowLatencyClient
from tasktrail.adapters.nats.discovery import answer_discovery
from tasktrail.adapters.nats.outbox import Outbox
from tasktrail.adapters.server.bursts import Bursts
from tasktrail.adapters.server.codec import encode_error
from tasktrail.adapters.server.server import Server
from tasktrail.adapters.store.postgres.election import DEPOSED
from tasktrail.commands.access.roles import APPOINT_WORKER, AppointWorker
from tasktrail.commands.engine.retrying_log import Deposed
from tasktrail.domain.wire.errors import TasktrailError, shorten
from tasktrail.domain.wire.messages import SLUG

logger = logging.getLogger(__name__)

_PRINCIPAL = re.compile(SLUG)
_LINE_ID_BYTES = 64
_LEASE_CHECK_S = 0.05
_OTHER_SERVER_CHECKS = 4
_OTHER_SERVER_REPLY_S = 0.5
"""A frozen writer is still subscribed, so its successor waits this long in vain."""


class _Listener:
    """Hands each request to the server, and sends its reply."""

    def __init__(self, server: Server, client: LowLatencyClient, allows_shared_inbox: bool) -> None:
        self._server = server
        self._client = client
        self._allows_shared_inbox = allows_shared_inbox
        self._outbox = Outbox(client)
        self._bursts = Bursts(lambda: server.store.log.recorder.lease_state == "held")

    def receive(self, message: Incoming) -> None:
        # A server that was frozen finds old requests in its socket when it wakes. If it has been
        # replaced in the meantime, it must not answer them.
        if self._server.store.log.recorder.lease_state != "held":
            return
        _, _, principal, route = message.subject.split(".", 3)
        inbox = message.reply
        # NATS does not check reply subjects, so without this a caller could publish through us.
        if not (
            inbox.startswith(f"_INBOX_{principal}.")
            or (self._allows_shared_inbox and inbox.startswith("_INBOX."))
        ):
            logger.warning(
                "ignored a request on %r: its reply subject %r does not begin with %r",
                *map(shorten, (message.subject, inbox, f"_INBOX_{principal}.")),
            )
        elif not _PRINCIPAL.fullmatch(principal):
            problem = f"principal {shorten(principal)!r} must be 1 to 64 of a-z, 0-9, _ and -"
            self._reply(inbox, encode_error(TasktrailError("invalid", problem)))
        elif route == "batch":
            receive = partial(self._receive_line, principal, inbox)
            self._bursts.receive(principal, receive, message.data.split(b"\n"))
        else:
            respond = partial(self._reply, inbox)
            receive = partial(self._server.handle, principal, route, respond=respond)
            self._bursts.receive(principal, receive, [message.data])

    def _receive_line(self, principal: str, inbox: str, line: bytes) -> None:
        if not line.strip():
            return
        line_id, _, rest = line.partition(b" ")
        route, _, body = rest.partition(b" ")
        respond = partial(self._reply_line, inbox, line_id[:_LINE_ID_BYTES])
        self._server.handle(principal, route.decode(errors="replace"), body, respond)

    def _reply(self, inbox: str, reply: bytes) -> None:
        self._outbox.post_message(inbox, self._checked(reply))

    def _reply_line(self, inbox: str, line_id: bytes, reply: bytes) -> None:
        self._outbox.post_line(inbox, "", b"%b %b" % (line_id, self._checked(reply)))

    async def flush(self) -> None:
        self._outbox.flush()
        with suppress(nats.errors.Error):
            await self._client.flush(2)

    def _checked(self, reply: bytes) -> bytes:
        """Count the reply, and replace it with an error if it is too large for NATS."""
        self._server.counters.count_reply(reply)
        if len(reply) + _LINE_ID_BYTES < self._client.max_payload:
            return reply
        problem = f"the reply has {len(reply)} bytes; give NATS a max_payload of 1 MiB or more"
        return encode_error(TasktrailError("too_large", problem))


async def _refuse_second_server(client: Client, namespace: str) -> None:
    """Two servers on different databases could both answer for a namespace, so ask NATS first."""
    subject = subjects.request(namespace, subjects.SERVER, "query.server.status")
    # A writer that has just been replaced can take a moment to notice.
    for _ in range(_OTHER_SERVER_CHECKS):
        try:
            reply = await client.request(subject, b"{}", timeout=_OTHER_SERVER_REPLY_S)
            if not reply.data.startswith(b'{"result"'):
                return
        except nats.errors.Error:
            return
        await asyncio.sleep(0.25)
    message = (
        f"another server already answers for namespace {namespace!r} on this NATS; "
        "a namespace has one writer, so stop that one or choose another --namespace"
    )
    raise TasktrailError("conflict", message, "namespace", "writer_running")


async def _listen_while_writer(
    server: Server, client: LowLatencyClient, listener: _Listener
) -> None:
    """Stay subscribed only while the lease is held, so that two servers never answer at once."""
    recorder, subject = server.store.log.recorder, subjects.request(server.store.namespace)
    while recorder.lease_state != "lost":
        if recorder.lease_state == "held":
            unsubscribe = await client.listen(subject, listener.receive)
            server.set_reachable(client.is_connected)
            while recorder.lease_state == "held":
                await asyncio.sleep(_LEASE_CHECK_S)
            server.set_reachable(False)
            logger.warning(
                "namespace %s takes no requests while its lease in the database cannot be renewed",
                server.store.namespace,
            )
            await unsubscribe()
        await asyncio.sleep(_LEASE_CHECK_S)
    server.fail(Deposed(DEPOSED))


@asynccontextmanager
async def serving(
    server: Server, url: str, allow_open: bool = False, *, appoints_worker: bool = False
) -> AsyncIterator[Client]:
    """Run the server and subscribe it. On leaving, it finishes the requests that it has taken."""
    address = Address.parse(url)

    def on_change(is_connected: bool) -> None:
        # NATS may have come back with another configuration.
        if is_connected and not allow_open and logins.is_open(address, client):
            server.fail(logins.refusal(address))
        server.set_reachable(is_connected and server.store.log.recorder.lease_state == "held")

    async with AsyncExitStack() as stack:
        client = await link.connect(url, subjects.SERVER, None, on_change)
        stack.push_async_callback(link.close, client)
        if not allow_open and logins.is_open(address, client):
            raise logins.refusal(address)
        has_logins = logins.has_logins(client)
        # Without logins, a plain client may use the usual `_INBOX.` for its replies.
        allows_shared_inbox = not (has_logins and address.has_credentials)
        listener = _Listener(server, client, allows_shared_inbox)
        stack.push_async_callback(listener.flush)
        await _refuse_second_server(client, server.store.namespace)
        async with server:
            if appoints_worker and not has_logins:
                await server.decide(APPOINT_WORKER, AppointWorker())
            listening = asyncio.create_task(_listen_while_writer(server, client, listener))
            stack.callback(listening.cancel)
            await answer_discovery(server, client)
            # Let the listening task subscribe, and wait until NATS has seen the subscription.
            await asyncio.sleep(0)
            with suppress(nats.errors.Error):
                await client.flush()
            yield client
