"""Decoding a request that is large, or that names uploads.

Each step costs more than the one before, and begins only if nothing known so far refuses the
request: its place, the memory for its body, its owner's quota, the memory for its uploads.
"""

from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import orjson

from tasktrail.adapters.server import codec, uploads
from tasktrail.adapters.server.admission import Ticket
from tasktrail.adapters.server.background import giving_way
from tasktrail.adapters.server.runtime import Runtime
from tasktrail.commands.engine.requests import Decision, Request
from tasktrail.commands.jobs.spawn_room import CHECK_ROOM, RoomToSpawn
from tasktrail.commands.jobs.spawning import Spawn
from tasktrail.commands.trees.files import NOT_STORED, RegisterFile, RegisterFileFromJob
from tasktrail.domain.access.endpoints import Endpoint
from tasktrail.domain.log.events import Blob
from tasktrail.domain.wire.messages import parse

T = TypeVar("T")
_COPIES_OF_A_FILE = 2
_HASHED_AT_ONCE_BYTES = 64 * 1024


class LargeRequest:
    def __init__(
        self, server: Runtime, endpoint: Endpoint, principal: str, body: bytes, ticket: Ticket
    ) -> None:
        self._server = server
        self._model = endpoint.message
        self._principal = principal
        self._body = body
        self._ticket = ticket
        self._memory = 0

    async def decode(self) -> Any:
        server, model, principal = self._server, self._model, self._principal
        # Nothing else refers to the body, so it is freed here, with any padding.
        body, self._body = self._body, b""
        if is_light := codec.is_light(body):
            fields, size, memory = codec.read_fields(model, body)
        else:
            fields, size, memory = await self._in_thread(partial(codec.read_fields, model, body))
        del body
        self._ticket.hold(memory)
        named = codec.take_uploads(model, fields)
        with server.uploads.using(principal, list(named.values())):
            for name, digest in named.items():
                _, weight = server.uploads.cost(principal, digest)
                memory += codec.memory_of_upload(model, name, weight)
            if model is Spawn:
                await self._require_room_to_spawn(fields)
            self._ticket.hold(memory)
            self._memory = memory
            read = partial(server.store.blobs.uploaded, principal)
            decode = partial(codec.decode_with_uploads, model, fields, size, named, read)
            return decode() if is_light and not named else await self._in_thread(decode)

    async def _in_thread(self, work: Callable[[], T]) -> T:
        return await self._server.decoders.run(giving_way()(work))

    async def _require_room_to_spawn(self, fields: dict[str, Any]) -> None:
        if self._server.world.index.quotas:
            given = {name: fields.get(name) for name in RoomToSpawn.model_fields}
            question = parse(RoomToSpawn, given)
            await self._server.submit(Request(CHECK_ROOM, self._principal, question))

    async def register_file(self, decision: Decision, message: RegisterFile) -> None:
        """Have the writer decide. Only if the file is new to it are the bytes stored first."""
        server, principal, blobs = self._server, self._principal, self._server.store.blobs
        caller = server.access.caller(principal)
        if isinstance(message, RegisterFileFromJob):
            caller = server.leases.acting(server.access, caller, message.job_id, message.token)
        caller.owner_for(message.destination)
        with server.uploads.using(principal, [message.digest] if message.digest else []):
            if message.digest:
                size, _ = server.uploads.cost(principal, message.digest)
                self._ticket.hold(self._memory + _COPIES_OF_A_FILE * size)
            read = partial(uploads.file_of, blobs, principal, message)
            is_small = message.data is not None and len(message.data) <= _HASHED_AT_ONCE_BYTES
            digest, data = read() if is_small else await server.decoders.run(read)
        message._blob = Blob(digest=digest, size=len(data))

        def request() -> Request:
            return Request(decision, principal, message, message.command_id)

        reply = await server.reply_to(request())
        if orjson.loads(reply).get("error", {}).get("reason") == NOT_STORED:
            await self._store(digest, data)
            message._is_stored = True
            reply = await server.reply_to(request())
        self._ticket(reply)

    async def _store(self, digest: str, data: bytes) -> None:
        server, blobs = self._server, self._server.store.blobs
        new: set[str] = set()

        def answered(reply: bytes) -> None:
            server.arriving_files -= Counter([digest])
            if new:
                server.purger.discard_blobs(new)

        server.arriving_files[digest] += 1
        self._ticket.followers += (answered,)
        if data:
            new.update(await server.decoders.run(partial(blobs.store, {digest: data})))
