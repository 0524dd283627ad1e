"""Decoding a request's bytes to a validated message, and encoding the answer."""

import gc
import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, get_args, get_origin

import jiter
import orjson
from pydantic import BaseModel

from tasktrail.domain import limits
from tasktrail.domain.wire import values
from tasktrail.domain.wire.errors import TasktrailError
from tasktrail.domain.wire.messages import Digest, Message, parse
from tasktrail.domain.wire.values import parse_json
from tasktrail.domain.wire.weights import Weight, weigh

logger = logging.getLogger(__name__)

TINY_BYTES = 512
"""A body up to this size is not worth weighing."""

_SUFFIX = "_blob"
_QUICK_BYTES = 64 * limits.KIB
_QUICK_MARKS = 4_000
_HEAD_BYTES = 4 * limits.KIB
_MARKS_BESIDE_VALUES = 2 * limits.MIB
_GROWTH_OF_A_LIST = 4
"""The items of a list become messages, and then jobs, nodes or tasks with their events."""


class _Upload(Message):
    digest: Digest


def is_light(body: bytes) -> bool:
    """Whether parsing and validating it is brief enough for the event loop."""
    size = len(body)
    return size <= _QUICK_MARKS or (size <= _QUICK_BYTES and weigh(body).marks <= _QUICK_MARKS)


def is_quick_to_decode(body: bytes) -> bool:
    """Whether `decode` will be brief and need no database."""
    return (len(body) <= _QUICK_MARKS or is_light(body)) and b'_blob"' not in body


def decode(model: type[BaseModel], body: bytes) -> Any:
    return parse(model, _fields(body))


def first_fields(body: bytes) -> dict[str, Any]:
    """The fields at the start of a body, unchecked. They tell whose shares pay for the rest."""
    try:
        fields = jiter.from_json(body[:_HEAD_BYTES], partial_mode=True)
    except ValueError:
        return {}
    return fields if isinstance(fields, dict) else {}


def memory_of(model: type[BaseModel], body: bytes) -> int:
    """What the body will take once it is decoded. It is refused if it is surely too large."""
    if len(body) > limits.REQUEST_BYTES:
        raise request_too_large()
    weight, names = weigh(body), _value_fields(model)
    if _list_fields(model):
        return weight.memory * _GROWTH_OF_A_LIST
    if names and weight.marks > len(names) * limits.VALUE_BYTES + _MARKS_BESIDE_VALUES:
        raise values.too_large().refusal(names[0])
    return weight.memory


def memory_of_upload(model: type[BaseModel], name: str, weight: Weight) -> int:
    """As `memory_of`, for the upload that holds one field."""
    if name in _value_fields(model) and weight.marks > limits.VALUE_BYTES:
        raise values.too_large().refusal(name)
    return weight.memory * (_GROWTH_OF_A_LIST if name in _list_fields(model) else 1)


@cache
def _value_fields(model: type[BaseModel]) -> list[str]:
    return [
        name
        for name, field in model.model_fields.items()
        if any(getattr(rule, "func", None) is values.plain for rule in field.metadata)
    ]


@cache
def _list_fields(model: type[BaseModel]) -> list[str]:
    return [name for name, field in model.model_fields.items() if _has_list(field.annotation)]


def _has_list(annotation: Any) -> bool:
    return get_origin(annotation) is list or any(map(_has_list, get_args(annotation)))


def read_fields(model: type[BaseModel], body: bytes) -> tuple[dict[str, Any], int, int]:
    """Parse a body. Returns its fields, its size, and the memory that the fields take."""
    with _collector_paused():
        fields = _fields(body)
    try:
        unpadded = orjson.dumps(fields)
    except TypeError:
        unpadded = body  # Validation will name the bad value.
    return fields, len(body), memory_of(model, min(body, unpadded, key=len))


def take_uploads(model: type[BaseModel], fields: dict[str, Any]) -> dict[str, str]:
    """Remove each `<field>_blob`, and return the digests by the names of their fields."""
    named = {}
    for name in model.model_fields:
        sent_as = name + _SUFFIX
        digest = fields.pop(sent_as, None)
        if digest is None:
            continue
        if fields.get(name) is not None:
            raise TasktrailError("invalid", f"send {name} or {sent_as}, and not both", sent_as)
        with _about_upload(name):
            named[name] = parse(_Upload, {"digest": digest}).digest
    return named


def decode_with_uploads(
    model: type[BaseModel],
    fields: dict[str, Any],
    size: int,
    named: dict[str, str],
    read: Callable[[str, int], bytes],
) -> Any:
    """Fill in the uploads and validate. `read` takes a digest and the most bytes to read."""
    try:
        for name, digest in named.items():
            with _about_upload(name):
                text = read(digest, limits.REQUEST_BYTES)
                size += len(text)
                if size > limits.REQUEST_BYTES:
                    raise request_too_large()
            memory_of_upload(model, name, weigh(text))
            with _about_upload(name), _collector_paused():
                fields[name] = parse_json(text)
        with values.without_copies():
            return parse(model, fields)
    finally:
        # The caller still has the dictionary, and a traceback could keep it for longer.
        fields.clear()


@contextmanager
def _about_upload(name: str) -> Iterator[None]:
    sent_as = name + _SUFFIX
    try:
        yield
    except TasktrailError as error:
        raise TasktrailError(error.code, f"{sent_as}: {error}", sent_as, error.reason) from None


@contextmanager
def _collector_paused() -> Iterator[None]:
    """The parser holds the GIL throughout, and collections would make that three times as long."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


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
