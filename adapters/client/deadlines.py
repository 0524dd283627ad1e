"""Splitting a wait of any length into requests that each wait a short time."""

import asyncio

from tasktrail.domain import limits


def deadline_in(timeout: float | None) -> float | None:
    """The deadline on the event loop's clock, or None for no deadline."""
    return None if timeout is None else asyncio.get_running_loop().time() + timeout


def next_wait_s(deadline: float | None) -> float:
    """How long the next request may wait."""
    if deadline is None:
        return limits.DEFAULT_WAIT_S
    return min(max(0, deadline - asyncio.get_running_loop().time()), limits.DEFAULT_WAIT_S)
