"""Opening several signal waits so that the signal which arrived first wins.

A wait takes an unread signal as soon as it opens. If the waits were opened in the handler's order,
the one that is listed first would win, even with a later signal.
"""

from collections import defaultdict, deque

from tasktrail.adapters.worker.replay.calls import Call
from tasktrail.adapters.worker.replay.lease import Lease
from tasktrail.adapters.worker.replay.open_calls import OpenCalls


class UnreadSignals:
    """The new waits for which a signal is there already, in the order of those signals."""

    def __init__(self, waits: deque[Call]) -> None:
        self._waits = waits

    @classmethod
    async def read(cls, lease: Lease, waits: list[Call]) -> "UnreadSignals":
        by_name: dict[str | None, deque[Call]] = defaultdict(deque)
        for wait in waits:
            by_name[wait.signal].append(wait)
        names = (await lease.query("lease.unread", {}))["names"]
        return cls(deque(by_name[name].popleft() for name in names if by_name[name]))

    def __bool__(self) -> bool:
        return bool(self._waits)

    def start_next(self, calls: OpenCalls) -> bool:
        """Open the next of these waits. Returns True while other new calls must wait for that."""
        while self._waits and self._waits[0].state not in ("new", "performing"):
            self._waits.popleft()
        if self._waits:
            calls.start(self._waits[0])
        return bool(self._waits)
