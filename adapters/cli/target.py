"""Where a command goes: to a server over NATS, or straight to a database."""

import asyncio
import inspect
import os
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from functools import wraps
from typing import TYPE_CHECKING, Any, TypeVar

from tasktrail.adapters.cli.input import loading, parsing
from tasktrail.adapters.cli.input import options as o
from tasktrail.adapters.cli.listing import Listing
from tasktrail.adapters.client.connection import Connection
from tasktrail.adapters.nats.link import DEFAULT_URL
from tasktrail.adapters.sdk.client import Client
from tasktrail.adapters.sdk.embedding import DEFAULT_DB
from tasktrail.adapters.sdk.remote import connect
from tasktrail.adapters.worker.app import App
from tasktrail.adapters.worker.model import from_environment
from tasktrail.domain.wire.errors import TasktrailError

if TYPE_CHECKING:
    from tasktrail.adapters.store.database import Store
    from tasktrail.projections.engine.projection import Projection

T = TypeVar("T")
_RETRY_S = 3


def _flag_or_variable(name: str, flag: str | None) -> str | None:
    # `--db "$UNSET"` in a script must not fall back on some other log.
    if flag == "":
        raise TasktrailError("invalid", f"--{name} is empty; give it a URL", name)
    return flag or os.environ.get(f"TASKTRAIL_{name.upper()}")


def database_url(flag: str | None) -> str | None:
    return _flag_or_variable("db", flag)


def required_database_url(flag: str | None) -> str:
    if not (url := database_url(flag)):
        raise TasktrailError("invalid", "name the database with --db, or in TASKTRAIL_DB", "db")
    return url


def nats_url(flag: str | None) -> str | None:
    return _flag_or_variable("nats", flag)


def embeddings_setting() -> str | None:
    return os.environ.get("TASKTRAIL_EMBEDDINGS") or None


def open_store(db: str | None, namespace: str, *, create: bool = False) -> "Store":
    # The database drivers take long to import, and a command over NATS needs none.
    from tasktrail.adapters.store.database import Store

    return Store(required_database_url(db), namespace, create=create)


class Target:
    def __init__(
        self,
        db: o.Db = None,
        nats: o.Nats = None,
        namespace: o.Namespace = "default",
        principal: o.Principal = "local",
    ) -> None:
        """A flag wins over a variable. If both variables are set, or neither is, NATS is used."""
        if db and nats:
            raise TasktrailError("invalid", "give --db or --nats, and not both")
        parsing.check_identity(namespace, principal)
        self._nats = nats_url(nats)
        self.db = None if db is None and self._nats else database_url(db)
        self._namespace = namespace
        self._principal = principal

    def store(self) -> "Store":
        return open_store(self.db, self._namespace)

    def run(self, work: Callable[[Client], Awaitable[T]]) -> T:
        async def connected() -> T:
            async with self.client() as client:
                return await work(client)

        return asyncio.run(connected())

    def page(self, query: str, limit: int | None = None, /, **fields: Any) -> dict[str, Any]:
        """The items of a list up to `limit`, and the cursor at which it goes on."""
        return self.run(lambda client: Listing(client, query, limit, **fields).page())

    def run_with_worker(
        self, app: App, work: Callable[[Client], Awaitable[T]], scheduler: str
    ) -> T:
        """Run `work` over NATS if that was named, and else with an engine in this process."""
        if self._nats and not self.db:
            return self.run(work)
        if not (app.model or from_environment()):
            raise TasktrailError(
                "not_found",
                "there is no language model; set TASKTRAIL_MODEL to its name, or give --nats",
                reason="no_model",
            )

        async def here() -> T:
            from tasktrail.adapters.sdk import in_process

            async with in_process.running(
                app,
                self.db or DEFAULT_DB,
                namespace=self._namespace,
                principal=self._principal,
                embeddings=embeddings_setting(),
                scheduler=scheduler,
            ) as server:
                return await work(Client(in_process.connection_to(server, self._principal)))

        return asyncio.run(here())

    def projections(self, names: Sequence[str] | None = None) -> list["type[Projection]"]:
        """The projections to work on with `--db`, where there is no server to list them."""
        from tasktrail.adapters.agent.embeddings import embedder_for
        from tasktrail.projections import catalog, own
        from tasktrail.projections.search import index

        setting = embeddings_setting()
        extra: list[type[Projection]] = (
            [index.search_with(embedder_for(setting))] if setting else []
        )
        users = loading.load_projections(os.environ.get("TASKTRAIL_PROJECTIONS", "").split())
        extra += own.kinds_of(users, catalog.RESERVED_NAMES)
        return catalog.named(names, [*catalog.PROJECTIONS, *extra])

    @asynccontextmanager
    async def client(self) -> AsyncIterator[Client]:
        if self.db:
            from tasktrail.adapters.server.direct import DirectTransport

            with self.store() as store:
                yield Client(Connection(DirectTransport(store, self._principal), _RETRY_S))
        else:
            async with connect(
                self._nats or DEFAULT_URL,
                namespace=self._namespace,
                principal=self._principal,
                retry_for=_RETRY_S,
            ) as client:
                yield client


def with_target(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the options of `Target`, in place of its first parameter."""
    own = list(inspect.signature(command).parameters.values())[1:]
    shared = inspect.signature(Target).parameters

    @wraps(command)
    def run(**options: Any) -> None:
        command(Target(**{name: options.pop(name) for name in shared}), **options)

    parameters = [*own, *shared.values()]
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run
