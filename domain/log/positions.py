"""A set of positions in the log, held as ranges."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator
from itertools import chain
from operator import itemgetter
from typing import Self

Range = tuple[int, int]
"""The first position and the last."""


class Positions:
    def __init__(self, ranges: Iterable[Range] = ()) -> None:
        """The ranges may overlap, and come in any order."""
        self.ranges: list[Range] = []
        for first, last in sorted(ranges):
            self.append(first, last)

    @classmethod
    def of(cls, positions: Iterable[int]) -> Self:
        return cls((position, position) for position in positions)

    def append(self, first: int, last: int) -> None:
        """Add a range that begins at or after all those before it."""
        if self.ranges and first <= self.ranges[-1][1] + 1:
            self.ranges[-1] = (self.ranges[-1][0], max(last, self.ranges[-1][1]))
        elif first <= last:
            self.ranges.append((first, last))

    def _range_of(self, position: int) -> Range | None:
        index = bisect_right(self.ranges, position, key=itemgetter(0)) - 1
        return self.ranges[index] if index >= 0 and position <= self.ranges[index][1] else None

    def first_outside(self, other: "Positions") -> int | None:
        """The lowest of these positions that `other` lacks."""
        for first, last in self.ranges:
            covering = other._range_of(first)
            if covering is None:
                return first
            if covering[1] < last:
                return covering[1] + 1
        return None

    def __contains__(self, position: int) -> bool:
        return self._range_of(position) is not None

    def __iter__(self) -> Iterator[int]:
        return chain.from_iterable(range(first, last + 1) for first, last in self.ranges)

    def __bool__(self) -> bool:
        return bool(self.ranges)
