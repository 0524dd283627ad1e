"""Where a command goes: to a server over NATS, or straight to a database."""

import asyncio
import inspect
import os
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from functools import wraps
from typing import TYPE_CHECKING, Any, TypeVar

from tasktrail.adapters.cli import options as o
from tasktrail.adapters.nats.link import DEFAULT_URL
from tasktrail.adapters.sdk.client import Client
from tasktrail.adapters.sdk.connection import Connection
from tasktrail.adapters.sdk.remote import connect
from tasktrail.domain import limits
from tasktrail.domain.errors import TasktrailError

if TYPE_CHECKING:
    from tasktrail.adapters.store.database import Store

T = TypeVar("T")
_RETRY_S = 3


def database_url(flag: str | None) -> str | None:
    return flag or os.environ.get("TASKTRAIL_DB")


def nats_url(flag: str | None) -> str | None:
    return flag or os.environ.get("TASKTRAIL_NATS")


def open_store(db: str | None, namespace: str, *, create: bool = False) -> "Store":
    # The database drivers take long to import, and a command over NATS needs none.
    from tasktrail.adapters.store.database import Store

    if not (url := database_url(db)):
        raise TasktrailError("invalid", "name the database with --db, or in TASKTRAIL_DB", "db")
    return Store(url, namespace, create=create)


class Target:
    def __init__(
        self,
        db: o.Db = None,
        nats: o.Nats = None,
        namespace: o.Namespace = "default",
        principal: o.Principal = "local",
    ) -> None:
        """A flag beats a variable. Between two variables, or with neither, NATS is used."""
        if db and nats:
            raise TasktrailError("invalid", "give --db or --nats, and not both")
        self._nats = nats_url(nats)
        self.db = db or (None if self._nats else database_url(None))
        self._namespace = namespace
        self._principal = principal

    def store(self) -> "Store":
        return open_store(self.db, self._namespace)

    def read(self, work: Callable[[Client], Awaitable[T]]) -> T:
        return asyncio.run(self._run(work, writes=False))

    def write(self, work: Callable[[Client], Awaitable[T]]) -> T:
        """With a database, this process is its writer for a moment, so no server may be running."""
        return asyncio.run(self._run(work, writes=True))

    async def _run(self, work: Callable[[Client], Awaitable[T]], *, writes: bool) -> T:
        if self.db:
            opened = self._on_database(writes)
        else:
            url, namespace, principal = self._nats or DEFAULT_URL, self._namespace, self._principal
            opened = connect(url, namespace=namespace, principal=principal, retry_for=_RETRY_S)
        async with opened as client:
            return await work(client)

    @asynccontextmanager
    async def _on_database(self, writes: bool) -> AsyncIterator[Client]:
        from tasktrail.adapters.sdk.in_process import connection_to
        from tasktrail.adapters.server.direct import DirectTransport
        from tasktrail.adapters.server.server import Server

        with self.store() as store:
            if writes:
                async with Server(store, admin=self._principal) as server:
                    yield Client(connection_to(server, self._principal))
            else:
                yield Client(Connection(DirectTransport(store, self._principal), _RETRY_S))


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


class Listing:
    """The items of a list, page after page, up to `limit`. `next` is then where it goes on."""

    def __init__(self, client: Client, name: str, limit: int | None = None, **fields: Any) -> None:
        self._client = client
        self._name = name
        self._left = limit
        self._fields = fields
        self.next: str | None = fields.pop("cursor", None)
        self.position = 0

    async def __aiter__(self) -> AsyncIterator[dict[str, Any]]:
        while self._left != 0:
            size = min(self._left or limits.PAGE_ITEMS, limits.PAGE_ITEMS)
            fields = {**self._fields, "limit": size, "cursor": self.next}
            reply = await self._client._exchange("query", self._name, fields)
            page, self.position = reply["result"], reply["position"]
            for item in page["items"]:
                yield item
            self._left = self._left and self._left - len(page["items"])
            self.next = page["next"]
            if self.next is None:
                return

    async def page(self) -> dict[str, Any]:
        return {"items": [item async for item in self], "next": self.next}
