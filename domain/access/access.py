"""The access aggregate: every principal's roles and teams, and the tokens."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from functools import lru_cache

from tasktrail.domain.access.callers import Caller, Role
from tasktrail.domain.access.events import (
    MemberAdded,
    MemberRemoved,
    RoleGranted,
    RoleRevoked,
    TokenAdded,
    TokenRevoked,
)
from tasktrail.domain.access.tokens import Token
from tasktrail.domain.log.events import Event
from tasktrail.domain.log.restrictions import Restriction

STREAM = "access"
USUAL_WORKER = "worker"
"""The principal that `tasktrail worker` acts as, unless it is given another."""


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
                self.tokens = {
                    digest: token
                    for digest, token in self.tokens.items()
                    if token.is_valid(event.at)
                }
                token = Token(added.principal, added.name, event.at, added.expires, added.parent)
                self.tokens[added.digest] = token
            case TokenRevoked(digest=digest):
                del self.tokens[digest]

    def tokens_of(self, principal: str, now: int) -> dict[str, Token]:
        """Return the principal's valid tokens by digest, oldest first."""
        return {
            digest: token
            for digest, token in self.tokens.items()
            if token.principal == principal and token.is_valid(now)
        }

    def with_descendants(self, digests: Collection[str]) -> dict[str, Token]:
        """Return these tokens, the tokens that were added with them, and so on down."""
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
        """Return the caller that a job's code acts as: its owner, with teams but no roles."""
        caller = _caller(owner, self.teams_of(owner), frozenset())
        return replace(caller, restriction=restriction) if restriction else caller

    def copy(self) -> "Access":
        return Access(self.version, dict(self.roles), dict(self.teams), dict(self.tokens))


@lru_cache(maxsize=4096)
def _caller(name: str, teams: frozenset[str], roles: frozenset[Role]) -> Caller:
    return Caller(name, frozenset([name, *[f"team:{team}" for team in teams]]), roles)
