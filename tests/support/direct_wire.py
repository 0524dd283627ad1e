"""A server in this process, to which a test sends requests as bytes, without NATS or HTTP."""

import asyncio
from contextlib import asynccontextmanager
from itertools import count

import orjson

from tasktrail import projection
from tasktrail.adapters.server.server import Server
from tasktrail.adapters.store.database import Store
from tasktrail.domain.wire import times


class _Embedder:
    name = "flat"

    def embed(self, texts):
        return [[1.0, 0.0] for _ in texts]


@projection("job.spawned")
def titles(event, rows):
    rows.set(event.stream, event.body["title"])


class DirectWire:
    def __init__(self, server):
        self.server = server
        self.key_numbers = count()

    async def send(self, principal, route, body):
        reply = asyncio.get_running_loop().create_future()
        body = body if isinstance(body, bytes) else orjson.dumps(body)
        self.server.handle(principal, route, body, reply.set_result)
        return orjson.loads(await reply)

    async def do(self, principal, name, /, **fields):
        """Sends a command that must succeed, and returns its result."""
        reply = await self.send(principal, f"command.{name}", fields)
        assert "result" in reply, (name, reply)
        return reply["result"]

    def events_after(self, position):
        log = self.server.store.log
        return [one for one in log.commits(position) if one.stream != "seal"]

    async def deploy(self):
        for handler in ("h", "errand"):
            await self.do("worker", "handler.register", name=handler)
        parameters = {"type": "object", "properties": {"a": {"default": 1}}}
        await self.do("worker", "tool.register", name="t", parameters=parameters)

    async def claim(self, principal, *handlers):
        """Claims every queued job of these handlers. Returns each one's token, by its id."""
        poll = {"handlers": dict.fromkeys(handlers, "1"), "concurrency": 10_000, "timeout_s": 0}
        claims = await self.do(principal, "worker.claim", worker_id="w", **poll)
        return {claim["job_id"]: claim["token"] for claim in claims["jobs"]}


@asynccontextmanager
async def wire_to(db):
    """Starts a server whose clock stands still, and on which no lease expires."""
    now = times.span(1_800_000_000)
    with Store(db, create=True) as store:
        options = {"clock": lambda: now, "embedder": _Embedder(), "own": [titles]}
        async with Server(store, lease_s=10_000, **options) as server:
            wire = DirectWire(server)
            await wire.do("local", "team.add_member", team="ops", principal="alice")
            for principal in ("worker", "idler"):
                await wire.do("local", "role.grant", principal=principal, role="worker")
            await wire.deploy()
            yield wire
