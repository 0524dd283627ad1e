"""All that the writer's index holds, as plain data that can be compared."""

from collections.abc import Hashable, Mapping
from dataclasses import fields, is_dataclass
from itertools import count
from typing import Any

from tasktrail.commands.engine.index.index import Index
from tasktrail.commands.engine.index.keyed_heap import KeyedHeap
from tasktrail.commands.engine.index.ready import Queue
from tasktrail.commands.engine.state import State

_PLAIN = (str, int, tuple, set, type(None))


def contents(index: Index) -> dict[str, Any]:
    """Leaves out what may differ after a rebuild: order, empty entries and which owner is next."""
    return _plain(index, {queue: name for name, queue in index.ready._queues.items()})


def _plain(part: Any, names: Mapping[Hashable, Hashable]) -> Any:
    if isinstance(part, _PLAIN):
        return part
    if isinstance(part, KeyedHeap):
        return part._ranks
    if isinstance(part, State | count):
        return None
    if isinstance(part, Queue):
        return part.size, set(part.owners)
    if is_dataclass(part):
        return [_plain(getattr(part, field.name), names) for field in fields(part)]
    members = part if isinstance(part, dict) else getattr(part, "__dict__", None)
    if members is None:
        return part
    return {
        names.get(key, key): _plain(one, names)
        for key, one in members.items()
        if one != {} and one != set()
    }
