"""Bearer tokens for HTTP. Whoever adds one makes up its secret, so the server never sees that."""

from tasktrail.commands.requests import Reply
from tasktrail.commands.unit import Unit
from tasktrail.domain import access, limits, times
from tasktrail.domain.errors import TasktrailError
from tasktrail.domain.messages import Command, Digest, Name, Slug, Timeout

_LINKS_KEPT = 5


class AddToken(Command):
    """Let the secret whose SHA-256 is `digest` act over HTTP as the caller.

    Only an admin can name another `principal`. Make the secret of 32 random bytes or more.
    """

    digest: Digest
    name: Name
    principal: Slug | None = None
    expires_in_s: Timeout | None = None


class RevokeToken(Command):
    """End one of the caller's tokens, at once. An admin can end anyone's."""

    token_id: Name


def add(unit: Unit, command: AddToken) -> Reply:
    principal = command.principal or unit.principal
    if principal != unit.principal:
        unit.caller.require("admin", "a token for another principal")
    if same := unit.world.access.tokens.get(command.digest):
        if (same.principal, same.name) != (principal, command.name):
            raise TasktrailError("conflict", "another token has this digest", "digest")
        return access.describe_token(command.digest, same)
    if len(unit.world.access.tokens_of(principal, unit.now)) >= limits.TOKENS:
        message = f"{principal} has {limits.TOKENS} tokens, which is the most; revoke one"
        raise TasktrailError("too_large", message)
    return _add(unit, principal, command)


def add_sign_in_link(unit: Unit, command: AddToken) -> Reply:
    """Each start adds one, so the oldest make room."""
    principal = str(command.principal)
    tokens = unit.world.access.tokens_of(principal, unit.now)
    links = [digest for digest, token in tokens.items() if token.name == command.name]
    for digest in links[: 1 - _LINKS_KEPT]:
        unit.emit(access.STREAM, access.TokenRevoked(digest=digest), principal)
    return _add(unit, principal, command)


def _add(unit: Unit, principal: str, command: AddToken) -> Reply:
    lifetime = command.expires_in_s
    added = access.TokenAdded(
        digest=command.digest,
        principal=principal,
        name=command.name,
        expires=None if lifetime is None else unit.now + times.span(lifetime),
    )
    unit.emit(access.STREAM, added, principal)
    return access.describe_token(command.digest, unit.world.access.tokens[command.digest])


def revoke(unit: Unit, command: RevokeToken) -> Reply:
    doomed = [
        (digest, token.principal)
        for digest, token in unit.world.access.tokens.items()
        if access.token_id(digest) == command.token_id and unit.caller.may_change(token.principal)
    ]
    if not doomed:
        raise TasktrailError("not_found", f"there is no token {command.token_id!r}", "token_id")
    for digest, principal in doomed:
        unit.emit(access.STREAM, access.TokenRevoked(digest=digest), principal)
    return {}
