"""The whole engine in one process, with no NATS."""

from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager

from tasktrail.adapters.sdk.client import Client
from tasktrail.adapters.worker.app import App
from tasktrail.adapters.worker.model import Model
from tasktrail.adapters.worker.worker import DEFAULT_CONCURRENCY
from tasktrail.domain.projections.own import OwnProjection
from tasktrail.domain.wire.errors import TasktrailError

DEFAULT_DB = "sqlite:///trail.db"
_FOR_SEVERAL_PROCESSES = (
    "An embedded engine serves only its own process. For several, as with `uvicorn --workers 2`, "
    "run `tasktrail serve` and `tasktrail worker MODULE:app` beside them, and use "
    "`connect(NATS_URL)` in place of `embedded`"
)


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

    running = in_process.running(
        app,
        db,
        namespace=namespace,
        principal=principal,
        concurrency=concurrency,
        judge=judge,
        embeddings=embeddings,
        projections=projections,
    )
    async with AsyncExitStack() as stack:
        try:
            server = await stack.enter_async_context(running)
        except TasktrailError as error:
            if error.reason != "writer_running":
                raise
            message = f"{error.message}. {_FOR_SEVERAL_PROCESSES}"
            raise TasktrailError(error.code, message, error.field, error.reason) from None
        yield Client(in_process.connection_to(server, principal))
