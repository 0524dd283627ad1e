"""Calling the server: retries, large values and errors, over any transport."""

import asyncio
import base64
import hashlib
import logging
import random
import secrets
import time
from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from typing import Any, Protocol, TypeVar

import orjson
from cachetools import LRUCache

from tasktrail.adapters.client import tracing
from tasktrail.adapters.client.context_cache import CachedContext
from tasktrail.domain import limits
from tasktrail.domain.access import quotas
from tasktrail.domain.wire.errors import TasktrailError
from tasktrail.domain.wire.messages import Message, parse
from tasktrail.domain.wire.values import checked

logger = logging.getLogger(__name__)

Fields = dict[str, Any]
T = TypeVar("T")

_BLOB_FIELDS = [
    (name, f"{name}_blob") for name in ("input", "output", "value", "content", "overrides")
]


class Transport(Protocol):
    @property
    def max_body(self) -> int: ...

    def send(self, route: str, body: bytes, wait_s: float = 0) -> Awaitable[bytes]:
        """Send a request and return its reply. `wait_s` is how long the server may hold it."""


class Source(Protocol):
    """Something to read from: a connection, or a job's lease, which reads as the job's owner."""

    contexts: LRUCache[tuple[str, str], CachedContext]

    async def query(self, name: str, fields: Fields, wait_s: float = 0) -> Any: ...

    async def download(self, ref: Fields) -> bytes: ...

    async def upload(self, data: bytes) -> str: ...


def validated(model: type[Message], fields: Fields) -> Fields:
    """Validate the fields as the server would. Encoding them first could hide a bad value."""
    return parse(model, fields).model_dump(exclude_defaults=True)


def new_command_id() -> str:
    """128 random bits in few characters, since every event of the command stores the id."""
    return secrets.token_urlsafe(16)


def with_command_id(model: type[Message], fields: Fields) -> Fields:
    """Validate the fields and add an id, so the command happens once however often it is sent."""
    return {"command_id": new_command_id(), **validated(model, fields)}


async def with_values(item: Fields, download: Callable[[Fields], Awaitable[bytes]]) -> Fields:
    """Download the large values of a result: each `x_blob` becomes the value of `x`."""
    for name, blob in _BLOB_FIELDS:
        if ref := item.get(blob):
            item[name], item[blob] = orjson.loads(await download(ref)), None
    return item


async def once_more_if_lost(upload_and_send: Callable[[], Awaitable[T]]) -> T:
    """An erasure deletes every upload, also one whose command is still on its way."""
    try:
        return await upload_and_send()
    except TasktrailError as error:
        if error.reason != "upload_missing":
            raise
    return await upload_and_send()


