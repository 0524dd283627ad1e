"""Who may do what: roles, teams, tokens, and what an owner's things are to a caller."""

import hashlib
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import lru_cache
from typing import Any, Literal, NamedTuple

from tasktrail.domain import restrictions
from tasktrail.domain.errors import TasktrailError
from tasktrail.domain.events import Body, Event
from tasktrail.domain.messages import Result
from tasktrail.domain.restrictions import Restriction
from tasktrail.domain.times import rfc3339

STREAM = "access"
BAD_TOKEN = "bad_token"
USUAL_WORKER = "worker"
"""The principal that `tasktrail worker` acts as, unless it is given another."""
Role = Literal["worker", "auditor", "admin"]


class RoleGranted(Body, event="access.role_granted"):
    principal: str
    role: Role


class RoleRevoked(Body, event="access.role_revoked"):
    principal: str
    role: Role


class MemberAdded(Body, event="access.member_added"):
    principal: str
    team: str


class MemberRemoved(Body, event="access.member_removed"):
    principal: str
    team: str


class TokenAdded(Body, event="access.token_added"):
    upcasters = (dict,)  # Version 2 adds `parent`.

    digest: str
    principal: str
    name: str
    expires: int | None = None
    parent: str | None = None
    """The digest of the token that added it, with which it ends."""


class TokenRevoked(Body, event="access.token_revoked"):
    digest: str


class Token(NamedTuple):
    principal: str
    name: str
    created: int
    expires: int | None
    parent: str | None

    def is_valid(self, now: int) -> bool:
        return self.expires is None or now < self.expires


class TokenInfo(Result):
    """`token_id` is the first 16 digits of its digest."""

    token_id: str
    principal: str
    name: str
    created_at: datetime
    expires_at: datetime | None


def token_digest(secret: str) -> str:
    """A secret is random and long, so a plain hash hides it."""
    return hashlib.sha256(secret.encode()).hexdigest()


def token_id(digest: str) -> str:
    return digest[:16]


def describe_token(digest: str, token: Token) -> dict[str, Any]:
    named = {"token_id": token_id(digest), "principal": token.principal, "name": token.name}
    return named | {"created_at": rfc3339(token.created), "expires_at": rfc3339(token.expires)}


def destination_of(owner: str) -> str:
    return owner if owner.startswith("team:") else "personal"


@dataclass(frozen=True, slots=True)
class Caller:
    name: str
    parties: frozenset[str]
    """The owners that it acts for: itself, and `team:<id>` for each of its teams."""
    roles: frozenset[Role] = frozenset()
    restriction: Restriction | None = None
    """For code inside a job, the job's. It reads what that implies, and passes it on."""

    @property
    def reader_names(self) -> frozenset[str]:
        """The names by which a restriction can list it. A team's own jobs are no member of it."""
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
        """Who will own what it creates for this destination."""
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


@dataclass(slots=True)
class Access:
    version: int = 0
    roles: dict[str, frozenset[Role]] = field(default_factory=dict)
    teams: dict[str, frozenset[str]] = field(default_factory=dict)
    tokens: dict[str, Token] = field(default_factory=dict)

    @property
    def live(self) -> bool:
        return True

    def apply(self, event: Event) -> None:
        self.version = event.version
        match event.body:
            case RoleGranted(principal=principal, role=role):
                self.roles[principal] = self.roles_of(principal) | {role}
            case RoleRevoked(principal=principal, role=role):
                self.roles[principal] = self.roles_of(principal) - {role}
            case MemberAdded(principal=principal, team=team):
                self.teams[principal] = self.teams_of(principal) | {team}
            case MemberRemoved(principal=principal, team=team):
                self.teams[principal] = self.teams_of(principal) - {team}
            case TokenAdded() as added:
                self.tokens = {d: one for d, one in self.tokens.items() if one.is_valid(event.at)}
                token = Token(added.principal, added.name, event.at, added.expires, added.parent)
                self.tokens[added.digest] = token
            case TokenRevoked(digest=digest):
                del self.tokens[digest]

    def tokens_of(self, principal: str, now: int) -> dict[str, Token]:
        """The valid ones, oldest first."""
        tokens = self.tokens.items()
        return {d: one for d, one in tokens if one.principal == principal and one.is_valid(now)}

    def with_descendants(self, digests: Collection[str]) -> dict[str, Token]:
        """These tokens, those that they added, and so on."""
        found: dict[str, Token] = {}
        for digest, token in self.tokens.items():  # A parent is older, and so comes first.
            if digest in digests or token.parent in found:
                found[digest] = token
        return found

    def roles_of(self, principal: str) -> frozenset[Role]:
        return self.roles.get(principal, frozenset())

    def teams_of(self, principal: str) -> frozenset[str]:
        return self.teams.get(principal, frozenset())

    def admins(self) -> list[str]:
        return [principal for principal, roles in self.roles.items() if "admin" in roles]

    def caller(self, principal: str) -> Caller:
        return _caller(principal, self.teams_of(principal), self.roles_of(principal))

    def acting_for(self, owner: str, restriction: Restriction | None = None) -> Caller:
        """Code inside a job has its owner's reach, and never its owner's roles."""
        caller = _caller(owner, self.teams_of(owner), frozenset())
        return replace(caller, restriction=restriction) if restriction else caller

    def copy(self) -> "Access":
        return Access(self.version, dict(self.roles), dict(self.teams), dict(self.tokens))


@lru_cache(maxsize=4096)
def _caller(name: str, teams: frozenset[str], roles: frozenset[Role]) -> Caller:
    return Caller(name, frozenset([name, *[f"team:{team}" for team in teams]]), roles)
