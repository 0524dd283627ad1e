"""What the server's long polls share: waiting with a timeout, and being woken by key."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager, suppress


async def wait_at_most(flag: asyncio.Event, seconds: float) -> None:
    """Return when the flag is set or the time is up, whichever comes first."""
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await flag.wait()


class Watchers:
    """The requests that wait for news about a key, such as a stream or a tree's id."""

    def __init__(self) -> None:
        self._by_key: dict[str, dict[asyncio.Event, tuple[type, ...]]] = {}

    def __bool__(self) -> bool:
        return bool(self._by_key)

    @contextmanager
    def watching(self, key: str, kinds: tuple[type, ...] = (object,)) -> Iterator[asyncio.Event]:
        """Yields a flag that is set whenever there is news of one of these types."""
        flag = asyncio.Event()
        self._by_key.setdefault(key, {})[flag] = kinds
        try:
            yield flag
        finally:
            del self._by_key[key][flag]
            if not self._by_key[key]:
                del self._by_key[key]

    def notify(self, key: str, news: object) -> None:
        if watchers := self._by_key.get(key):
            for flag, kinds in watchers.items():
                if isinstance(news, kinds):
                    flag.set()

    def notify_all(self) -> None:
        for watchers in self._by_key.values():
            for flag in watchers:
                flag.set()
