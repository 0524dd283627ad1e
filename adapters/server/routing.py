"""From a request's route and bytes to what answers it: the writer, a service or a projection."""

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

from tasktrail.adapters.server import decoding, registry
from tasktrail.adapters.server.reading.lookups import Lookups
from tasktrail.adapters.server.request_tasks import STOPPED, RequestTasks, Respond
from tasktrail.adapters.server.services import uploads
from tasktrail.adapters.server.services.services import Service
from tasktrail.adapters.server.writing.inbox import Inbox
from tasktrail.adapters.server.writing.leases import Heartbeat
from tasktrail.commands.access.tokens import AddToken, AddTokenAsBearer
from tasktrail.commands.engine.requests import Decision, Request
from tasktrail.commands.jobs.workers import Claim, Leave
from tasktrail.commands.trees.files import RegisterFile, RegisterFileFromJob

if TYPE_CHECKING:
    from tasktrail.adapters.server.server import Server

_FILES = (RegisterFile, RegisterFileFromJob)


@dataclass
class Router:
    server: "Server"
    inbox: Inbox
    tasks: RequestTasks
    lookups: Lookups

    def handle(
        self, principal: str, route: str, body: bytes, respond: Respond, bearer: str | None = None
    ) -> None:
        """`bearer` is the digest of the HTTP token that the request came with."""
        server = self.server
        try:
            if not server.accepting:
                raise server.failure.result() if server.failure.done() else STOPPED
            endpoint = registry.find(route)
            server.counters.requests[route] += 1
            is_quick = endpoint.message not in _FILES and decoding.is_quick(body)
            if is_quick and isinstance(endpoint, Decision):
                message = decoding.decode(endpoint.message, body)
                self._submit(endpoint, principal, message, len(body), respond, bearer)
                return
            if endpoint.message is not Heartbeat:
                self.tasks.require_room()
            answering = self._answer(endpoint, principal, body, respond, bearer)
            self.tasks.start(answering, respond, len(body))
        except Exception as error:
            respond(decoding.encode_failure(error))

    def _submit(
        self,
        decision: Decision,
        principal: str,
        message: Any,
        size: int,
        respond: Respond,
        bearer: str | None,
    ) -> None:
        if bearer and type(message) is AddToken:
            message = AddTokenAsBearer(**dict(message), bearer=bearer)
        leases = self.server.leases
        wait_s = message.timeout_s if decision.may_hold else None
        request = Request(decision, principal, message, message.__dict__.get("command_id"))
        if type(message) is Leave:
            leases.lose_unconfirmed((principal, message.worker_id))
        self.inbox.admit(request, size, respond, wait_s)
        if type(message) in (Claim, Leave):
            offered = message.wanted() if isinstance(message, Claim) and message.concurrency else {}
            leases.offer(self.server.access.caller(principal), message.worker_id, offered)

    async def _answer(
        self,
        endpoint: registry.Endpoint,
        principal: str,
        body: bytes,
        respond: Respond,
        bearer: str | None,
    ) -> None:
        server, size = self.server, len(body)
        # The readers may all be waiting for the database, and a heartbeat must not.
        if decoding.is_quick(body) or endpoint.message is Heartbeat:
            message = decoding.decode(endpoint.message, body)
        else:
            decode = partial(decoding.decode_with_uploads, endpoint.message, body)
            message, size = await server.off_loop(lambda: decode(server.store.blobs, principal))
        if isinstance(message, RegisterFile):
            await self._store_file(principal, message)
        if isinstance(endpoint, Decision):
            self._submit(endpoint, principal, message, size, respond, bearer)
        elif isinstance(endpoint, Service):
            caller = server.access.caller(principal)
            if endpoint.role:
                caller.require(endpoint.role, endpoint.name)
            result = await endpoint.handler(server, caller, message)
            respond(decoding.encode_result(result, server.position))
        else:
            reader = partial(server.reader, principal, message)
            respond(decoding.encode_result(*await self.lookups.answer(endpoint, message, reader)))

    async def _store_file(self, principal: str, message: RegisterFile) -> None:
        """Its bytes go to the blobs ahead of the command, if the sender may put it there."""
        server = self.server
        caller = server.access.caller(principal)
        if isinstance(message, RegisterFileFromJob):
            caller = server.leases.acting(server.access, caller, message.job_id, message.token)
        caller.owner_for(message.destination)
        await server.off_loop(partial(uploads.store_file, server.store.blobs, principal, message))
