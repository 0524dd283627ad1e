"""Turning Python values into plain JSON, or refusing them with the path of what is wrong.

Most values are converted by their own types. A value with an annotation, such as a model, has a
second candidate: the JSON that its `Converter` writes. `_typed` chooses between the two.

`room` is a list of one number, the bytes that the value may still take. All levels of the recursion
share it, so that an oversized value is refused early.
"""

import dataclasses
import math
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from functools import lru_cache, partial
from pathlib import PurePath
from typing import Any
from uuid import UUID

import jiter
import orjson
from pydantic import AnyUrl, BaseModel, ValidationError
from pydantic_core import to_jsonable_python

from tasktrail.domain import limits
from tasktrail.domain.wire.errors import Code, TasktrailError, shorten
from tasktrail.domain.wire.typed.comparing import differences
from tasktrail.domain.wire.typed.converter import Converter

_SPELLED_AS_TEXT = (date, time, timedelta, UUID, Decimal, PurePath, AnyUrl)
_converted: ContextVar[dict[int, tuple[Any, Any]] | None] = ContextVar("outcomes", default=None)
_may_keep: ContextVar[bool] = ContextVar("may_keep", default=False)


class BadValue(ValueError):
    """A value that JSON cannot carry exactly. Each enclosing container adds its part to `path`."""

    def __init__(self, problem: str, code: Code = "invalid") -> None:
        super().__init__(problem)
        self.code = code
        self.path: list[str | int] = []

    def at(self, *path: str | int) -> "BadValue":
        self.path = list(path)
        return self

    def again(self) -> "BadValue":
        """Return a copy that can be raised without changing this one's path."""
        return type(self)(str(self), self.code).at(*self.path)

    def refusal(self, *where: str | int) -> TasktrailError:
        field = spell_path([*where, *self.path])
        return TasktrailError(self.code, f"{field or 'the request'} {self}", field or None)


class _NeedsAnnotation(BadValue):
    """Something that JSON can carry only if an annotation says how to read it, such as a set."""


def spell_path(path: Iterable[str | int]) -> str:
    parts = (f"[{part}]" if isinstance(part, int) else f".{part}" for part in path)
    return shorten("".join(parts).removeprefix("."))


def parse_json(text: bytes) -> Any:
    """Parse without rounding integers, and refuse duplicate keys. `plain` refuses NaN later."""
    try:
        return jiter.from_json(text, catch_duplicate_keys=True)
    except ValueError as error:
        if "recursion limit" in str(error):
            message = f"the JSON is nested deeper than {limits.NESTING} levels"
            raise TasktrailError("too_large", message) from None
        hint = " (half of a surrogate pair?)" if "hex escape" in str(error) else ""
        raise TasktrailError("invalid", f"malformed JSON: {shorten(str(error))}{hint}") from None


def compact_json(value: Any) -> bytes:
    """Encode JSON that stays in memory. orjson's own result holds kilobytes of spare buffer."""
    return bytes(memoryview(orjson.dumps(value)))


def plain(value: Any) -> Any:
    """A copy of `value` in JSON's own types, as it will come back. Raises `BadValue`."""
    if _may_keep.get() and _is_plain([value], 0):
        return _within_limit(value)
    return _within_limit(_plain(value, 0, [limits.VALUE_BYTES]))


@contextmanager
def without_copies() -> Iterator[None]:
    """In this block `plain` may return its argument. Use it for what `parse_json` has just made."""
    token = _may_keep.set(True)
    try:
        yield
    finally:
        _may_keep.reset(token)


def _is_plain(items: Iterable[Any], depth: int) -> bool:
    """Whether `_plain` would accept these parsed values. If not, it finds the cause."""
    for item in items:
        kind = type(item)
        if kind is list or kind is dict:
            if depth >= limits.NESTING:
                return False
            if item and not _is_plain(item if kind is list else item.values(), depth + 1):
                return False
        elif kind is int:
            if not -(2**63) <= item < 2**64:
                return False
        elif kind is float:
            if not math.isfinite(item):
                return False
        elif not (kind is str or kind is bool or item is None):
            return False
    return True


def plain_within(value: Any, most_bytes: int) -> Any:
    """As `plain`, with a lower limit on the size of the JSON."""
    copy = plain(value)
    if len(orjson.dumps(copy)) > most_bytes:
        raise BadValue(f"is larger than {most_bytes // limits.KIB} KiB", "too_large")
    return copy


def plain_as(converter: Converter, value: Any, fits: Callable[[Any], bool], *, exact: bool) -> Any:
    """As `plain`, for a value with an annotation. `fits` says whether JSON matches its schema.

    With `exact`, a value is refused unless it comes back equal.
    """
    return _within_limit(_typed(converter, value, partial(plain, value), fits, exact))


def converter_for(annotation: Any, names: Mapping[str, Any]) -> Converter:
    return Converter(annotation, _plain_or_null, names)


def _within_limit(copy: Any) -> Any:
    if isinstance(copy, str | list | dict) and len(orjson.dumps(copy)) > limits.VALUE_BYTES:
        raise too_large()
    return copy


def checked(value: Any, where: str) -> Any:
    """As `plain`, but raises a `TasktrailError` whose field path starts with `where`."""
    try:
        return plain(value)
    except BadValue as bad:
        raise bad.refusal(where) from None


def too_large() -> BadValue:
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
    if isinstance(value, BaseModel) or dataclasses.is_dataclass(kind):
        return _instance(value, depth, room)
    return _plain(_convert(value), depth, room)


