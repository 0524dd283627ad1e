"""Finding out who has sent a request, from its bearer token.

There are no cookies, so a page of another site cannot send a request in a user's name.
"""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass

from starlette.requests import Request

from tasktrail.adapters.server.server import Server
from tasktrail.adapters.server.shares import Account
from tasktrail.domain.access.tokens import BAD_TOKEN, token_digest
from tasktrail.domain.wire.errors import TasktrailError

FindServer = Callable[[str], Server | None]
"""Finds a namespace's server. It raises `unavailable` if another process is the writer."""


def _bad_token(message: str) -> TasktrailError:
    return TasktrailError("forbidden", message, reason=BAD_TOKEN)


_UNKNOWN = "the token is unknown in this namespace, has expired or was revoked"


@dataclass(frozen=True)
class Bearer:
    """The holder of a token. The token is checked again at each use, since it can be revoked."""

    server: Server
    digest: str

    @classmethod
    def of(cls, request: Request, find_server: FindServer) -> "Bearer":
        if request.headers.get("sec-fetch-site") in ("cross-site", "same-site"):
            message = "a page of another origin may not use this API"
            raise TasktrailError("forbidden", message, reason="cross_site")
        scheme, _, secret = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer":
            raise _bad_token("send `Authorization: Bearer TOKEN`; see `tasktrail token create`")
        server = find_server(request.path_params["namespace"])
        if server is None:
            raise _bad_token(_UNKNOWN)
        bearer = cls(server, token_digest(secret.strip()))
        bearer.principal()
        return bearer

    def principal(self) -> str:
        token = self.server.access.tokens.get(self.digest)
        if token is None or not token.is_valid(self.server.clock()):
            raise _bad_token(_UNKNOWN)
        return token.principal

    def account(self) -> Account:
        return self.server.admission.account(self.server.access, self.principal(), "", None)

    async def ask(self, route: str, body: bytes) -> bytes:
        reply: asyncio.Future[bytes] = asyncio.get_running_loop().create_future()
        self.server.handle(self.principal(), route, body, reply.set_result, self.digest)
        del body  # A wait must not keep its padding.
        answer = await asyncio.shield(reply)
        self.server.counters.count_reply(answer)
        if route.startswith("query."):
            # A query can wait for a minute, and the token be revoked meanwhile.
            self.principal()
        return answer
