"""How the programs in `infra/` end: with a readable message, and with no process left behind."""

import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager

_ENDING_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


class Failure(Exception):
    """An expected failure. Its message is shown to the user, without a traceback."""


@contextmanager
def clean_exit(prefix: str = "") -> Iterator[None]:
    """Wraps a program's work. A `Failure` ends the program with its message, after `prefix`.

    A signal raises `SystemExit`, so that `with` blocks still end the processes that they started.
    """
    for number in _ENDING_SIGNALS:
        signal.signal(number, lambda received, _: sys.exit(128 + received))
    try:
        yield
    except Failure as failure:
        sys.exit(f"{prefix}{failure}")


@contextmanager
def signals_deferred() -> Iterator[None]:
    """Handles the signals that end the program only after the block is done."""
    received: list[int] = []
    usual = {n: signal.signal(n, lambda one, _: received.append(one)) for n in _ENDING_SIGNALS}
    try:
        yield
    finally:
        for number, handler in usual.items():
            signal.signal(number, handler)
        if received:
            signal.raise_signal(received[0])
