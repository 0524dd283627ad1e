"""Storing each value of a thread once.

A graph's state is mostly lists that grow, and every checkpoint has all of it. So a value is taken
apart into *cells*, which are numbered in the order in which the thread got them:

- `[type, base64]` is what LangGraph's serializer has made of a value that is not taken apart.
- `[before, item]` is a list: the one in the cell `before`, or an empty one for -1, plus an item.
- `["dict", cell]` is a dictionary, from a list of its keys followed by its values.
- `["send", cell]` is a `Send`, from a list of its node and its argument.
"""

from base64 import b64decode, b64encode
from typing import Any

from langgraph.checkpoint.serde.base import SerializerProtocol
from langgraph.types import Send

from tasktrail.adapters.client.exceptions import NonRetryable

Cell = tuple[str | int, str | int]
Frozen = tuple[str, "bytes | list[Frozen]"]
"""A value as it was at one moment: its type with its bytes, or its kind with its parts."""

_NUMBERS = (int, float, bool, type(None))
_EMPTY = -1


def freeze_whole(serde: SerializerProtocol, value: Any, where: str) -> Frozen:
    try:
        kind, data = serde.dumps_typed(value)
    except TypeError as error:
        problem = str(error)
    else:
        if not kind.startswith("pickle"):
            return kind, bytes(data)
        problem = "it would be pickled"
    raise NonRetryable(
        f"{where} cannot be stored ({problem}); keep plain data, messages or pydantic models in "
        "the graph's state, and pass other objects as its context"
    )


def freeze(serde: SerializerProtocol, value: Any, where: str) -> Frozen:
    if type(value) is list and not all(type(item) in _NUMBERS for item in value):
        return "list", [freeze(serde, item, where) for item in value]
    if type(value) is dict and any(type(one) in (list, dict) for one in value.values()):
        keys = freeze_whole(serde, list(value), where)
        if all(type(key) is str for key in value):
            return "dict", [keys, *(freeze(serde, one, where) for one in value.values())]
    if type(value) is Send and value.timeout is None:
        return "send", [freeze(serde, one, where) for one in (value.node, value.arg)]
    return freeze_whole(serde, value, where)


class Cells:
    def __init__(self) -> None:
        self._cells: list[tuple[Any, Any]] = []
        self.numbers: dict[tuple[Any, Any], int] = {}

    def __len__(self) -> int:
        return len(self._cells)

    def add(self, stored: Cell) -> None:
        first, second = stored
        cell = (first, b64decode(second) if isinstance(second, str) else second)
        self.numbers[cell] = len(self._cells)
        self._cells.append(cell)

    def value(self, serde: SerializerProtocol, number: int) -> Any:
        first, second = self._cells[number]
        if isinstance(second, bytes):
            return serde.loads_typed((first, second))
        if first == "dict":
            keys, *values = self.value(serde, second)
            return dict(zip(keys, values, strict=True))
        if first == "send":
            return Send(*self.value(serde, second))
        items = []
        while number != _EMPTY:
            number, item = self._cells[number]
            items.append(self.value(serde, item))
        return items[::-1]


class NewCells:
    """The cells that one append adds."""

    def __init__(self, known: Cells) -> None:
        self._known = known
        self._new: dict[tuple[Any, Any], int] = {}
        self._taken = 0

    def number_of(self, frozen: Frozen) -> int:
        kind, content = frozen
        if isinstance(content, bytes):
            return self._number(frozen)
        number = _EMPTY
        for part in content:
            number = self._number((number, self.number_of(part)))
        return number if kind == "list" else self._number((kind, number))

    def _number(self, cell: tuple[Any, Any]) -> int:
        if (number := self._known.numbers.get(cell)) is None:
            number = self._new.setdefault(cell, len(self._known) + len(self._new))
        return number

    def take(self) -> list[list[str | int]]:
        """Those that are new since the last call, as they are stored."""
        cells, self._taken = list(self._new)[self._taken :], len(self._new)
        return [
            [first, b64encode(second).decode() if isinstance(second, bytes) else second]
            for first, second in cells
        ]