def _container(value: dict[Any, Any] | list[Any], depth: int, room: list[int]) -> Any:
    if depth >= limits.NESTING:
        raise BadValue(f"is nested deeper than {limits.NESTING} levels", "too_large")
    # Each item takes two bytes or more, so an oversized value is refused before it is walked.
    room[0] -= 2 * len(value)
    if room[0] < 0:
        raise too_large()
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
                raise _NeedsAnnotation("has a key that is not a string")
            members[_text(str.__str__(place))] = _plain(item, depth + 1, room)
        return members
    except BadValue as bad:
        bad.path.insert(0, place)
        raise


def _convert(value: Any) -> Any:
    if isinstance(value, Enum):
        return value.value
    if isinstance(value, BaseModel):
        try:
            return value.model_dump(by_alias=True)
        except (TypeError, ValueError) as error:
            # A set of models is one such case: as dictionaries they have no hash.
            raise _NeedsAnnotation(f"cannot be written: {shorten(str(error))}") from None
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
    refusal = BadValue if isinstance(value, Awaitable | Iterator) else _NeedsAnnotation
    raise refusal(f"is of type {type(value).__name__}, which is not JSON{advice}")


def _instance(value: Any, depth: int, room: list[int]) -> Any:
    """Convert a model or a dataclass, and cache the outcome until the outermost one is done.

    Choosing and checking its JSON visits its parts again. Without the cache, the work would double
    with each level of nesting.
    """
    outcomes = _converted.get()
    if outcomes is None:
        token = _converted.set({})
        try:
            return _instance(value, depth, room)
        except RecursionError:
            raise BadValue("is nested too deeply to be written", "too_large") from None
        finally:
            _converted.reset(token)
    if id(value) in outcomes:
        _, outcome = outcomes[id(value)]
        if isinstance(outcome, BadValue):
            raise outcome.again()
        return _plain(outcome, depth, room)
    # The cache holds the value too, so that Python cannot give its id to another object.
    outcomes[id(value)] = value, BadValue("holds itself, so it is nested without end", "too_large")
    try:
        written = _by_class(value, depth, room)
    except BadValue as bad:
        outcomes[id(value)] = value, bad.again()
        raise
    outcomes[id(value)] = value, written
    return written


def _by_class(value: Any, depth: int, room: list[int]) -> Any:
    before = room[0]
    made = None

    def by_types() -> Any:
        nonlocal made
        made = _plain(_convert(value), depth, room)
        return made

    kind: type = type(value)
    converter = _converter_for_class(kind)
    written = by_types() if converter is None else _typed(converter, value, by_types)
    if written is made:
        return written
    room[0] = before
    return _plain(written, depth, room)


@lru_cache(maxsize=1024)
def _converter_for_class(kind: type) -> Converter | None:
    try:
        return converter_for(kind, {})
    except Exception:
        # Nothing checks a dataclass's annotations, so they may be anything.
        return None


def _typed(
    converter: Converter,
    value: Any,
    by_types: Callable[[], Any],
    fits: Callable[[Any], bool] = lambda written: True,
    exact: bool = False,
) -> Any:
    """Choose between the JSON that the value's own types give, and that of its annotation.

    The first is preferred. Suspended jobs hold fingerprints of it, and it keeps all the fields
    of a subclass.
    """
    try:
        written = by_types()
    except _NeedsAnnotation:
        written, exact = _by_annotation(converter, value), True
    else:
        if converter.has_own_spelling:
            with suppress(BadValue):
                other = _by_annotation(converter, value)
                if other != written:
                    written = max(written, other, key=partial(_merit, converter, value, fits))
    if exact and (loss := _loss(converter, value, written)):
        raise loss
    return written


def _merit(
    converter: Converter, value: Any, fits: Callable[[Any], bool], written: Any
) -> tuple[bool, ...]:
    """Rank a candidate by whether it fits the schema, can be read, and is read back equal."""
    try:
        back = converter.read(written)
    except Exception:
        return fits(written), False, False
    unequal = any(differences(value, back, partial(_is_untyped_copy, converter)))
    return fits(written), True, not unequal


def _by_annotation(converter: Converter, value: Any) -> Any:
    try:
        return plain(converter.write(value))
    except BadValue:
        raise
    except UnicodeDecodeError:
        raise BadValue(
            "holds bytes that are not UTF-8; annotate them with pydantic's Base64Bytes"
        ) from None
    except Exception as error:
        raise BadValue(f"cannot be written as JSON: {shorten(str(error))}") from None


def _plain_or_null(value: Any) -> Any:
    """Write a bad value as null. Pydantic would lose an error's path, so `_loss` reports it."""
    try:
        return plain(value)
    except BadValue:
        return None


def _is_untyped_copy(converter: Converter, given: Any, back: Any) -> bool:
    """Whether `back` is just the JSON of `given`. Under `Any`, a date may come back as text."""
    try:
        return converter.has_untyped_parts and bool(plain(given) == back)
    except BadValue:
        return False


def _loss(converter: Converter, value: Any, written: Any) -> BadValue | None:
    """Return an error if reading `written` would not give `value` back."""
    try:
        back = converter.read(written)
    except ValidationError as error:
        problem = error.errors()[0]
        return BadValue(f"does not fit its annotation: {problem['msg']}").at(*problem["loc"])
    except Exception as error:
        return BadValue(f"cannot be read back: {shorten(repr(error))}")
    for path, given, other in differences(value, back, partial(_is_untyped_copy, converter)):
        try:
            copy = plain(given)
        except BadValue as bad:
            if other is None or not isinstance(bad, _NeedsAnnotation):
                return bad.at(*path, *bad.path)
        else:
            if given is None or type(given) is type(copy):
                # The value was plain JSON, and the annotation is meant to turn that into its type.
                continue
        kinds = type(given).__name__, type(other).__name__
        change = "with another value" if kinds[0] == kinds[1] else f"as {kinds[1]}"
        return BadValue(f"is of type {kinds[0]}, and would come back {change}").at(*path)
    return None
