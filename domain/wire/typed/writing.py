"""A serializer whose JSON can be read back, and is the same in every process."""

from collections.abc import Callable, Iterator
from typing import Any

import orjson
from pydantic_core import core_schema

from tasktrail.domain.wire.typed import nodes
from tasktrail.domain.wire.typed.nodes import Node


def repeatable(root: Node, untyped: Callable[[Any], Any]) -> Node:
    """Return the schema adjusted for writing. `untyped` writes what is annotated with `Any`."""
    writer = core_schema.plain_serializer_function_ser_schema(untyped)

    def with_writer(part: Any) -> Any:
        if isinstance(part, list):
            return [with_writer(item) for item in part]
        return core_schema.any_schema(serialization=writer) if part == {"type": "any"} else part

    def change(node: Node) -> Node:
        for key in ("schema", "items_schema", "values_schema"):
            if key in node:
                node[key] = with_writer(node[key])
        wrapper = _WRAPPERS.get(node["type"])
        if wrapper and "serialization" not in node:
            node["serialization"] = core_schema.wrap_serializer_function_ser_schema(wrapper)
        return node

    return nodes.rewritten(root, change)


def _in_order(members: Any, write: Callable[[Any], Any]) -> Any:
    """Write a set sorted. Its own order differs between processes, and a step's input must not."""
    written = write(members)
    return sorted(written, key=_rank) if isinstance(members, set | frozenset) else written


def _rank(member: Any) -> tuple[int, Any]:
    if isinstance(member, int | float):
        return 0, member
    if isinstance(member, str):
        return 1, member
    return 2, orjson.dumps(member, option=orjson.OPT_SORT_KEYS)


def _as_text(content: Any, write: Callable[[Any], Any]) -> str:
    """Write a `Json[...]` field as text. Pydantic's `round_trip` would drop computed fields."""
    return orjson.dumps(write(content)).decode()


def _unless_iterator(items: Any, write: Callable[[Any], Any]) -> Any:
    """Write an iterator as null, which is refused when the value is read back.

    Writing its items would use it up, and it may never end.
    """
    return None if isinstance(items, Iterator) else list(write(iter(items)))


_WRAPPERS = {
    "set": _in_order,
    "frozenset": _in_order,
    "json": _as_text,
    "generator": _unless_iterator,
}
