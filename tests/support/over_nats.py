"""The engine of `tasktrail.testing` over a real NATS, so the same tests can run on either."""

from contextlib import asynccontextmanager

from tasktrail import connect, testing
from tasktrail.adapters.agent.embeddings import embedder_for
from tasktrail.adapters.nats.service import serving
from tasktrail.adapters.sdk.remote import working
from tasktrail.adapters.server.server import Server
from tasktrail.adapters.server.writing.writer_thread import wall_clock
from tasktrail.adapters.store.database import Store
from tasktrail.commands.engine.settings import Settings
from tasktrail.domain.wire import times

PRINCIPALS = ("local", "alice", "bob", "carol")


class EngineOverNats(testing.Engine):
    def __init__(self, app, db, url, now, options):
        super().__init__(app, db, times.from_datetime(now) if now else wall_clock(), options)
        self.url = url

    def client_for(self, principal):
        return self._clients[principal]

    async def _start(self):
        enter = self._running.enter_async_context
        store = self._running.enter_context(Store(self._db, create=True))
        options = self._options
        settings = Settings(judge=options["judge"], subprocesses=False)
        embedder = options["embeddings"] and embedder_for(options["embeddings"])
        parts = {"settings": settings, "embedder": embedder, "own": options["projections"]}
        server = Server(store, clock=lambda: self._now, **parts)
        await enter(serving(server, self.url))
        self._clients = {
            name: await enter(connect(self.url, principal=name)) for name in PRINCIPALS
        }
        identity = {"namespace": "default", "principal": "local"}
        settings = {"concurrency": options["concurrency"], "drain_s": 0, "hold_s": 0}
        self._workers.append(await enter(working(self._app, self.url, **identity, **settings)))
        return server


@asynccontextmanager
async def engine_over_nats(
    app, db, url, concurrency=100, now=None, judge=None, embeddings=None, projections=()
):
    options = {
        "concurrency": concurrency,
        "judge": judge,
        "embeddings": embeddings,
        "projections": projections,
    }
    engine = EngineOverNats(app, db, url, now, options)
    try:
        await engine.restart()
        yield engine
    finally:
        await engine._running.aclose()
