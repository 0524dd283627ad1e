"""An exception as a record, and made again from that record.

The first run makes it from the record too, so that no entry sees more than another. Nothing is ever
imported or called by a name from the log: a class is used only if this process has it already, and
its `__init__` does not run.
"""

import copy
import inspect
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import orjson

from tasktrail.adapters.sdk.connection import Fields
from tasktrail.domain import limits
from tasktrail.domain.errors import shorten
from tasktrail.domain.jobs.views import ErrorInfo, RaisedInfo

_SCALARS = (str, int, float, bool, type(None))
_LOCAL = "<locals>"


def _name(kind: type) -> str:
    return shorten(f"{kind.__module__}:{kind.__qualname__}", limits.NAME_CHARS)


def _is_exact(value: Any, depth: int = 0) -> bool:
    """Whether JSON gives it back as it is."""
    if type(value) is list:
        return depth < 10 and all(_is_exact(item, depth + 1) for item in value)
    if type(value) is dict:
        return all(type(key) is str for key in value) and _is_exact([*value.values()], depth)
    return type(value) in _SCALARS


def _fits(value: Any) -> bool:
    try:
        text = orjson.dumps(value) if _is_exact(value) else b""
    except TypeError:
        return False
    return 0 < len(text) <= limits.ERROR_STATE_BYTES and orjson.loads(text) == value


def record_of(error: BaseException) -> Fields:
    """The `raised` of a failure."""
    classes = [_name(kind) for kind in type(error).__mro__ if issubclass(kind, BaseException)]
    arguments = list(error.args)
    if isinstance(error, OSError) and error.filename is not None:
        arguments.append(error.filename)
    if not _fits(arguments):
        arguments = []
        with suppress(Exception):
            arguments = [shorten(str(error), limits.ERROR_STATE_BYTES // 8)]
    attributes: Fields = {}
    for name, value in vars(error).items():
        if not name.startswith("_") and _fits(attributes | {name: value}):
            attributes[name] = value
    return {
        "classes": classes[: limits.ERROR_CLASSES],
        "arguments": arguments,
        "attributes": attributes,
    }


def _known_classes() -> Iterator[type[BaseException]]:
    found: dict[type[BaseException], None] = {}
    unvisited: list[type[BaseException]] = [BaseException]
    while unvisited:
        kind = unvisited.pop()
        if kind not in found and "_stands_in" not in vars(kind):
            found[kind] = None
            unvisited += type.__subclasses__(kind)
            yield kind


def _in_reach(near: Any) -> Iterator[Any]:
    """A class that is declared inside a function exists once for each time that this has run."""
    for cell in getattr(near, "__closure__", None) or ():
        with suppress(ValueError):
            yield cell.cell_contents
    frame = inspect.currentframe()
    while frame := frame and frame.f_back:
        yield from frame.f_locals.values()


def _find(names: list[str], near: Any) -> list[type[BaseException]]:
    """Those of the named classes that this process has, in the same order."""
    endings = {name.rpartition(":")[2] for name in names}
    candidates = [kind for kind in _known_classes() if kind.__qualname__ in endings]
    found = []
    for name in names:
        named = [kind for kind in candidates if _name(kind) == name]
        if len(named) > 1:
            nearby = (one for one in _in_reach(near) if isinstance(one, type) and one in named)
            named = [next(nearby, named[0])]
        found += named
    return found


def _guess(error: ErrorInfo) -> RaisedInfo:
    """A failure with no record of its exception has the class's name before its message."""
    name, _, text = error.message.partition(": ")
    named = [kind for kind in _known_classes() if kind.__qualname__ == name]
    if error.code != "exception" or not name.replace(_LOCAL, "").replace(".", "").isidentifier():
        return RaisedInfo(classes=[_name(Exception)], arguments=[error.message])
    first = _name(named[0]) if len(set(map(_name, named))) == 1 else f"builtins:{name}"
    return RaisedInfo(classes=[first, _name(Exception)], arguments=[text] if text else [])


def _instance(kind: type[BaseException], raised: RaisedInfo, message: str) -> BaseException | None:
    arguments = copy.deepcopy(raised.arguments)
    # A group, and a class that is written in C or Rust, may insist on more than a text.
    for given in (arguments, [message, [Exception(message)]], [message, []]):
        with suppress(Exception):
            error = kind.__new__(kind, *given)
            if not error.args and given is arguments:
                error.args = tuple(arguments)
            vars(error).update(copy.deepcopy(raised.attributes))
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
    """As its own class if that is at hand, and else as a class of its name with its known bases.

    `near` is the callback that raised it.
    """
    raised = error.raised or _guess(error)
    known, name = _find(raised.classes, near), raised.classes[0]
    text = error.message.partition(": ")[2] or error.message
    cause = _instance(known[0], raised, text) if known and _name(known[0]) == name else None
    while cause is None:
        with suppress(TypeError):
            cause = _instance(_stand_in(name, known or [Exception], text), raised, text)
        known = known[1:]
    return cause
