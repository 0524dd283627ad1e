"""Long work in a thread, which must not slow the server's other threads."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_SWITCH_S = 0.0002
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