class Connection:
    def __init__(
        self,
        transport: Transport,
        retry_for_s: float | None,
        is_gone: Callable[[], bool] = lambda: False,
    ) -> None:
        """A retryable failure is retried for `retry_for_s` seconds, or for ever if that is None.

        Retrying stops early once `is_gone` says that the server will not come back.
        """
        self._transport = transport
        self._retry_for_s = retry_for_s
        self._is_gone = is_gone
        self._quiet_until = 0.0
        self.unanswered_bytes = 0
        self.contexts: LRUCache[tuple[str, str], CachedContext] = LRUCache(
            limits.CACHED_CONTEXT_BYTES, getsizeof=lambda context: context.size
        )

    async def call(self, route: str, fields: Fields, wait_s: float = 0) -> Any:
        """Like `exchange`, but return only the reply's result."""
        return (await self.exchange(route, fields, wait_s))["result"]

    async def query(self, name: str, fields: Fields, wait_s: float = 0) -> Any:
        given = {field: checked(value, field) for field, value in fields.items()}
        return await self.call(f"query.{name}", given, wait_s)

    async def command(self, name: str, /, **fields: Any) -> Fields:
        """Send a command under a new id, so that it happens once, and return its result."""
        result: Fields = (await self.request("command", name, fields))["result"]
        return result

    async def request(self, kind: str, name: str, fields: Mapping[str, Any]) -> Fields:
        """Check and send a command or query that a user has named, and return the whole reply."""
        if not name.replace(".", "").replace("_", "").isalnum():
            raise TasktrailError("invalid", f"there is no {kind} {name!r}", reason="unknown_name")
        sent = {field: checked(value, field) for field, value in fields.items()}
        if kind == "command" and name != "worker.claim" and sent.get("command_id") is None:
            sent["command_id"] = new_command_id()
        may_wait = name.endswith((".wait", ".claim", ".heartbeat")) or (
            "timeout_s" in sent and kind == "query"
        )
        return await self.exchange(f"{kind}.{name}", sent, limits.WAIT_S if may_wait else 0)

    def retrying_forever(self) -> "Connection":
        """A connection on the same transport that waits for the server as long as it takes."""
        return Connection(self._transport, None, self._is_gone)

    def exchange(self, route: str, fields: Fields, wait_s: float = 0) -> Awaitable[Fields]:
        """Send a request until it is answered, and return the whole reply.

        `fields` must be valid JSON values, and safe to send more than once.
        """
        return (self._traced if tracing.is_on() else self._exchange)(route, fields, wait_s)

    async def _traced(self, route: str, fields: Fields, wait_s: float) -> Fields:
        with tracing.request(route) as traceparent:
            if traceparent and not fields.get("traceparent"):
                fields = fields | {"traceparent": traceparent}
            return await self._exchange(route, fields, wait_s)

    async def _exchange(self, route: str, fields: Fields, wait_s: float) -> Fields:
        body = orjson.dumps(fields)
        if (size := len(body)) > self._transport.max_body:
            return await once_more_if_lost(partial(self._with_uploads, route, fields, size, wait_s))
        return await self._send(route, body, wait_s)

    async def _with_uploads(self, route: str, fields: Fields, size: int, wait_s: float) -> Fields:
        return await self._send(route, await self._upload_large_fields(route, fields, size), wait_s)

    async def _send(self, route: str, body: bytes, wait_s: float) -> Fields:
        failing_since = None
        delay = 0.02
        while True:
            self.unanswered_bytes += len(body)
            try:
                reply: Fields = orjson.loads(await self._transport.send(route, body, wait_s))
                if "error" not in reply:
                    return reply
                raise TasktrailError.from_wire(reply["error"])
            except TasktrailError as error:
                failing_since = failing_since or time.monotonic()
                if not (error.retryable and self._should_retry(failing_since, error)):
                    raise
            finally:
                self.unanswered_bytes -= len(body)
            await asyncio.sleep(delay * random.uniform(0.5, 1))
            delay = min(2 * delay, 0.5)

    def _should_retry(self, failing_since: float, error: TasktrailError) -> bool:
        # A quota can stay full for days, so tell the caller now.
        if self._is_gone() or error.reason == quotas.REASON:
            return False
        failing_s = time.monotonic() - failing_since
        if self._retry_for_s is not None:
            return failing_s < self._retry_for_s
        if failing_s > 2 and time.monotonic() > self._quiet_until:
            logger.warning("%s; still trying", error)
            self._quiet_until = time.monotonic() + 60
        return True

    async def _upload_large_fields(self, route: str, fields: Fields, size: int) -> bytes:
        """Upload the largest fields, until the rest fits in one message."""
        if size > limits.REQUEST_BYTES:
            message = f"the request has {size:,} bytes, and {limits.REQUEST_BYTES:,} is the most"
            raise TasktrailError("too_large", message)
        if route == "command.blob.put":
            raise TasktrailError(
                "too_large", "large values need a NATS max_payload of 1 MiB or more"
            )
        fields = dict(fields)
        job_id = fields.get("job_id") if route.startswith("command.lease.") else None
        texts = {name: orjson.dumps(value) for name, value in fields.items()}
        for name in sorted(texts, key=lambda name: -len(texts[name])):
            del fields[name]
            fields[f"{name}_blob"] = await self.upload(texts[name], job_id)
            if len(body := orjson.dumps(fields)) <= self._transport.max_body:
                break
        return body

    async def upload(self, whole: bytes, job_id: str | None = None) -> str:
        """Store bytes as a blob, and return their digest. A worker names the job they are for."""
        job = {"job_id": job_id} if job_id else {}
        digest = hashlib.sha256(whole).hexdigest()
        for part, start in enumerate(range(0, len(whole), limits.BLOB_PART_BYTES)):
            data = base64.b64encode(whole[start : start + limits.BLOB_PART_BYTES]).decode()
            await self.call(
                "command.blob.put", {**job, "digest": digest, "part": part, "data": data}
            )
        return digest

    async def fill_in(self, item: Fields, lease: Fields | None = None) -> Fields:
        return await with_values(item, lambda ref: self.download(ref, lease))

    async def download(self, ref: Fields, lease: Fields | None = None) -> bytes:
        wanted = {"digest": ref["digest"], "position": ref["position"], **(lease or {})}
        data = bytearray()
        for part in range(-(-ref["size"] // limits.BLOB_PART_BYTES)):
            data += base64.b64decode(
                (await self.call("query.blob.get", {**wanted, "part": part}))["data"]
            )
        if hashlib.sha256(data).hexdigest() != ref["digest"]:
            raise TasktrailError(
                "internal", f"blob {ref['digest']} is damaged; run `tasktrail audit verify`"
            )
        return bytes(data)
