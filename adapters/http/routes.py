"""What each path answers. A command or a query goes to the server as it would from NATS."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable
from functools import cache
from pathlib import Path

import orjson
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import FileResponse, Response, StreamingResponse
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import Receive, Scope, Send

from tasktrail.adapters.http import events, openapi
from tasktrail.adapters.http.authentication import Bearer, FindServer
from tasktrail.adapters.server.codec import encode_error, request_too_large
from tasktrail.adapters.server.shares import Account, Pool, Shares, give_back
from tasktrail.domain import limits
from tasktrail.domain.access.tokens import BAD_TOKEN
from tasktrail.domain.wire.errors import TasktrailError

_CONSOLE = Path(__file__).parent / "console"
_JSON = "application/json"
# With Trusted Types, the browser refuses to parse a string as HTML, except inside the sanitiser.
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types dompurify"
)
HEADERS = [
    ("Content-Security-Policy", _POLICY),
    ("Cross-Origin-Opener-Policy", "same-origin"),
    ("Cross-Origin-Resource-Policy", "same-origin"),
    ("X-Content-Type-Options", "nosniff"),
    ("Referrer-Policy", "no-referrer"),
    ("Cache-Control", "no-store"),
]


def _reply(body: bytes) -> Response:
    if not body.startswith(b'{"error"'):
        return Response(body, media_type=_JSON)
    error = orjson.loads(body)["error"]
    if error.get("reason") == BAD_TOKEN:
        return Response(body, 401, {"WWW-Authenticate": "Bearer"}, _JSON)
    headers = {"Retry-After": "1"} if error["retryable"] else {}
    return Response(body, openapi.STATUSES[error["code"]], headers, _JSON)


def _refuse(request: Request, error: Exception) -> Response:
    if isinstance(error, TasktrailError):
        return _reply(encode_error(error))
    if isinstance(error, HTTPException):
        code = "not_found" if error.status_code == 404 else "invalid"
        message = f"{error.detail}; the API is POST /v1/<namespace>/command/<name> or query/<name>"
        body = {"error": {"code": code, "message": message, "retryable": False}}
        return Response(orjson.dumps(body), error.status_code, error.headers, _JSON)
    return Response(status_code=400)  # The client has gone.


class _Api:
    def __init__(self, find_server: FindServer) -> None:
        self._find_server = find_server
        self._arriving = Pool("the memory for arriving requests", limits.QUEUED_BYTES)
        self._streams = Pool("the open event streams", limits.EVENT_STREAMS)

    def endpoint(self, kind: str) -> Callable[[Request], Awaitable[Response]]:
        async def answer(request: Request) -> Response:
            bearer = Bearer.of(request, self._find_server)
            route = f"{kind}.{request.path_params['name']}"
            return _reply(await bearer.ask(route, await self._body(request, bearer.account())))

        return answer

    async def _body(self, request: Request, account: Account) -> bytes:
        if int(request.headers.get("content-length", 0)) > limits.REQUEST_BYTES:
            raise request_too_large()
        body = bytearray()
        # The bytes may lie partly in the reserve, so each part is given back where it came from.
        held: Counter[tuple[Shares, str]] = Counter()
        try:
            async for chunk in request.stream():
                if len(body) + len(chunk) > limits.REQUEST_BYTES:
                    raise request_too_large()
                shares, name, amount = self._arriving.take(account, len(chunk))
                held[shares, name] += amount
                body += chunk
            return bytes(body)
        finally:
            for (shares, name), amount in held.items():
                shares.give_back(name, amount)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Serve the event stream. As a raw ASGI app, it can count a stream until it closes."""
        request = Request(scope)
        bearer = Bearer.of(request, self._find_server)
        place = self._streams.take(bearer.account())
        try:
            query = events.query_of(request, bearer.server.position)
            body = events.stream(bearer, query, await events.read(bearer, query))
            response = StreamingResponse(
                body, 200, {"X-Accel-Buffering": "no"}, "text/event-stream"
            )
            await response(scope, receive, send)
        finally:
            give_back(place)


@cache
def _description() -> bytes:
    return orjson.dumps(openapi.document())


async def _describe(request: Request) -> Response:
    return Response(await asyncio.to_thread(_description), media_type=_JSON)


async def _console(request: Request) -> Response:
    return FileResponse(_CONSOLE / "index.html")


def application(find_server: FindServer) -> Starlette:
    api = _Api(find_server)
    routes = [
        *(
            Route(f"/v1/{{namespace}}/{kind}/{{name}}", api.endpoint(kind), methods=["POST"])
            for kind in ("command", "query")
        ),
        Route("/v1/{namespace}/events", api, methods=["GET"]),
        Route("/openapi.json", _describe),
        Route("/", _console),
        Mount("/console", StaticFiles(directory=_CONSOLE)),
    ]
    refusals = dict.fromkeys([TasktrailError, HTTPException, ClientDisconnect], _refuse)
    app = Starlette(routes=routes, exception_handlers=refusals)
    app.router.redirect_slashes = False
    return app
