"""Splitting the events of `audit.why` into chains that can be read from top to bottom."""

from collections import deque
from typing import Any, NamedTuple

Described = dict[str, Any]


class Branch(NamedTuple):
    effect: Described
    """The event of which this chain is a further cause. For the first chain, its own start."""
    events: list[Described]
    joins: int | None
    """The position at which it meets an earlier chain."""


def branches(events: list[Described]) -> list[Branch]:
    """The chain of direct causes comes first. Each event is in one chain."""
    left = {event["position"]: event for event in events}
    listed = set(left)
    starts = deque([(events[0], events[0]["position"])])
    found = []
    while starts:
        effect, position = starts.popleft()
        chain = []
        while event := left.pop(position, None):
            chain.append(event)
            starts.extend((event, other) for other in event.get("other_causes", ()))
            position = event["cause"]
        if chain:
            found.append(Branch(effect, chain, position if position in listed else None))
    return found
