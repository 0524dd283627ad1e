"""A server in this process, and a plain NATS client that speaks to it."""

import json
from contextlib import asynccontextmanager

import nats as nats_py

from tasktrail.adapters.nats.service import serving
from tasktrail.adapters.server.registry import ENDPOINTS
from tasktrail.adapters.server.server import Server
from tasktrail.adapters.store.database import Store


class NatsWire:
    def __init__(self, server, link, client):
        self.server = server
        self.link = link
        self.client = client

    async def raw(self, route, body, principal="local"):
        reply = await self.client.request(
            f"tasktrail.default.{principal}.{route}", body, timeout=90
        )
        return json.loads(reply.data)

    async def ask(self, route, **fields):
        """Sends a request, and returns its result after checking it against the route's model."""
        reply = await self.raw(route, json.dumps(fields).encode())
        assert list(reply) == ["result", "position"], reply
        model = ENDPOINTS[route].result
        assert set(reply["result"]) <= set(model.model_fields)
        model.model_validate(reply["result"])
        return reply["result"]


@asynccontextmanager
async def wire_to(db, url, **options):
    with Store(db, create=True) as store:
        server = Server(store, **options)
        async with (
            serving(server, url) as link,
            await nats_py.connect(url) as client,
        ):
            yield NatsWire(server, link, client)
