"""The timers, kept by owner, so that owners can take turns when many are due."""

from collections import deque
from collections.abc import Iterator

from tasktrail.commands.engine.index.keyed_heap import KeyedHeap

Rank = tuple[int, int]
"""When a timer is due, and a position that breaks ties."""


class Timers:
    def __init__(self) -> None:
        self._of_owner: dict[str, KeyedHeap] = {}
        self._owners = KeyedHeap()
        """Each owner, by the rank of its first timer."""

    def __len__(self) -> int:
        return sum(map(len, self._of_owner.values()))

    def set(self, owner: str, name: str, rank: Rank) -> None:
        if owner not in self._of_owner:
            self._of_owner[owner] = KeyedHeap()
        self._of_owner[owner].set(name, rank)
        self._rank(owner)

    def discard(self, owner: str, name: str) -> None:
        if owner in self._of_owner:
            self._of_owner[owner].discard(name)
            self._rank(owner)

    def _rank(self, owner: str) -> None:
        if first := self._of_owner[owner].first():
            self._owners.set(owner, first[0])
        else:
            del self._of_owner[owner]
            self._owners.discard(owner)

    def first(self) -> tuple[Rank, str] | None:
        first = self._owners.first()
        return self._of_owner[first[1]].first() if first else None

    def _first_due(self, owner: str, now: int) -> tuple[Rank, str] | None:
        first = self._of_owner[owner].first() if owner in self._of_owner else None
        return first if first and first[0][0] <= now else None

    def up_to(self, now: int, most: int) -> list[str]:
        """Roughly the `most` timers that `in_turn` will give first."""
        owners = self._owners.up_to(now, most)
        each = most // max(1, len(owners)) + 1
        return [name for owner in owners for name in self._of_owner[owner].up_to(now, each)]

    def in_turn(self, now: int, most_owners: int) -> Iterator[str]:
        """Yield a due timer of each owner in turn. The caller must end or move each one."""
        while owners := self._owners.up_to(now, most_owners):
            turns = deque(sorted(owners, key=lambda owner: self._first_due(owner, now) or ()))
            while turns:
                if first := self._first_due(owner := turns.popleft(), now):
                    yield first[1]
                    turns.append(owner)
