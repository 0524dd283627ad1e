"""Registering the public keys that signatures on nodes are checked against."""

from tasktrail.commands.engine import declare
from tasktrail.commands.engine.requests import Reply
from tasktrail.commands.engine.unit import Unit
from tasktrail.domain import limits
from tasktrail.domain.access.who import ANYONE
from tasktrail.domain.trees import authors
from tasktrail.domain.wire.errors import TasktrailError
from tasktrail.domain.wire.messages import Base64Digest, Command, Done


class RegisterKey(Command):
    """Add an Ed25519 `public_key`, in unpadded base64url, to those that the caller signs with."""

    public_key: Base64Digest


class RevokeKey(RegisterKey):
    """Accept no more nodes that are signed with this key. Those that were appended stay."""


def _keys(unit: Unit) -> list[str]:
    author = unit.find(authors.stream(unit.principal), authors.Author)
    return author.keys if author else []


@declare.command("author.register_key", who=ANYONE, returns=Done)
def register_key(unit: Unit, command: RegisterKey) -> Reply:
    if command.public_key not in (keys := _keys(unit)):
        if len(keys) >= limits.AUTHOR_KEYS:
            message = f"an author has {limits.AUTHOR_KEYS} keys at most; revoke one first"
            raise TasktrailError("too_large", message, "public_key")
        registered = authors.KeyRegistered(public_key=command.public_key)
        unit.emit(authors.stream(unit.principal), registered, unit.principal)
    return {}


@declare.command("author.revoke_key", who=ANYONE, returns=Done)
def revoke_key(unit: Unit, command: RevokeKey) -> Reply:
    if command.public_key not in _keys(unit):
        message = f"{command.public_key} is not among the keys of {unit.principal}"
        raise TasktrailError("not_found", message, "public_key")
    revoked = authors.KeyRevoked(public_key=command.public_key)
    unit.emit(authors.stream(unit.principal), revoked, unit.principal)
    return {}
