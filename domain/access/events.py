"""Everything that can happen to roles, teams and tokens. It is part of the stored format."""

from tasktrail.domain.access.callers import Role
from tasktrail.domain.log.events import Body, unchanged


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
    upcasters = (unchanged,)  # Version 2 adds `parent`.

    digest: str
    principal: str
    name: str
    expires: int | None = None
    parent: str | None = None
    """The digest of the token that was used to add this one. This one ends when that does."""


class TokenRevoked(Body, event="access.token_revoked"):
    digest: str
