"""Long work in a thread, which must not slow the server's other threads."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_SWITCH_S = 0.0002
_LONGEST_REST_S = 0.1
_lock = threading.Lock()
_usual_intervals: list[float] = []


@contextmanager
def giving_way() -> Iterator[None]:
    """Hand Python's lock over sooner while this runs.

    A query lets go of the lock at each statement. Beside a busy thread it then waits 5 ms to get it
    back, so that queries pile up. A short interval costs throughput, so it is not the rule.
    """
    with _lock:
        _usual_intervals.append(sys.getswitchinterval())
        sys.setswitchinterval(_SWITCH_S)
    try:
        yield
    finally:
        with _lock:
            sys.setswitchinterval(_usual_intervals.pop())


class Pace:
    """Leaves half of the time to others, for as long as their requests keep coming."""

    def __init__(self, requests: Callable[[], int]) -> None:
        """`requests` counts those that the server has received."""
        self._requests = requests
        self._seen = requests()
        self._began = time.monotonic()

    def rest(self) -> None:
        """Sleep for as long as the work since the last rest took, if a request came meanwhile."""
        if (seen := self._requests()) != self._seen:
            time.sleep(min(time.monotonic() - self._began, _LONGEST_REST_S))
            self._seen, self._began = seen, time.monotonic()
