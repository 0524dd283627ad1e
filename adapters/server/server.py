"""The server's way in: from a request's route and bytes to the writer, a projection or a service.

A transport hands each request to `handle`, on the event loop, and gets the reply by callback.
"""

from collections import Counter
from functools import partial
from typing import Any

from tasktrail.adapters.server import codec, registry, uploads
from tasktrail.adapters.server.request_tasks import STOPPED, Respond
from tasktrail.adapters.server.runtime import Runtime
from tasktrail.adapters.server.services.declare import Service
from tasktrail.adapters.server.writing.leases import Heartbeat
from tasktrail.commands.access.tokens import AddToken, AddTokenAsBearer
from tasktrail.commands.engine.requests import Decision, Request
from tasktrail.commands.jobs.workers import Claim, Leave
from tasktrail.commands.trees.files import RegisterFile, RegisterFileFromJob
from tasktrail.domain.log.events import Blob

_FILES = (RegisterFile, RegisterFileFromJob)


class Server(Runtime):
    def handle(
        self, principal: str, route: str, body: bytes, respond: Respond, bearer: str | None = None
    ) -> None:
        """`bearer` is the digest of the HTTP token that the request came with."""
        try:
            if not self.accepting:
                raise self.failure.result() if self.failure.done() else STOPPED
            endpoint = registry.find(route)
            self.counters.requests[route] += 1
            is_quick_to_decode = endpoint.message not in _FILES and codec.is_quick_to_decode(body)
            if is_quick_to_decode and isinstance(endpoint, Decision):
                message = codec.decode(endpoint.message, body)
                self._submit(endpoint, principal, message, len(body), respond, bearer)
                return
            if endpoint.message is not Heartbeat:
                self._tasks.require_room()
            answering = self._answer(endpoint, principal, body, respond, bearer)
            self._tasks.start(answering, respond, len(body))
        except Exception as error:
            respond(codec.encode_failure(error))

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
        leases = self.leases
        wait_s = message.timeout_s if decision.may_hold else None
        request = Request(decision, principal, message, message.__dict__.get("command_id"))
        if type(message) is Leave:
            leases.take_back_unconfirmed_claims((principal, message.worker_id))
        self._inbox.admit(request, size, respond, wait_s)
        if type(message) in (Claim, Leave):
            offered = message.wanted() if isinstance(message, Claim) and message.concurrency else {}
            leases.offer(self.access.caller(principal), message.worker_id, offered)

    async def _answer(
        self,
        endpoint: registry.Endpoint,
        principal: str,
        body: bytes,
        respond: Respond,
        bearer: str | None,
    ) -> None:
        size = len(body)
        # A heartbeat is decoded here even if it is large, since all reader threads may be busy.
        if codec.is_quick_to_decode(body) or endpoint.message is Heartbeat:
            message = codec.decode(endpoint.message, body)
        else:
            decode = partial(codec.decode_with_uploads, endpoint.message, body)
            message, size = await self.off_loop(lambda: decode(self.store.blobs, principal))
        if isinstance(message, RegisterFile):
            await self._store_file(principal, message)
        if isinstance(endpoint, Decision):
            self._submit(endpoint, principal, message, size, respond, bearer)
        elif isinstance(endpoint, Service):
            caller = self.access.caller(principal)
            if endpoint.who.role:
                caller.require(endpoint.who.role, endpoint.name)
            result = await endpoint.handler(self, caller, message)
            respond(codec.encode_result(result, self.position))
        else:
            reader = partial(self.reader, principal, message)
            respond(codec.encode_result(*await self._queries.answer(endpoint, message, reader)))

    async def _store_file(self, principal: str, message: RegisterFile) -> None:
        """Store the file's bytes before the command goes to the writer, if the sender may."""
        caller = self.access.caller(principal)
        if isinstance(message, RegisterFileFromJob):
            caller = self.leases.acting(self.access, caller, message.job_id, message.token)
        caller.owner_for(message.destination)
        digest, data = await self.off_loop(
            partial(uploads.file_of, self.store.blobs, principal, message)
        )
        message._stored = Blob(digest=digest, size=len(data))
        self.arriving_files[digest] += 1
        try:
            if data:
                await self.off_loop(partial(self.store.blobs.store, {digest: data}))
        finally:
            self.arriving_files -= Counter([digest])
