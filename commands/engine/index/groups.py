"""Ordered sets by key. A key is removed when its set is empty, so memory does not grow."""

from collections.abc import Hashable
from typing import Generic, TypeVar

M = TypeVar("M", bound=Hashable)


class Groups(Generic[M]):
    """Each member is in one group at most."""

    def __init__(self) -> None:
        self._members: dict[str, dict[M, None]] = {}
        self._group: dict[M, str] = {}
        self._names: dict[str, str] = {}
        """So that all members of a group share one copy of its name."""

    def place(self, member: M, group: str | None) -> None:
        """Move the member to this group, or out of all groups if it is None."""
        former = self._group.get(member)
        if former == group:
            return
        if former is not None:
            del self._group[member], self._members[former][member]
            if not self._members[former]:
                del self._members[former], self._names[former]
        if group is not None:
            self._group[member] = self._names.setdefault(group, group)
            self._members.setdefault(group, {})[member] = None

    def of(self, group: str) -> list[M]:
        return list(self._members.get(group, ()))

    def group_of(self, member: M) -> str | None:
        return self._group.get(member)

    def size(self, group: str) -> int:
        return len(self._members.get(group, ()))

    def sizes(self) -> dict[str, int]:
        """Another thread may call this, so it works on a copy."""
        return {group: len(members) for group, members in self._members.copy().items()}

    def everyone(self) -> list[M]:
        return list(self._group)
