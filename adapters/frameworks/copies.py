"""A local copy of a thread, which each read or append brings up to date."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field
from threading import Lock
from typing import Any, Generic, Protocol, TypeVar

import orjson
from cachetools import LRUCache

from tasktrail.adapters.frameworks.places import Place
from tasktrail.domain.threads.thread import MOVED_ON
from tasktrail.domain.wire.errors import TasktrailError

_CACHED_BYTES = 128 * 2**20
_OVERHEAD_BYTES = 2_000


class Contents(Protocol):
    """What a framework makes of a thread's entries."""

    def add(self, entry: Any) -> None: ...


C = TypeVar("C", bound=Contents)


@dataclass
class _Copy(Generic[C]):
    contents: C
    cursor: str | None = None
    size: int = _OVERHEAD_BYTES
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)


class Copies(Generic[C]):
    """A copy is used only once the server has accepted its cursor, and so checked the caller."""

    def __init__(self, empty: Callable[[], C]) -> None:
        self._empty = empty
        self._cache: LRUCache[object, _Copy[C]] = LRUCache(
            _CACHED_BYTES, getsizeof=lambda copy: min(copy.size, _CACHED_BYTES)
        )
        self._cache_lock = Lock()

    def _copy(self, place: Place, name: str, changed: _Copy[C] | None = None) -> _Copy[C]:
        key = (id(asyncio.get_running_loop()), place.owner, name)
        with self._cache_lock:
            copy = self._cache[key] = changed or self._cache.get(key) or _Copy(self._empty())
        return copy

    def last_seen(self, place: Place, name: str) -> C:
        """The contents as they were at some time. Show nobody anything of them."""
        return self._copy(place, name).contents

    async def read(self, place: Place, name: str) -> C:
        copy = self._copy(place, name)
        async with copy.lock:
            await self._catch_up(place, name, copy)
        return copy.contents

    async def append(self, place: Place, name: str, entries_for: Callable[[C], list[Any]]) -> C:
        """`entries_for` must change nothing. It is called again if someone else appends first."""
        copy = self._copy(place, name)
        async with copy.lock:
            while True:
                entries = entries_for(copy.contents)
                try:
                    copy.cursor = await place.append(name, entries, copy.cursor)
                except TasktrailError as error:
                    if error.reason != MOVED_ON:
                        raise
                    await self._catch_up(place, name, copy)
                else:
                    self._take_in(place, name, copy, entries)
                    return copy.contents

    async def _catch_up(self, place: Place, name: str, copy: _Copy[C]) -> None:
        found = await place.read(name, copy.cursor)
        if found.from_start:
            copy.contents, copy.size = self._empty(), _OVERHEAD_BYTES
        copy.cursor = found.cursor
        self._take_in(place, name, copy, found.entries)

    def _take_in(self, place: Place, name: str, copy: _Copy[C], entries: list[Any]) -> None:
        try:
            for entry in entries:
                copy.contents.add(entry)
        except (KeyError, TypeError, ValueError):
            copy.contents, copy.cursor = self._empty(), None
            message = f"thread {name!r} holds something else, such as another framework's data"
            raise TasktrailError("conflict", f"{message}; use another name", "name") from None
        copy.size += len(orjson.dumps(entries))
        self._copy(place, name, copy)
