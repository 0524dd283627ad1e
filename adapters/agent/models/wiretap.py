"""Seeing each request on its way out of an SDK, to record its very bytes before they are sent."""

import re
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

import httpx2
from pydantic_ai.models import Model
from pydantic_ai.models.wrapper import WrapperModel

from tasktrail.adapters.worker.masking import masked, secrets_in_url, sounds_secret

_HOLDS_A_CONVERSATION = re.compile(rb'"(messages|input|contents)"')
_SHORTEST_SECRET = 8
_TAIL_BYTES = 16_384


@dataclass
class Tap:
    """What has passed between the SDK and the server during one question."""

    record: Callable[[bytes], Awaitable[None]]
    in_body: list[str]
    """The secrets that the model's own settings add to each request."""
    secrets: list[str] = field(default_factory=list)
    has_sent: bool = False
    """Whether the SDK has got as far as sending anything."""
    failure: Exception | None = None
    """Why recording failed. An SDK would report that as a broken connection."""
    tail: bytes = b""
    """The end of the last response. An SDK drops an error that comes with the status 200."""


_current: ContextVar[Tap | None] = ContextVar("tap", default=None)


def _client_of(model: Model) -> Any:
    """The model's HTTP client, if it has one that can be found. No SDK has a public way to it."""
    while isinstance(model, WrapperModel):
        model = model.wrapped
    sdk = model.provider.client if model.provider else None
    of_google = getattr(getattr(sdk, "_api_client", None), "_async_httpx_client", None)
    client = of_google or getattr(sdk, "_client", None)
    return client if hasattr(client, "event_hooks") else None


def attach(model: Model) -> bool:
    """Listen to the model's client. False if it has none, as with gRPC or a test's model."""
    client = _client_of(model)
    if client and _on_request not in client.event_hooks["request"]:
        client.event_hooks["request"].append(_on_request)
        client.event_hooks["response"].append(_on_response)
    return client is not None


@contextmanager
def listening(model: Model, record: Callable[[bytes], Awaitable[None]]) -> Iterator[Tap]:
    extra = (model.settings or {}).get("extra_body")
    named = extra.items() if isinstance(extra, dict) else ()
    in_body = [one for name, one in named if sounds_secret(name) and isinstance(one, str)]
    tap = Tap(record, [one for one in in_body if len(one) >= _SHORTEST_SECRET], in_body)
    token = _current.set(tap)
    try:
        yield tap
    finally:
        _current.reset(token)


async def _on_request(request: httpx2.Request) -> None:
    if (tap := _current.get()) is None:
        return
    tap.has_sent = True
    tap.secrets += secrets_in_url(str(request.url))
    for name, value in request.headers.items():
        if sounds_secret(name):
            tap.secrets += [value, value.rpartition(" ")[2]]
    body = await request.aread()
    # An SDK may also use its client to fetch a token, and that request must not be recorded.
    if _HOLDS_A_CONVERSATION.search(body):
        try:
            await tap.record(masked(body.decode(), tap.in_body).encode() if tap.in_body else body)
        except Exception as error:
            tap.failure = error
            raise


async def _on_response(response: httpx2.Response) -> None:
    if (tap := _current.get()) is None or response.status_code != 200:
        return
    if response.headers.get("content-type", "").startswith("application/json"):
        tap.tail = (await response.aread())[-_TAIL_BYTES:]
    elif isinstance(response.stream, httpx2.AsyncByteStream):
        response.stream = _Overheard(response.stream, tap)


@dataclass
class _Overheard(httpx2.AsyncByteStream):
    stream: httpx2.AsyncByteStream
    tap: Tap

    async def __aiter__(self) -> AsyncIterator[bytes]:
        async for chunk in self.stream:
            self.tap.tail = (self.tap.tail + chunk)[-_TAIL_BYTES:]
            yield chunk

    async def aclose(self) -> None:
        await self.stream.aclose()
