"""Bearer tokens for HTTP. Whoever adds one makes up its secret, so the server never sees that."""

from tasktrail.commands.engine import declare
from tasktrail.commands.engine.requests import Decision, Reply
from tasktrail.commands.engine.unit import Unit
from tasktrail.domain import limits
from tasktrail.domain.access import access
from tasktrail.domain.access.events import TokenAdded, TokenRevoked
from tasktrail.domain.access.tokens import BAD_TOKEN, TokenInfo, describe_token, token_id
from tasktrail.domain.access.who import ANYONE, OWNER
from tasktrail.domain.wire import times
from tasktrail.domain.wire.errors import TasktrailError
from tasktrail.domain.wire.messages import Command, Digest, Done, Name, Slug, Timeout

_LINKS_KEPT = 5


class AddToken(Command):
    """Let the secret whose SHA-256 is `digest` act over HTTP as the caller.

    Only an admin can name another `principal`. Make the secret of 32 random bytes or more. A
    token that is added over HTTP ends no later than the one that sent this, and is revoked with it.
    """

    digest: Digest
    name: Name
    principal: Slug | None = None
    expires_in_s: Timeout | None = None


class AddTokenAsBearer(AddToken):
    """What the server makes of an `AddToken` that was sent with the token of this digest."""

    bearer: Digest


class RevokeToken(Command):
    """End one of the caller's tokens and all that it added, at once. An admin can end anyone's."""

    token_id: Name


@declare.command("token.add", who=ANYONE, returns=TokenInfo)
def add(unit: Unit, command: AddToken) -> Reply:
    principal = command.principal or unit.principal
    if principal != unit.principal:
        unit.caller.require("admin", "a token for another principal")
    if same := unit.access.tokens.get(command.digest):
        if (same.principal, same.name) != (principal, command.name):
            raise TasktrailError("conflict", "another token has this digest", "digest")
        return describe_token(command.digest, same)
    if len(unit.access.tokens_of(principal, unit.now)) >= limits.TOKENS:
        message = f"{principal} has {limits.TOKENS} tokens, which is the most; revoke one"
        raise TasktrailError("too_large", message)
    return _add(unit, principal, command)


def add_sign_in_link(unit: Unit, command: AddToken) -> Reply:
    """Each start adds one, so the oldest make room."""
    principal = str(command.principal)
    tokens = unit.access.tokens_of(principal, unit.now)
    links = [digest for digest, token in tokens.items() if token.name == command.name]
    _revoke(unit, links[: 1 - _LINKS_KEPT])
    return _add(unit, principal, command)


def _add(unit: Unit, principal: str, command: AddToken) -> Reply:
    lifetime = command.expires_in_s
    ends = [] if lifetime is None else [unit.now + times.span(lifetime)]
    bearer = command.bearer if isinstance(command, AddTokenAsBearer) else None
    if bearer:
        # It was valid when the request arrived, and may have ended while that was queued.
        parent = unit.access.tokens.get(bearer)
        if parent is None or not parent.is_valid(unit.now):
            message = "the token has expired or was revoked"
            raise TasktrailError("forbidden", message, reason=BAD_TOKEN)
        if parent.expires is not None:
            ends.append(parent.expires)
    added = TokenAdded(
        digest=command.digest,
        principal=principal,
        name=command.name,
        expires=min(ends, default=None),
        parent=bearer,
    )
    unit.emit(access.STREAM, added, principal)
    return describe_token(command.digest, unit.access.tokens[command.digest])


@declare.command("token.revoke", who=OWNER, returns=Done)
def revoke(unit: Unit, command: RevokeToken) -> Reply:
    digests = [
        digest
        for digest, token in unit.access.tokens.items()
        if token_id(digest) == command.token_id and unit.caller.may_change(token.principal)
    ]
    if not digests:
        raise TasktrailError("not_found", f"there is no token {command.token_id!r}", "token_id")
    _revoke(unit, digests)
    return {}


def _revoke(unit: Unit, digests: list[str]) -> None:
    for digest, token in unit.access.with_descendants(digests).items():
        unit.emit(access.STREAM, TokenRevoked(digest=digest), token.principal)


ADD_SIGN_IN_LINK = Decision("serve", AddToken, TokenInfo, add_sign_in_link)
