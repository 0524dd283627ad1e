"""Recording an exception as JSON, and rebuilding it from that record.

The first invocation gets the rebuilt exception too, so that a re-entry sees exactly the same.
Nothing is ever imported or called by a name from the log: a class is used only if this process has
it already, and its `__init__` does not run.
"""

import copy
import inspect
from collections.abc import Iterator
from contextlib import suppress
from enum import Enum
from types import MemberDescriptorType
from typing import Any, TypeVar

import orjson
from pydantic import ValidationError
from pydantic_core import PydanticCustomError

from tasktrail.adapters.client.connection import Fields
from tasktrail.domain import limits
from tasktrail.domain.jobs.views import ErrorInfo, RaisedInfo
from tasktrail.domain.wire.errors import shorten

T = TypeVar("T")

_MOST_PARTS, _PART_BYTES = 100, 200
_SCALARS = (str, int, float, bool, type(None))
_LOCAL = "<locals>"


def _name(kind: type) -> str:
    return shorten(f"{kind.__module__}:{kind.__qualname__}", limits.NAME_CHARS)


def _survives_json(value: Any, depth: int = 0) -> bool:
    """Whether the value would come back from JSON with the same types."""
    if type(value) is list:
        return depth < 10 and all(_survives_json(item, depth + 1) for item in value)
    if type(value) is dict:
        return all(type(key) is str for key in value) and _survives_json([*value.values()], depth)
    return type(value) in _SCALARS


def _fits(value: Any, size: int = limits.ERROR_STATE_BYTES) -> bool:
    try:
        text = orjson.dumps(value) if _survives_json(value) else b""
    except TypeError:
        return False
    return 0 < len(text) <= size and orjson.loads(text) == value


def _state_of(error: BaseException) -> Iterator[tuple[str, Any]]:
    """Its public attributes. Built-in classes, and those with slots, keep some outside `vars`."""
    slots = [
        name
        for kind in type(error).__mro__
        for name, member in vars(kind).items()
        if isinstance(member, MemberDescriptorType) and not issubclass(kind, BaseExceptionGroup)
    ]
    for name in [*vars(error), *slots]:
        if not name.startswith("_") and (
            name in vars(error) or getattr(error, name, None) is not None
        ):
            yield name, getattr(error, name)


def _parts_of(error: BaseException) -> Iterator[Fields]:
    if isinstance(error, BaseExceptionGroup):
        yield from map(record_of, error.exceptions)
    elif isinstance(error, ValidationError):
        for one in error.errors():
            given = one["input"] if _fits([one["input"]], _PART_BYTES) else None
            yield {"type": one["type"], "loc": [*one["loc"]], "msg": one["msg"], "input": given}


def _parts_that_fit(parts: list[Fields]) -> list[Fields]:
    """Keep as many parts as the size limit allows, preferring one of each class to repeats."""
    firsts = {repr(part.get("classes")): place for place, part in reversed([*enumerate(parts)])}
    kept: dict[int, Fields] = {}
    for place in [*sorted(firsts.values()), *range(min(len(parts), _MOST_PARTS))]:
        whole = parts[place]
        bare = {"classes": whole["classes"]} if "classes" in whole else whole
        for part in (whole, bare):
            if place not in kept and _fits([*kept.values(), part]):
                kept[place] = part
    return [kept[place] for place in sorted(kept)]


