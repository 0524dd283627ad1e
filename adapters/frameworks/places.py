"""Reaching threads from a framework: through a client of either kind, or the running job."""

import asyncio
from collections.abc import Callable, Coroutine, Mapping
from dataclasses import dataclass
from typing import Any, Concatenate, ParamSpec, TypeVar

import orjson

from tasktrail.adapters.client.threads import ThreadEntries, Threads
from tasktrail.adapters.frameworks.steps import current_job
from tasktrail.adapters.sdk.blocking import BlockingClient
from tasktrail.adapters.sdk.client import Client
from tasktrail.domain import limits
from tasktrail.domain.wire.errors import TasktrailError

P = ParamSpec("P")
T = TypeVar("T")


@dataclass(frozen=True)
class Place:
    """One owner's threads."""

    threads: Threads
    through: object
    """The client, or the job's context."""
    owner: str | None
    """None for a client's own."""
    client: Client | None = None
    destination: str | None = None
    tags: Mapping[str, str] | None = None

    async def read(self, name: str, cursor: str | None = None) -> ThreadEntries:
        return await self.threads.read(name, cursor, destination=self.destination)

    async def append(self, name: str, entries: list[Any], after: str | None) -> str:
        where: dict[str, Any] = {"destination": self.destination, "tags": self.tags}
        return await self.threads.append(name, entries, after=after, **where)

    async def names(self) -> list[str]:
        names: list[str] = []
        destination, cursor = self.destination or ("personal" if self.client else None), None
        while True:
            page = await self.threads.list(destination=destination, cursor=cursor)
            names += [one.name for one in page.items]
            if (cursor := page.next) is None:
                return names

    async def copy(self, source: str, target: str) -> None:
        """The copy has the tags of the original too, so that an erasure by tags finds both."""
        found, cursor = await self.read(source), None
        if found.entries and (await self.read(target)).thread_id:
            raise TasktrailError("conflict", f"thread {target!r} exists; copy to a new one")
        tags = {**found.tags, **(self.tags or {})} if self.client else None
        for entries in _pieces(found.entries):
            cursor = await self.threads.append(
                target, entries, after=cursor, destination=self.destination, tags=tags
            )

    async def erase(self, name: str) -> None:
        if self.client is None:
            message = "a job cannot erase a thread; do that with a client that has the role eraser"
            raise TasktrailError("forbidden", message)
        if thread_id := (await self.read(name)).thread_id:
            await self.client.data.erase(thread_id=thread_id, reason="Its application deleted it.")


def _pieces(entries: list[Any]) -> list[list[Any]]:
    pieces: list[list[Any]] = []
    room = 0
    for entry in entries:
        if (size := len(orjson.dumps(entry)) + 1) > room:
            pieces.append([])
            room = limits.VALUE_BYTES // 2
        pieces[-1].append(entry)
        room -= size
    return pieces


Work = Callable[Concatenate[Place, P], Coroutine[Any, Any, T]]


class ClientLoop:
    """Runs work on the event loop that the client belongs to, for async and blocking callers."""

    def __init__(
        self,
        client: Client | BlockingClient | None,
        what: str,
        destination: str | None,
        tags: Mapping[str, str] | None,
    ) -> None:
        if client is None and (destination or tags):
            raise TypeError(f"{what} without a client has the job's destination and tags")
        if not isinstance(client, Client | BlockingClient | None):
            given = type(client).__name__
            raise TypeError(f"{what} needs what `async with connect(…)` gives, and not a {given}")
        self._client, self._what = client, what
        self._destination, self._tags = destination, tags
        self._loop = _running_loop() if isinstance(client, Client) else None

    def _place(self, client: Client | None) -> Place:
        if client:
            where = self._destination
            return Place(client.threads, client, where, client, where, self._tags)
        ctx = current_job(f"{self._what} without a client")
        return Place(ctx.threads, ctx, ctx.owner)

    async def call(self, work: Work[P, T], *given: P.args, **named: P.kwargs) -> T:
        if isinstance(self._client, BlockingClient):
            return await asyncio.to_thread(lambda: self.block(work, *given, **named))
        return await work(self._place(self._client), *given, **named)

    def block(self, work: Work[P, T], *given: P.args, **named: P.kwargs) -> T:
        if isinstance(self._client, BlockingClient):
            thread = self._client._thread()
            result: T = thread.run(work(self._place(thread.client), *given, **named))
            return result
        if self._loop in (None, _running_loop()):
            message = (
                f"this {self._what} is async; use methods such as ainvoke and aget_state, or give "
                "it a client from connect_blocking"
            )
            raise TasktrailError("invalid", message)
        assert self._loop
        running = work(self._place(self._client), *given, **named)
        return asyncio.run_coroutine_threadsafe(running, self._loop).result()


def _running_loop() -> asyncio.AbstractEventLoop | None:
    try:
        return asyncio.get_running_loop()
    except RuntimeError:
        return None
