"""Turning what the code hands out into a JSON value."""

import asyncio
import re
from datetime import date, time, timedelta
from decimal import Decimal
from typing import Any

from pydantic_monty import MontyClassProxy, MontyStdTypeProxy

from tasktrail.domain import limits
from tasktrail.domain.wire.errors import TasktrailError, shorten
from tasktrail.domain.wire.values import checked

# Monty sends the `repr` of a value that it cannot convert, as if it were an ordinary string.
_STAND_IN = re.compile(
    r"<function \S+ at 0x[0-9a-f]+>|<coroutine object \S+>|<[\w.]+ object>|<deeply nested>"
    r"|dict_(keys|values|items)\(\[.*\]\)|range\(-?\d+, -?\d+(, -?\d+)?\)"
)


async def received(value: Any, where: str) -> Any:
    """Convert a value to JSON, or raise `TasktrailError`. It may be slow, so it uses a thread."""
    if value is None:
        return None
    return await asyncio.to_thread(_as_json, value, where)


def _as_json(value: Any, where: str) -> Any:
    """Check the size before converting: `[text] * 100_000` is small in memory, and huge as JSON."""
    sizes: dict[int, int] = {}

    def not_json(what: str) -> TasktrailError:
        return TasktrailError("invalid", f"{where} holds {shorten(what)}, which is not JSON")

    def size(item: Any, depth: int) -> int:
        if item is None or isinstance(item, int | float | date | time | timedelta):
            return 1
        if id(item) not in sizes:
            sizes[id(item)] = measure(item, depth)
        return sizes[id(item)]

    def measure(item: Any, depth: int) -> int:
        if isinstance(item, str | Decimal):
            if _STAND_IN.fullmatch(text := str(item)):
                raise not_json(text)
            return len(text) + 2
        if not isinstance(item, list | tuple | dict):
            raise not_json(_naming_options(item))
        if depth >= limits.NESTING:
            message = f"{where} is nested deeper than {limits.NESTING} levels"
            raise TasktrailError("too_large", message)
        if isinstance(item, dict):
            for key in item:
                if not isinstance(key, str):
                    raise not_json(f"a key of type {type(key).__name__}")
            item = [*item, *item.values()]
        return 1 + sum(1 + size(part, depth + 1) for part in item)

    if size(value, 0) > limits.VALUE_BYTES:
        message = f"{where} is larger than {limits.VALUE_BYTES // limits.MIB} MiB as JSON"
        raise TasktrailError("too_large", message)
    return checked(value, where)


def _naming_options(item: Any) -> str:
    if isinstance(item, MontyStdTypeProxy):
        return f"the {item.kind} {item.name}"
    kind = item.name if isinstance(item, MontyClassProxy) else type(item).__name__
    return f"a value of type {kind}"
