"""Finding where a value differs from the copy that is read back from its JSON."""

import dataclasses
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from pydantic import BaseModel

_SEQUENCES = (list, tuple, deque)


class Difference(NamedTuple):
    path: tuple[str | int, ...]
    given: Any
    back: Any


def differences(
    given: Any, back: Any, excused: Callable[[Any, Any], bool], path: tuple[str | int, ...] = ()
) -> Iterator[Difference]:
    """Yield each difference that is not `excused`. Excluded and private fields are ignored."""
    if _are_equal(given, back):
        return
    ours, theirs = _parts(given), _parts(back)
    if ours is None or theirs is None or _kind(given) != _kind(back) or set(ours) != set(theirs):
        if not excused(given, back):
            yield Difference(path, given, back)
        return
    for key, part in ours.items():
        place = key if type(key) is int and isinstance(given, _SEQUENCES) else str(key)
        yield from differences(part, theirs[key], excused, (*path, place))


def _are_equal(given: Any, back: Any) -> bool:
    try:
        return bool(given == back)
    except (TypeError, ValueError, ArithmeticError):
        # An array's `==` gives no single answer, so its serializer and validator are trusted.
        return type(given) is type(back)


def _kind(value: Any) -> Any:
    if isinstance(value, BaseModel):
        return value.__pydantic_generic_metadata__["origin"] or type(value)
    if isinstance(value, _SEQUENCES):
        return list
    return dict if isinstance(value, Mapping) else type(value)


def _parts(value: Any) -> Mapping[Any, Any] | None:
    if isinstance(value, Mapping):
        return value
    if isinstance(value, _SEQUENCES):
        return dict(enumerate(value))
    if isinstance(value, BaseModel):
        parts = {name: vars(value).get(name) for name in type(value).model_fields}
        parts |= value.model_extra or {}
    elif dataclasses.is_dataclass(value):
        parts = {
            field.name: getattr(value, field.name, None) for field in dataclasses.fields(value)
        }
    else:
        return None
    declared = getattr(type(value), "__pydantic_fields__", {})
    excluded = {name for name, field in declared.items() if field.exclude}
    return {name: part for name, part in parts.items() if name not in excluded}
