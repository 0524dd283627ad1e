"""The whole engine in one process, with no NATS."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager

from tasktrail.adapters.sdk.client import Client
from tasktrail.adapters.worker.app import App
from tasktrail.adapters.worker.model import Model
from tasktrail.adapters.worker.worker import DEFAULT_CONCURRENCY
from tasktrail.domain.projections.own import OwnProjection

DEFAULT_DB = "sqlite:///trail.db"


@asynccontextmanager
async def embedded(
    app: App,
    db: str = DEFAULT_DB,
    *,
    namespace: str = "default",
    principal: str = "local",
    concurrency: int = DEFAULT_CONCURRENCY,
    judge: str | None = None,
    embeddings: str | Model | None = None,
    projections: Sequence[OwnProjection] = (),
) -> AsyncIterator[Client]:
    """Run a server and a worker for `app`. Jobs that are unfinished at the end go on next time."""
    # Loaded here, so that clients and workers do not pay for importing the database drivers.
    from tasktrail.adapters.sdk import in_process

    async with in_process.running(
        app,
        db,
        namespace=namespace,
        principal=principal,
        concurrency=concurrency,
        judge=judge,
        embeddings=embeddings,
        projections=projections,
    ) as server:
        yield Client(in_process.connection_to(server, principal))
