"""Uploading and fetching large values and files, in parts."""

import base64
from functools import partial

from tasktrail.adapters.server import uploads
from tasktrail.adapters.server.runtime import Runtime
from tasktrail.adapters.server.services import declare
from tasktrail.adapters.server.shares import current_account
from tasktrail.adapters.server.writing.writer_thread import wall_clock
from tasktrail.adapters.store.database import Store
from tasktrail.commands.engine.requests import Reply
from tasktrail.domain import limits
from tasktrail.domain.access.callers import Caller
from tasktrail.domain.access.who import ANYONE, READER
from tasktrail.domain.wire.blobs import BlobPart
from tasktrail.domain.wire.errors import TasktrailError
from tasktrail.domain.wire.messages import Count, Digest, Done, Leased


class GetBlob(Leased):
    """One part of the large value, or of the file, that the event at `position` names."""

    digest: Digest
    position: Count
    part: Count = 0


def _put_in_store(store: Store, caller: Caller, command: uploads.PutBlob) -> tuple[Reply, int]:
    uploads.put(store.blobs, caller.name, command, wall_clock())
    return {}, 0


def _get_from_store(store: Store, caller: Caller, query: GetBlob) -> tuple[Reply, int]:
    return _read_part(store, caller, query), query.position


@declare.command("blob.put", who=ANYONE, returns=Done, from_store=_put_in_store)
async def put_blob(server: Runtime, caller: Caller, command: uploads.PutBlob) -> Reply:
    await server.uploads.put(current_account.get(), caller.name, command)
    return {}


@declare.query("blob.get", who=READER, returns=BlobPart, from_store=_get_from_store)
async def get_blob(server: Runtime, caller: Caller, query: GetBlob) -> Reply:
    reader = server.reader(caller.name, query)
    return await server.off_loop(partial(_read_part, server.store, reader, query))


def _read_part(store: Store, caller: Caller, query: GetBlob) -> Reply:
    for event in store.log.at([query.position]):
        blob = event.body.blob()
        if not (blob and blob.digest == query.digest and caller.may_see(event)):
            continue
        if data := store.blobs.part(query.digest, query.part):
            parts = -(-blob.size // limits.BLOB_PART_BYTES)
            return {"data": base64.b64encode(data).decode(), "parts": parts}
    message = f"event {query.position} names no blob {query.digest} with a part {query.part}"
    raise TasktrailError("not_found", message, "digest")
