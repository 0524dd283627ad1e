"""Whom a job works for: its own owner, tags and tree, and those of everything that started it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from tasktrail.domain.usage.budgets import Coverage


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Lineage:
    """A linked list from a job outwards. Jobs share the part of it that they have in common."""

    owner: str
    tags: Mapping[str, str]
    tree_id: str | None
    outer: "Lineage | None"

    def levels(self) -> Iterator["Lineage"]:
        level: Lineage | None = self
        while level:
            yield level
            level = level.outer

    def is_within(self, covers: Coverage) -> bool:
        """Whether this one level is work that a budget is for."""
        if covers.tree_id:
            return covers.tree_id == self.tree_id
        has_tags = (covers.tags or {}).items() <= self.tags.items()
        return has_tags and covers.owner in (None, self.owner)


def below(
    outer: Lineage | None, owner: str, tags: Mapping[str, str], tree_id: str | None
) -> Lineage:
    """The lineage of a job that `outer` has started. A level that says nothing new is left out."""
    if outer and tree_id is None and (outer.owner, outer.tags) == (owner, tags):
        return outer
    return Lineage(owner, tags, tree_id, outer)
