"""Sharing a resource, so that one principal cannot take it from the others.

What is held, such as places, bytes or disk, comes from a `Pool`. An account may have three
quarters of what the other accounts leave. So one that is alone gets most of the pool, and there is
always something left for the next. Admins and workers can also draw on a reserve.

What takes time, such as a thread or a process, is had in `Turns`.
"""

import asyncio
from collections import Counter, deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar
from typing import NamedTuple, TypeVar

from tasktrail.domain.wire.errors import TasktrailError

T = TypeVar("T")

REASON = "share"


class Account(NamedTuple):
    name: str
    """The principal. For what a worker does under a lease, it is the job's owner."""
    reserve: str | None = None
    """Its name in the reserves, if it may draw on them."""


SERVER = Account("the server", "the server")
current_account: ContextVar[Account] = ContextVar("account", default=SERVER)
"""The account of the request that this task is answering."""


class Shares:
    """How much each name holds of one amount."""

    __slots__ = ("_free", "_held")

    def __init__(self, size: int) -> None:
        self._free = size
        self._held: dict[str, int] = {}

    def take(self, name: str, amount: int, *, by_force: bool = False) -> bool:
        held = self._held.get(name, 0)
        left_by_others = self._free + held
        if held + amount > left_by_others - left_by_others // 4 and not by_force:
            return False
        self._held[name] = held + amount
        self._free -= amount
        return True

    def give_back(self, name: str, amount: int) -> None:
        self._free += amount
        if held := self._held.pop(name, 0) - amount:
            self._held[name] = held


Portion = tuple[Shares, str, int]
"""What was taken: from where, by whom, and how much."""


def give_back(portion: Portion) -> None:
    shares, name, amount = portion
    shares.give_back(name, amount)


class Pool:
    def __init__(self, what: str, size: int) -> None:
        """The reserve is a further quarter of `size`."""
        self._what = what
        self._common = Shares(size)
        self._reserve = Shares(size // 4)

    def take(self, account: Account, amount: int = 1) -> Portion:
        name, reserve = account
        if self._common.take(name, amount):
            return self._common, name, amount
        if reserve and self._reserve.take(reserve, amount):
            return self._reserve, reserve, amount
        message = f"{name} has no room left in its share of {self._what}; try again shortly"
        raise TasktrailError("overloaded", message, reason=REASON)

    def take_by_force(self, account: Account, amount: int) -> Portion:
        """Count something that is there already."""
        self._common.take(account.name, amount, by_force=True)
        return self._common, account.name, amount


class Turns:
    """Threads at which the accounts take turns. No account gets all of them."""

    def __init__(self, name: str, threads: int, *, each: int) -> None:
        self._threads = ThreadPoolExecutor(threads, name)
        self._free = threads
        self._each = each
        self._running: Counter[str] = Counter()
        self._lines: dict[str, deque[asyncio.Future[None]]] = {}
        """Who waits. The account that has waited longest for a turn comes first."""

    async def run(self, work: Callable[[], T]) -> T:
        name, loop = current_account.get().name, asyncio.get_running_loop()
        if self._free and self._running[name] < self._each:
            self._begin(name)
        else:
            turn = loop.create_future()
            self._lines.setdefault(name, deque()).append(turn)
            try:
                await turn
            except asyncio.CancelledError:
                if not turn.cancelled():
                    self._end(name)
                raise
        try:
            return await loop.run_in_executor(self._threads, work)
        finally:
            self._end(name)

    def _begin(self, name: str) -> None:
        self._free -= 1
        self._running[name] += 1

    def _end(self, name: str) -> None:
        self._free += 1
        self._running[name] -= 1
        if not self._running[name]:
            del self._running[name]
        if name in self._lines:
            self._lines[name] = self._lines.pop(name)
        while self._free and (chosen := self._next_in_line()):
            line = self._lines.pop(chosen)
            turn = line.popleft()
            if line:
                self._lines[chosen] = line
            if not turn.cancelled():
                self._begin(chosen)
                turn.set_result(None)

    def _next_in_line(self) -> str | None:
        return next((name for name in self._lines if self._running[name] < self._each), None)

    def close(self, *, wait: bool = True) -> None:
        self._threads.shutdown(wait, cancel_futures=True)
