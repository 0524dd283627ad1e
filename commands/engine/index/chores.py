"""The chores that are under way, and the jobs that they are still to spawn."""

from typing import NamedTuple

from tasktrail.commands.engine.index.counts import Counts
from tasktrail.domain.log.chores import Chore, Kind


class Tracked(NamedTuple):
    position: int
    kind: Kind
    owner: str
    root_id: str
    coming: dict[str, int]


class Chores:
    def __init__(self) -> None:
        self.live: dict[str, Tracked] = {}
        self.coming_of_owner = Counts()
        self.coming_under = Counts()
        """By root job."""

    def track(self, chore: Chore) -> None:
        if before := self.live.pop(chore.stream, None):
            self._count(before, -1)
        if chore.live:
            now = Tracked(chore.position, chore.kind, chore.owner, chore.root_id, {**chore.coming})
            self.live[chore.stream] = now
            self._count(now, 1)

    def _count(self, chore: Tracked, sign: int) -> None:
        for owner, count in chore.coming.items():
            self.coming_of_owner.change(owner, sign * count)
            self.coming_under.change(chore.root_id, sign * count)

    def oldest_first(self, kind: Kind | None = None) -> list[str]:
        found = [name for name, chore in self.live.items() if kind in (None, chore.kind)]
        return sorted(found, key=lambda name: self.live[name].position)
