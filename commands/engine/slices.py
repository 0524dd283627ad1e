"""Checking a large request a slice at a time, so that other requests are decided in between."""

from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

from tasktrail.commands.engine.checks import Check
from tasktrail.domain import limits

T = TypeVar("T")

Steps = Generator[Sequence[Check], None, T]
"""Yields after each slice, with the schema checks of that slice.

It records nothing, and keeps no aggregate across a `yield`, since the state changes there.
"""


class Again(Exception):
    """The handler has checked a slice and recorded nothing. The request goes to its line's end."""


class Busy(Exception):
    """The request cannot be decided while this chore is under way. It is decided afterwards."""

    def __init__(self, chore: str) -> None:
        self.chore = chore


@dataclass(slots=True)
class Preparation:
    """How far the checks of a large request have come."""

    world: object
    """What was checked holds only for the writer that checked it."""
    steps: Steps[Any]
    checks: Sequence[Check] = ()
    result: list[Any] = field(default_factory=list)
    """Holds the value that `steps` has returned, once it has."""


def slices(items: Sequence[T]) -> Iterator[Sequence[T]]:
    size = limits.SLICE_ITEMS
    return (items[start : start + size] for start in range(0, len(items), size))


def at_once(steps: Steps[T]) -> T:
    """Run steps that have no schema checks to their end."""
    while True:
        try:
            next(steps)
        except StopIteration as end:
            result: T = end.value
            return result
