"""The HTTP API of a server in this process, on a real port."""

from contextlib import asynccontextmanager

import httpx2

from tasktrail.adapters.cli.access.tokens import new_secret
from tasktrail.adapters.http.listening import listen, serving_http
from tasktrail.domain.access.tokens import token_digest
from tests.support.direct_wire import wire_to


class Api:
    def __init__(self, wire, url, http):
        self.wire, self.url, self.http = wire, url, http

    async def headers_of(self, principal, **options):
        secret = new_secret()
        await self.wire.do(principal, "token.add", digest=token_digest(secret), name="n", **options)
        return {"Authorization": f"Bearer {secret}"}

    async def post(self, headers, route, fields=None, **options):
        path = f"/v1/default/{route.replace('.', '/', 1)}"
        return await self.http.post(path, headers=headers, json=fields, **options)


@asynccontextmanager
async def api_on(db):
    with listen("127.0.0.1", 0) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        async with (
            wire_to(db) as wire,
            serving_http(listener, {"default": wire.server}.get),
            httpx2.AsyncClient(base_url=url, timeout=90, trust_env=False) as http,
        ):
            yield Api(wire, url, http)
