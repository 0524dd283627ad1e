"""`typing.TypedDict` on Python 3.11, where pydantic takes only that of `typing_extensions`."""

import dataclasses
import sys
import types
import typing
from collections.abc import Mapping
from typing import Any, get_args, get_origin, get_type_hints

import typing_extensions
from pydantic import GetCoreSchemaHandler


def admit_typed_dicts(annotation: Any, names: Mapping[str, Any]) -> None:
    """Make pydantic accept each `typing.TypedDict` in the annotation.

    Each gets a hook that gives pydantic an equivalent class from `typing_extensions`. The class
    cannot simply be replaced, because it may be the type of a dataclass's field.
    """
    if sys.version_info >= (3, 12):
        return
    seen: set[type] = set()
    pending = [annotation]
    while pending:
        hint = pending.pop()
        pending += get_args(hint)
        kind = get_origin(hint) or hint
        if not isinstance(kind, type) or kind in seen or not _has_fields(kind):
            continue
        seen.add(kind)
        hints = _hints(kind, names)
        pending += hints.values()
        if typing.is_typeddict(kind) and not hasattr(kind, "__get_pydantic_core_schema__"):
            _point_to_twin(kind, hints)


def _hints(kind: type, names: Mapping[str, Any]) -> dict[str, Any]:
    local = {**names, kind.__name__: kind} if "<locals>" in kind.__qualname__ else None
    try:
        return get_type_hints(kind, localns=local, include_extras=True)
    except NameError:
        if typing.is_typeddict(kind):
            raise
        return {}  # Pydantic looks in more places, and says so if it fails too.


def _has_fields(kind: type) -> bool:
    if hasattr(kind, "__pydantic_core_schema__"):
        return False
    is_named_tuple = issubclass(kind, tuple) and hasattr(kind, "_fields")
    return typing_extensions.is_typeddict(kind) or dataclasses.is_dataclass(kind) or is_named_tuple


def _point_to_twin(kind: Any, hints: dict[str, Any]) -> None:
    fields = {}
    for name, hint in hints.items():
        # `__required_keys__` misses a `Required` or `NotRequired` that is written in a string.
        is_marked = get_origin(hint) in (typing.Required, typing.NotRequired)
        is_left = is_marked or name in kind.__required_keys__
        fields[name] = hint if is_left else typing.NotRequired[hint]
    body = {"__annotations__": fields, "__module__": kind.__module__, "__doc__": kind.__doc__}
    bases: list[Any] = [typing_extensions.TypedDict]
    if parameters := getattr(kind, "__parameters__", ()):
        generic: Any = typing.Generic
        bases.append(generic[parameters])
    twin: Any = types.new_class(kind.__name__, tuple(bases), exec_body=lambda ns: ns.update(body))
    if config := getattr(kind, "__pydantic_config__", None):
        twin.__pydantic_config__ = config

    def schema(source: Any, handler: GetCoreSchemaHandler) -> Any:
        return handler.generate_schema(twin[get_args(source)] if get_args(source) else twin)

    kind.__get_pydantic_core_schema__ = staticmethod(schema)
