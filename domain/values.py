"""JSON values: what is allowed, and when two are the same."""

import dataclasses
import hashlib
import math
import re
from collections.abc import Awaitable, Iterable, Mapping
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from pathlib import PurePath
from typing import Any
from uuid import UUID

import jiter
import orjson
import rfc8785
from pydantic import AnyUrl, BaseModel
from pydantic_core import to_jsonable_python

from tasktrail.domain import limits
from tasktrail.domain.errors import Code, TasktrailError, shorten

_SPELLED_AS_TEXT = (date, time, timedelta, UUID, Decimal, PurePath, AnyUrl)


class BadValue(ValueError):
    """Something that JSON cannot carry exactly. The path is filled in on the way out."""

    def __init__(self, problem: str, code: Code = "invalid") -> None:
        super().__init__(problem)
        self.code = code
        self.path: list[str | int] = []

    def at(self, *path: str | int) -> "BadValue":
        self.path = list(path)
        return self

    def refusal(self, *where: str | int) -> TasktrailError:
        field = spell_path([*where, *self.path])
        return TasktrailError(self.code, f"{field or 'the request'} {self}", field or None)


def spell_path(path: Iterable[str | int]) -> str:
    parts = (f"[{part}]" if isinstance(part, int) else f".{part}" for part in path)
    return shorten("".join(parts).removeprefix("."))


def parse_json(text: bytes) -> Any:
    """Refuse duplicate keys, and round no integer. NaN is let through for `plain` to locate."""
    try:
        return jiter.from_json(text, catch_duplicate_keys=True)
    except ValueError as error:
        if "recursion limit" in str(error):
            message = f"the JSON is nested deeper than {limits.NESTING} levels"
            raise TasktrailError("too_large", message) from None
        hint = " (half of a surrogate pair?)" if "hex escape" in str(error) else ""
        raise TasktrailError("invalid", f"malformed JSON: {shorten(str(error))}{hint}") from None


def compact_json(value: Any) -> bytes:
    """For text that is kept: orjson's own result holds on to kilobytes of spare buffer."""
    return bytes(memoryview(orjson.dumps(value)))


def plain(value: Any) -> Any:
    """A copy of `value` in JSON's own types, as it will come back. Raises `BadValue`."""
    copy = _plain(value, 0, [limits.VALUE_BYTES])
    if isinstance(copy, str | list | dict) and len(orjson.dumps(copy)) > limits.VALUE_BYTES:
        raise _too_large()
    return copy


def checked(value: Any, where: str) -> Any:
    """As `plain`, with a coded error whose path starts at `where`."""
    try:
        return plain(value)
    except BadValue as bad:
        raise bad.refusal(where) from None


def _too_large() -> BadValue:
    return BadValue(f"is larger than {limits.VALUE_BYTES // limits.MIB} MiB as JSON", "too_large")


def _text(text: str) -> str:
    if not text.isascii():
        try:
            text.encode()
        except UnicodeEncodeError:
            raise BadValue("holds half of a surrogate pair, which is not Unicode text") from None
    return text


def _plain(value: Any, depth: int, room: list[int]) -> Any:
    kind = type(value)
    if kind is str:
        room[0] -= len(value)
        return _text(value)
    if value is None or kind is bool:
        return value
    if kind is int:
        if not -(2**63) <= value < 2**64:
            raise BadValue("is an integer beyond 64 bits; send it as a string")
        return value
    if kind is float:
        if not math.isfinite(value):
            raise BadValue(f"is {value}, and JSON has only finite numbers")
        return value
    if kind is dict or kind is list:
        return _container(value, depth, room)
    return _plain(_convert(value), depth, room)


def _container(value: dict[Any, Any] | list[Any], depth: int, room: list[int]) -> Any:
    if depth >= limits.NESTING:
        raise BadValue(f"is nested deeper than {limits.NESTING} levels", "too_large")
    # Each item takes two bytes or more, so an oversized value is refused before it is walked.
    room[0] -= 2 * len(value)
    if room[0] < 0:
        raise _too_large()
    place: Any = None
    try:
        if isinstance(value, list):
            items = []
            for place, item in enumerate(value):  # noqa: B007 - read when an item is bad
                items.append(_plain(item, depth + 1, room))
            return items
        members = {}
        for place, item in value.items():
            if not isinstance(place, str):
                place = repr(place)
                raise BadValue("has a key that is not a string")
            members[_text(str.__str__(place))] = _plain(item, depth + 1, room)
        return members
    except BadValue as bad:
        bad.path.insert(0, place)
        raise


def _convert(value: Any) -> Any:
    if isinstance(value, Enum):
        return value.value
    if isinstance(value, BaseModel):
        return value.model_dump(by_alias=True)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, list | tuple):
        return list(value)
    if isinstance(value, _SPELLED_AS_TEXT):
        return to_jsonable_python(value)
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, int):
        return int(value)
    if isinstance(value, float):
        return float(value)
    advice = "; is an `await` missing?" if isinstance(value, Awaitable) else ""
    raise BadValue(f"is of type {type(value).__name__}, which is not JSON{advice}")


# orjson's sorted output is already canonical, unless a number is a float or a key reaches beyond
# U+FFFF, where UTF-16 order differs from code point order. A pattern that begins with one set of
# bytes lets `re` skip through long text.
_MAY_DIFFER = re.compile(rb"[:,\[\xf0-\xf4](?:(?<=[\xf0-\xf4])|-?\d+[.e])")


def canonical(value: Any) -> bytes:
    """RFC 8785, except that integers beyond 2^53 are written exactly."""
    text = orjson.dumps(value, option=orjson.OPT_SORT_KEYS)
    may_differ = isinstance(value, float) or _MAY_DIFFER.search(text)
    return orjson.dumps(_respell(value)) if may_differ else text


def _respell(value: Any) -> Any:
    if isinstance(value, float):
        spelled_alike = 1e-4 <= abs(value) < 1e15 and not value.is_integer()
        return value if spelled_alike else orjson.Fragment(rfc8785.dumps(value))
    if isinstance(value, list | tuple):
        return [_respell(item) for item in value]
    if isinstance(value, dict):
        keys = sorted(value, key=lambda key: key.encode("utf-16-be"))
        return {key: _respell(value[key]) for key in keys}
    return value


def fingerprint(value: Any) -> str:
    """128 bits that are equal exactly when the values are, whatever the order of their keys."""
    return hashlib.sha256(canonical(value)).hexdigest()[:32]
