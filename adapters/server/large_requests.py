"""Decoding a request that is large, or that names uploads.

Each step costs more than the one before, and begins only if nothing known so far refuses the
request: its place, the memory for its body, its owner's quota, the memory for its uploads.
"""

from collections import Counter
from functools import partial
from typing import Any

from tasktrail.adapters.server import codec, uploads
from tasktrail.adapters.server.admission import Ticket
from tasktrail.adapters.server.runtime import Runtime
from tasktrail.commands.engine.requests import Request
from tasktrail.commands.jobs.spawn_room import CHECK_ROOM, RoomToSpawn
from tasktrail.commands.jobs.spawning import Spawn
from tasktrail.commands.trees.files import RegisterFile, RegisterFileFromJob
from tasktrail.domain.access.endpoints import Endpoint
from tasktrail.domain.log.events import Blob
from tasktrail.domain.wire.messages import parse

_COPIES_OF_A_FILE = 2


class LargeRequest:
    def __init__(
        self, server: Runtime, endpoint: Endpoint, principal: str, body: bytes, ticket: Ticket
    ) -> None:
        self._server = server
        self._model = endpoint.message
        self._principal = principal
        self._body = body
        self._ticket = ticket

    async def decode(self) -> Any:
        server, model, principal = self._server, self._model, self._principal
        # Nothing else refers to the body, so it is freed here, with any padding.
        body, self._body = self._body, b""
        if codec.is_light(body):
            fields, size, memory = codec.read_fields(model, body)
        else:
            fields, size, memory = await server.decoders.run(
                partial(codec.read_fields, model, body)
            )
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
            read = partial(server.store.blobs.uploaded, principal)
            message = await server.decoders.run(
                partial(codec.decode_with_uploads, model, fields, size, named, read)
            )
        if isinstance(message, RegisterFile):
            await self._store_file(message, memory)
        return message

    async def _require_room_to_spawn(self, fields: dict[str, Any]) -> None:
        if self._server.world.index.quotas:
            given = {name: fields.get(name) for name in RoomToSpawn.model_fields}
            question = parse(RoomToSpawn, given)
            await self._server.submit(Request(CHECK_ROOM, self._principal, question))

    async def _store_file(self, message: RegisterFile, memory: int) -> None:
        """Store the file's bytes before the command goes to the writer, if the sender may."""
        server, principal, blobs = self._server, self._principal, self._server.store.blobs
        caller = server.access.caller(principal)
        if isinstance(message, RegisterFileFromJob):
            caller = server.leases.acting(server.access, caller, message.job_id, message.token)
        caller.owner_for(message.destination)
        with server.uploads.using(principal, [message.digest] if message.digest else []):
            if message.digest:
                size, _ = server.uploads.cost(principal, message.digest)
                self._ticket.hold(memory + _COPIES_OF_A_FILE * size)
            digest, data = await server.decoders.run(
                partial(uploads.file_of, blobs, principal, message)
            )
        message._stored = Blob(digest=digest, size=len(data))
        new: set[str] = set()

        def answered(reply: bytes) -> None:
            server.arriving_files -= Counter([digest])
            if new:
                server.purger.discard_blobs(new)

        server.arriving_files[digest] += 1
        self._ticket.followers += (answered,)
        if data:
            new.update(await server.decoders.run(partial(blobs.store, {digest: data})))
