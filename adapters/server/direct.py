"""Answering queries straight from a store, whether or not a server is running on it."""

import asyncio

from tasktrail.adapters.server import decoding, registry
from tasktrail.adapters.server.services import GetBlob, read_blob_part
from tasktrail.adapters.store.database import Store
from tasktrail.domain import limits
from tasktrail.domain.access import Caller
from tasktrail.domain.errors import TasktrailError
from tasktrail.projections import reading
from tasktrail.projections.projector import Projector
from tasktrail.projections.replay import LeaseQuery


class DirectTransport:
    """Whoever can open the database can read all of it, so the caller counts as an auditor."""

    max_body = limits.REQUEST_BYTES

    def __init__(self, store: Store, principal: str) -> None:
        self._store = store
        self._caller = Caller(principal, frozenset([principal]), frozenset(["auditor"]))

    async def send(self, route: str, body: bytes, wait_s: float = 0) -> bytes:
        return await asyncio.to_thread(self._answer, route, body)

    def _answer(self, route: str, body: bytes) -> bytes:
        store, endpoint = self._store, registry.find(route)
        query = decoding.decode(endpoint.message, body)
        if isinstance(query, GetBlob):
            return decoding.encode_result(
                read_blob_part(store, self._caller, query), query.position
            )
        if not isinstance(endpoint, reading.Lookup) or isinstance(query, LeaseQuery):
            message = f"{endpoint.name} needs a running server; use --nats instead of --db"
            raise TasktrailError("invalid", message, "db", "needs_server")
        position = Projector(store.generations, () if query.stale else endpoint.reads).catch_up()
        context = reading.Reading(self._caller, store.log, store.log.log_id, position)
        return decoding.encode_result(*reading.run(store.generations, endpoint, query, context))
