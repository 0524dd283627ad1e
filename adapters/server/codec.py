"""Decoding a request's bytes to a validated message, and encoding the answer."""

import logging
from typing import Any

import orjson
from pydantic import BaseModel

from tasktrail.adapters.store.blobs import Blobs
from tasktrail.domain import limits
from tasktrail.domain.wire.errors import TasktrailError
from tasktrail.domain.wire.messages import Digest, Message, parse
from tasktrail.domain.wire.values import parse_json

logger = logging.getLogger(__name__)

_SUFFIX = "_blob"
_QUICK_BYTES = 64 * limits.KIB


class _Upload(Message):
    digest: Digest


def is_quick_to_decode(body: bytes) -> bool:
    """Whether `decode` will be brief and need no database."""
    return len(body) <= _QUICK_BYTES and b'_blob"' not in body


def decode(model: type[BaseModel], body: bytes) -> Any:
    return parse(model, _fields(body))


def decode_with_uploads(
    model: type[BaseModel], body: bytes, blobs: Blobs, principal: str
) -> tuple[Any, int]:
    """Decode a message whose `<field>_blob` digests refer to values that were uploaded before.

    Returns the message, and its size with those values.
    """
    fields = _fields(body)
    size = _fill_in(model, fields, len(body), blobs, principal)
    return parse(model, fields), size


def _fields(body: bytes) -> dict[str, Any]:
    if len(body) > limits.REQUEST_BYTES:
        raise request_too_large()
    fields = parse_json(body) if body else {}
    if not isinstance(fields, dict):
        raise TasktrailError("invalid", "the body must be one JSON object")
    return fields


def request_too_large() -> TasktrailError:
    return TasktrailError(
        "too_large", f"a request is {limits.REQUEST_BYTES // limits.MIB} MiB at most"
    )


def _fill_in(
    model: type[BaseModel], fields: dict[str, Any], size: int, blobs: Blobs, principal: str
) -> int:
    for name in model.model_fields:
        sent_as = name + _SUFFIX
        digest = fields.pop(sent_as, None)
        if digest is None:
            continue
        if fields.get(name) is not None:
            raise TasktrailError("invalid", f"send {name} or {sent_as}, and not both", sent_as)
        try:
            digest = parse(_Upload, {"digest": digest}).digest
            text = blobs.uploaded(principal, digest, limits.REQUEST_BYTES)
            size += len(text)
            if size > limits.REQUEST_BYTES:
                raise request_too_large()
            fields[name] = parse_json(text)
        except TasktrailError as error:
            raise TasktrailError(error.code, f"{sent_as}: {error}", sent_as, error.reason) from None
    return size


def encode_result(result: dict[str, Any], position: int) -> bytes:
    return orjson.dumps({"result": result, "position": position})


def encode_error(error: TasktrailError) -> bytes:
    return orjson.dumps({"error": error.to_wire()})


def encode_failure(error: BaseException) -> bytes:
    if isinstance(error, TasktrailError):
        # Shared errors such as `STOPPED` are raised many times, and their tracebacks would keep
        # growing.
        return encode_error(error.with_traceback(None))
    logger.error("a request crashed", exc_info=error)
    message = "the request crashed; the server's log has the cause"
    return encode_error(TasktrailError("internal", message))
