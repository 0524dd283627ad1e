"""Turns on the event loop, for the requests that a transport reads from one connection.

All principals' requests arrive in one line. Setting a burst aside takes far less time than
handling it, so whoever comes behind it is served at once. Each principal's order is kept.
"""

import asyncio
from collections import deque
from collections.abc import Callable, Iterator
from time import monotonic
from typing import NamedTuple

from tasktrail.domain import limits

_TURN_S = 0.005
_KEPT_BYTES = 32 * limits.MIB
_BYTES_FOR_A_REQUEST = 256


class _Burst(NamedTuple):
    handle: Callable[[bytes], None]
    requests: Iterator[bytes]
    size: int


class Bursts:
    def __init__(self, is_serving: Callable[[], bool]) -> None:
        """What has been set aside is dropped if `is_serving` turns false."""
        self._is_serving = is_serving
        self._lines: dict[str, deque[_Burst]] = {}
        self._size = 0
        self._time_left_s = _TURN_S
        self._is_scheduled = False

    def receive(
        self, principal: str, handle: Callable[[bytes], None], requests: list[bytes]
    ) -> None:
        rest = iter(requests)
        if self._time_left_s > 0 and principal not in self._lines:
            deadline = monotonic() + self._time_left_s
            is_done = _handle_until(deadline, handle, rest)
            self._time_left_s = deadline - monotonic()
            if is_done:
                return
        size = sum(map(len, requests)) + _BYTES_FOR_A_REQUEST * len(requests)
        self._lines.setdefault(principal, deque()).append(_Burst(handle, rest, size))
        self._size += size
        self._schedule()
        # With no room to set more aside, the connection has to wait.
        while self._size > _KEPT_BYTES and principal in self._lines:
            self._take_turn(principal)

    def _schedule(self) -> None:
        if not self._is_scheduled:
            self._is_scheduled = True
            asyncio.get_running_loop().call_soon(self._take_turns)

    def _take_turns(self) -> None:
        self._is_scheduled, self._time_left_s = False, _TURN_S
        if not self._is_serving():
            self._lines, self._size = {}, 0
        try:
            for principal in list(self._lines):
                self._take_turn(principal)
        finally:
            if self._lines:
                self._schedule()

    def _take_turn(self, principal: str) -> None:
        line, deadline = self._lines[principal], monotonic() + _TURN_S
        while line and _handle_until(deadline, line[0].handle, line[0].requests):
            self._size -= line.popleft().size
        if not line:
            del self._lines[principal]


def _handle_until(
    deadline: float, handle: Callable[[bytes], None], requests: Iterator[bytes]
) -> bool:
    """Whether it has come to their end in time. It handles at least one."""
    for request in requests:
        handle(request)
        if monotonic() > deadline:
            return False
    return True
