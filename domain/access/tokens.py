"""Bearer tokens for HTTP. The log holds only their digests."""

import hashlib
from datetime import datetime
from typing import Any, NamedTuple

from tasktrail.domain.wire.messages import Result
from tasktrail.domain.wire.times import rfc3339

BAD_TOKEN = "bad_token"


class Token(NamedTuple):
    principal: str
    name: str
    created: int
    expires: int | None
    parent: str | None

    def is_valid(self, now: int) -> bool:
        return self.expires is None or now < self.expires


class TokenInfo(Result):
    """A bearer token, without its secret. `token_id` is the first 16 digits of its digest."""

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
    return {
        "token_id": token_id(digest),
        "principal": token.principal,
        "name": token.name,
        "created_at": rfc3339(token.created),
        "expires_at": rfc3339(token.expires),
    }
