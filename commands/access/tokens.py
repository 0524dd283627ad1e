"""Bearer tokens for HTTP. The client makes up the secret, and sends only its digest."""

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
    """Add an HTTP token that acts as the caller. `digest` is the SHA-256 of its secret.

    Only an admin can name another `principal`. Use at least 32 random bytes for the secret. If this
    command is itself sent with a token, the new token expires no later than that one, and is
    revoked together with it.
    """

    digest: Digest
    name: Name
    principal: Slug | None = None
    expires_in_s: Timeout | None = None


class AddTokenAsBearer(AddToken):
    """An `AddToken` that came over HTTP. `bearer` is the digest of the token that sent it."""

    bearer: Digest


class RevokeToken(Command):
    """Revoke one of the caller's tokens, and every token that was added with it.

    It takes effect at once. An admin can revoke anyone's token.
    """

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
    """Each start of the server adds a sign-in link, so the oldest ones are revoked."""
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
        # The sender's token was valid on arrival, but may have ended while the request was queued.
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