def record_of(error: BaseException) -> Fields:
    """Describe an exception for the `raised` field of a failure."""
    classes = [_name(kind) for kind in type(error).__mro__ if issubclass(kind, BaseException)]
    arguments = [error.message] if isinstance(error, BaseExceptionGroup) else list(error.args)
    if isinstance(error, ValidationError):
        arguments = [error.title]
    if not _fits(arguments):
        arguments = []
        with suppress(Exception):
            arguments = [shorten(str(error), limits.ERROR_STATE_BYTES // 8)]
    attributes: Fields = {}
    enums: dict[str, str] = {}
    for name, value in _state_of(error):
        kind = {name: _name(type(value))} if isinstance(value, Enum) else {}
        plain = value.value if kind else value
        if _fits(attributes | {name: plain}) and _fits(enums | kind):
            attributes[name] = plain
            enums |= kind
    state = {
        "arguments": arguments,
        "attributes": attributes,
        "enums": enums,
        "parts": _parts_that_fit(list(_parts_of(error))),
    }
    classes = classes[: limits.ERROR_CLASSES]
    return {"classes": classes} | {name: value for name, value in state.items() if value}


def _known_classes(base: type[T]) -> Iterator[type[T]]:
    found: dict[type[T], None] = {}
    unvisited = [base]
    while unvisited:
        kind = unvisited.pop()
        if kind not in found and "_stands_in" not in vars(kind):
            found[kind] = None
            unvisited += type.__subclasses__(kind)
            yield kind


def _values_near(near: Any) -> Iterator[Any]:
    """The values in the callback's closure and on the stack.

    A class that is declared inside a function exists once for each call of that function. The one
    that the handler means is likely to be among these values.
    """
    for cell in getattr(near, "__closure__", None) or ():
        with suppress(ValueError):
            yield cell.cell_contents
    frame = inspect.currentframe()
    while frame := frame and frame.f_back:
        yield from frame.f_locals.values()


def _find(names: list[str], near: Any) -> list[type[BaseException]]:
    """Those of the named classes that this process has, in the same order."""
    endings = {name.rpartition(":")[2] for name in names}
    candidates = [kind for kind in _known_classes(BaseException) if kind.__qualname__ in endings]
    found = []
    for name in names:
        named = [kind for kind in candidates if _name(kind) == name]
        if len(named) > 1:
            nearby = (one for one in _values_near(near) if isinstance(one, type) and one in named)
            named = [next(nearby, named[0])]
        found += named
    return found


def _guess(error: ErrorInfo) -> RaisedInfo:
    """Make up the record for a failure that has none, from the class name in its message."""
    name, _, text = error.message.partition(": ")
    named = [kind for kind in _known_classes(BaseException) if kind.__qualname__ == name]
    if error.code != "exception" or not name.replace(_LOCAL, "").replace(".", "").isidentifier():
        return RaisedInfo(classes=[_name(Exception)], arguments=[error.message])
    first = _name(named[0]) if len(set(map(_name, named))) == 1 else f"builtins:{name}"
    return RaisedInfo(classes=[first, _name(Exception)], arguments=[text] if text else [])


def _attributes(raised: RaisedInfo) -> Fields:
    """The recorded attributes. An enum member stays a plain value if its enum is not loaded."""
    attributes = copy.deepcopy(raised.attributes)
    for name, enum_name in raised.enums.items():
        kinds = (kind for kind in _known_classes(Enum) if _name(kind) == enum_name)
        members = (one for kind in kinds for one in kind if one.value == attributes.get(name))
        attributes[name] = next(members, attributes.get(name))
    return attributes


def _new(kind: type[BaseException], raised: RaisedInfo, message: str, near: Any) -> BaseException:
    arguments = copy.deepcopy(raised.arguments)
    title = str(arguments[0]) if arguments else message
    if issubclass(kind, BaseExceptionGroup):
        members = [_rebuilt(RaisedInfo(**part), "", near) for part in raised.parts]
        return BaseExceptionGroup.__new__(kind, title, members or [Exception(message)])
    if kind is ValidationError:
        problems: Any = [
            {**one, "type": PydanticCustomError(one["type"], one["msg"]), "loc": (*one["loc"],)}
            for one in raised.parts
        ]
        return ValidationError.from_exception_data(title, problems)
    error = kind.__new__(kind, *arguments)
    error.args = error.args or tuple(arguments)
    return error


def _instance(
    kind: type[BaseException], raised: RaisedInfo, message: str, near: Any
) -> BaseException | None:
    """Build the exception, or return None if its class needs more than the record has."""
    with suppress(Exception):
        error = _new(kind, raised, message, near)
        for name, value in _attributes(raised).items():
            slot = inspect.getattr_static(kind, name, None)
            if isinstance(slot, MemberDescriptorType):
                slot.__set__(error, value)
            else:
                vars(error)[name] = value
        str(error)
        return error
    return None


def _stand_in(name: str, bases: list[type[BaseException]], text: str) -> type[BaseException]:
    module, _, qualname = name.rpartition(":")
    members: Fields = {"__module__": module, "__qualname__": qualname, "_stands_in": True}
    members["__str__"] = lambda self: text
    most_derived = [base for base in bases if not any(base in one.__mro__[1:] for one in bases)]
    return type(qualname.rpartition(".")[2], tuple(most_derived), members)


def cause_of(error: ErrorInfo, near: Any = None) -> BaseException:
    """Rebuild the exception of a failure. `near` is the callback that raised it.

    If this process does not have its class, it gets a stand-in with the same name, and with those
    of its base classes that are known.
    """
    text = error.message.partition(": ")[2] or error.message
    return _rebuilt(error.raised or _guess(error), text, near)


def _rebuilt(raised: RaisedInfo, text: str, near: Any) -> BaseException:
    known, name = _find(raised.classes, near), raised.classes[0]
    is_known = known and _name(known[0]) == name
    cause = _instance(known[0], raised, text, near) if is_known else None
    text = text or " ".join(map(str, raised.arguments))
    while cause is None:
        with suppress(TypeError):
            cause = _instance(_stand_in(name, known or [Exception], text), raised, text, near)
        known = known[1:]
    return cause
