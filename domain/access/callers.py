"""Who is asking, and what that lets them read and change."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from tasktrail.domain.log import restrictions
from tasktrail.domain.log.events import Event
from tasktrail.domain.log.restrictions import Restriction
from tasktrail.domain.wire.errors import TasktrailError

Role = Literal["worker", "auditor", "eraser", "admin"]


def destination_of(owner: str) -> str:
    return owner if owner.startswith("team:") else "personal"


@dataclass(frozen=True, slots=True)
class Caller:
    name: str
    parties: frozenset[str]
    """The owners that the caller acts for: itself, and `team:<id>` for each of its teams."""
    roles: frozenset[Role] = frozenset()
    restriction: Restriction | None = None
    """The job's restriction, if the caller is code inside a job.

    Such code may read whatever the restriction implies, and what it creates inherits it.
    """

    @property
    def reader_names(self) -> frozenset[str]:
        """The names under which a restriction can list this caller.

        A job that a team owns acts as the team itself, so it gets no name as a member.
        """
        teams = () if self.name.startswith("team:") else self.parties - {self.name}
        return self.parties | {restrictions.member(self.name, team) for team in teams}

    def has(self, role: Role) -> bool:
        return role in self.roles or "admin" in self.roles

    def require(self, role: Role, action: str) -> None:
        if not self.has(role):
            message = (
                f"{action} needs the {role} role, which {self.name} does not have; "
                f"an admin gives it with `tasktrail access grant {self.name} {role}`"
            )
            raise TasktrailError("forbidden", message)

    def may_read(self, owner: str | None, restriction: Restriction | None = None) -> bool:
        if restriction is None:
            return owner in self.parties or self.has("auditor")
        names = self.reader_names
        return self.has("auditor") or all(
            not names.isdisjoint(readers) or restrictions.implies(self.restriction, readers)
            for readers in restriction
        )

    def may_see(self, event: Event) -> bool:
        return self.may_read(event.owner, event.restriction)

    def owner_for(self, destination: str | None, field: str = "destination") -> str:
        """Return who will own what the caller creates at this destination."""
        owner = self.name if destination in (None, "personal") else str(destination)
        if owner not in self.parties:
            raise TasktrailError("forbidden", f"{self.name} is not a member of {owner}", field)
        return owner

    def may_change(self, owner: str, restriction: Restriction | None = None) -> bool:
        if restriction and not self.may_read(owner, restriction):
            return False
        return owner in self.parties or self.has("admin")

    def is_among(self, parties: Iterable[str]) -> bool:
        return not self.parties.isdisjoint(parties)
