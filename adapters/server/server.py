"""The server's way in: from a request's route and bytes to the writer, a projection or a service.

A transport hands each request to `handle`, on the event loop, and gets the reply by callback.
From its admission until that reply, a request holds a `Ticket` for its part of the sender's shares.
"""

import hashlib
from functools import partial
from typing import Any

from tasktrail.adapters.server import codec, registry
from tasktrail.adapters.server.admission import Ticket
from tasktrail.adapters.server.large_requests import LargeRequest
from tasktrail.adapters.server.reading.projection_queries import ReplyAndPosition
from tasktrail.adapters.server.request_tasks import STOPPED, Respond
from tasktrail.adapters.server.runtime import Runtime
from tasktrail.adapters.server.services.declare import Service
from tasktrail.adapters.server.shares import current_account
from tasktrail.adapters.server.writing.leases import Heartbeat
from tasktrail.commands.access.tokens import AddToken, AddTokenAsBearer
from tasktrail.commands.engine.requests import Decision, Request
from tasktrail.commands.jobs.workers import Claim, Leave
from tasktrail.commands.trees.files import RegisterFile, RegisterFileFromJob
from tasktrail.domain import limits
from tasktrail.projections.engine.lookups import Lookup

_FILES = (RegisterFile, RegisterFileFromJob)
_HEARTBEAT_BYTES = 4 * limits.MIB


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
            model = endpoint.message
            is_quick = model not in _FILES and codec.is_quick_to_decode(body)
            if not (is_quick or self._is_workers_heartbeat(endpoint, principal, body)):
                self._handle_large(endpoint, principal, route, body, respond, bearer)
                return
            message = codec.decode(model, body)
            job_id = message.__dict__.get("job_id")
            account = self.admission.account(self.access, principal, route, job_id)
            respond = ticket = self.admission.admit(account, endpoint, respond)
            if len(body) > codec.TINY_BYTES:
                ticket.hold(codec.memory_of(model, body))
            if isinstance(endpoint, Decision):
                self._submit(endpoint, principal, message, ticket, bearer)
            elif found := self._from_memory(endpoint, principal, message):
                ticket(codec.encode_result(*found))
            else:
                self._tasks.start(self._answer(endpoint, principal, message, ticket), ticket)
        except Exception as error:
            respond(codec.encode_failure(error))

    def _from_memory(
        self, endpoint: Service | Lookup, principal: str, message: Any
    ) -> ReplyAndPosition | None:
        """This is done while the request is received, so that it counts in its sender's turn."""
        if isinstance(endpoint, Lookup) and endpoint.tries_memory and not endpoint.long_poll:
            return self._queries.from_memory(endpoint, message, self.reader(principal, message))
        return None

    def _is_workers_heartbeat(
        self, endpoint: registry.Endpoint, principal: str, body: bytes
    ) -> bool:
        """That is decoded at once even if it is large, since all decoding threads may be busy."""
        is_heartbeat = endpoint.message is Heartbeat and len(body) <= _HEARTBEAT_BYTES
        return is_heartbeat and self.access.caller(principal).has("worker")

    def _handle_large(
        self,
        endpoint: registry.Endpoint,
        principal: str,
        route: str,
        body: bytes,
        respond: Respond,
        bearer: str | None,
    ) -> None:
        head = codec.first_fields(body)
        account = self.admission.account(self.access, principal, route, head.get("job_id"))
        ticket = self.admission.admit(account, endpoint, respond)
        try:
            if isinstance(endpoint, Decision) and head.get("command_id"):
                identity = (principal, route, bearer, hashlib.sha256(body).digest())
                if self._joins_earlier(identity, ticket):
                    return
            ticket.hold(codec.memory_of(endpoint.message, body))
            request = LargeRequest(self, endpoint, principal, body, ticket)
            answering = self._answer_large(endpoint, principal, request, ticket, bearer)
            self._tasks.start(answering, ticket)
        except Exception as error:
            ticket(codec.encode_failure(error))

    def _joins_earlier(self, identity: object, ticket: Ticket) -> bool:
        """A client repeats a command that takes long. The repeat shares the reply of the first."""
        if (repeats := self._large_commands.get(identity)) is not None:
            repeats.append(ticket)
            return True

        def answer_repeats(reply: bytes) -> None:
            for repeat in self._large_commands.pop(identity):
                repeat(reply)

        self._large_commands[identity] = []
        ticket.followers += (answer_repeats,)
        return False

    async def _answer_large(
        self,
        endpoint: registry.Endpoint,
        principal: str,
        request: LargeRequest,
        ticket: Ticket,
        bearer: str | None,
    ) -> None:
        current_account.set(ticket.account)
        message = await request.decode()
        if isinstance(endpoint, Decision) and isinstance(message, RegisterFile):
            await request.register_file(endpoint, message)
        elif isinstance(endpoint, Decision):
            self._submit(endpoint, principal, message, ticket, bearer)
        else:
            await self._answer(endpoint, principal, message, ticket)

    def _submit(
        self, decision: Decision, principal: str, message: Any, ticket: Ticket, bearer: str | None
    ) -> None:
        if bearer and type(message) is AddToken:
            message = AddTokenAsBearer(**dict(message), bearer=bearer)
        leases = self.leases
        wait_s = message.timeout_s if decision.may_hold else None
        request = Request(decision, principal, message, message.__dict__.get("command_id"))
        if type(message) is Leave:
            leases.take_back_unconfirmed_claims((principal, message.worker_id))
        self._inbox.admit(request, ticket.account, ticket, wait_s)
        if type(message) in (Claim, Leave):
            offered = message.wanted() if isinstance(message, Claim) and message.concurrency else {}
            leases.offer(self.access.caller(principal), message.worker_id, offered)

    async def _answer(
        self, endpoint: Service | Lookup, principal: str, message: Any, ticket: Ticket
    ) -> None:
        current_account.set(ticket.account)
        if isinstance(endpoint, Service):
            caller = self.access.caller(principal)
            if endpoint.who.role:
                caller.require(endpoint.who.role, endpoint.name)
            result = await endpoint.handler(self, caller, message)
            ticket(codec.encode_result(result, self.position))
        else:
            reader = partial(self.reader, principal, message)
            ticket(codec.encode_result(*await self._queries.answer(endpoint, message, reader)))
