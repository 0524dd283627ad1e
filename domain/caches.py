"""A cache that is bounded by the size of what it holds."""

from collections import OrderedDict
from collections.abc import Hashable
from threading import Lock
from typing import Generic, TypeVar

T = TypeVar("T")


class SizedCache(Generic[T]):
    """What was put longest ago leaves first. Threads may share it."""

    def __init__(self, capacity: int) -> None:
        self._room = capacity
        self._entries: OrderedDict[Hashable, tuple[T, int]] = OrderedDict()
        self._lock = Lock()

    def get(self, key: Hashable) -> T | None:
        return self._entries.get(key, (None, 0))[0]

    def take(self, key: Hashable) -> T | None:
        with self._lock:
            value, size = self._entries.pop(key, (None, 0))
            self._room += size
        return value

    def put(self, key: Hashable, value: T, size: int) -> None:
        with self._lock:
            self._room += self._entries.pop(key, (None, 0))[1] - size
            self._entries[key] = (value, size)
            while self._room < 0:
                self._room += self._entries.popitem(last=False)[1][1]
