"""The timers, kept by owner, so that owners can take turns when many are due."""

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

    def first_due(self, owner: str, now: int) -> str | None:
        first = self._of_owner[owner].first() if owner in self._of_owner else None
        return first[1] if first and first[0][0] <= now else None

    def due_owners(self, now: int, most: int) -> list[str]:
        """Roughly `most` of the owners that have a due timer, the longest overdue first."""
        owners = self._owners.up_to(now, most)
        return sorted(dict.fromkeys(owners), key=lambda owner: self._of_owner[owner].first() or ())

    def up_to(self, now: int, most: int) -> list[str]:
        """Roughly the `most` timers that fire first when owners take turns."""
        owners = self._owners.up_to(now, most)
        each = most // max(1, len(owners)) + 1
        return [name for owner in owners for name in self._of_owner[owner].up_to(now, each)]
