"""Making a result small enough for an assistant, while all of it stays within reach."""

import base64
from collections.abc import Awaitable, Callable, Sequence
from typing import Any, TypeGuard

import orjson

from tasktrail.adapters.client.connection import Fields
from tasktrail.domain.wire.errors import TasktrailError

RESULT_CHARS = 30_000
_LONGEST = (4000, 1000, 250, 60, 15)
"""The lengths to try for each text, list and object, until the whole fits."""

Download = Callable[[Fields], Awaitable[bytes]]


def as_text(value: Any) -> str:
    return orjson.dumps(value).decode()


def tidied(result: Fields) -> Fields:
    """Leave out our own empty fields. A null inside a user's value stays."""
    tidy = _without_nulls(result)
    if isinstance(items := tidy.get("items"), list):
        tidy["items"] = [_without_nulls(one) if isinstance(one, dict) else one for one in items]
    if isinstance(tidy.get("data"), str) and "parts" in tidy:
        # This is one part of a long JSON text, which may end in the middle of a character.
        tidy["data"] = base64.b64decode(tidy["data"]).decode(errors="replace")
    return tidy


def _without_nulls(fields: Fields) -> Fields:
    return {name: value for name, value in fields.items() if value is not None}


def fits(result: Fields) -> bool:
    return len(as_text(result)) <= RESULT_CHARS


def shortened(result: Fields) -> Fields:
    """The result with its longest parts cut, each with a note that says so."""
    if fits(result):
        return result
    for longest in _LONGEST:
        cut = {name: _cut(value, longest) for name, value in result.items()}
        # A cursor is of no use unless it is whole.
        cut |= {name: result[name] for name in ("next",) if name in result}
        if fits(cut):
            return cut
    sizes = {name: len(as_text(value)) for name, value in result.items()}
    share = RESULT_CHARS // (2 * len(result))
    return result | {
        name: _note(size, "characters") for name, size in sizes.items() if size > share
    }


def _cut(value: Any, longest: int) -> Any:
    if not isinstance(value, str | list | dict):
        return value
    if isinstance(value, str):
        # Ids and digests must stay usable.
        kept = max(longest, 100)
        return (
            value if len(value) <= kept else value[:kept] + _note(len(value) - kept, "characters")
        )
    if isinstance(value, list):
        more = [_note(len(value) - longest, "items")] if len(value) > longest else []
        return [_cut(one, longest) for one in value[:longest]] + more
    kept = max(longest, 60)
    members = {name: _cut(value[name], longest) for name in list(value)[:kept]}
    return members | ({"…": _note(len(value) - kept, "fields")} if len(value) > kept else {})


def _note(count: int, what: str) -> str:
    return f"[… {count} more {what}; use the tool read_value]"


async def value_at(result: Fields, path: Sequence[str | int], download: Download) -> Any:
    """Follow `path`. A large value `x` is stored apart, and the result has only its `x_blob`."""
    value: Any = result
    for step in map(str, path):
        if isinstance(value, list) and step.isdecimal() and int(step) < len(value):
            value = value[int(step)]
        elif isinstance(value, dict) and _is_reference(blob := value.get(f"{step}_blob")):
            value = orjson.loads(await download(blob))
        elif isinstance(value, dict) and step in value:
            value = value[step]
        else:
            raise TasktrailError("not_found", f"the result has no {step!r} at that path", "path")
    return value


def _is_reference(value: Any) -> TypeGuard[Fields]:
    return isinstance(value, dict) and {"digest", "size", "position"} <= value.keys()


def window(value: Any, offset: int) -> Fields:
    text = value if isinstance(value, str) else as_text(value)
    size = 2 * RESULT_CHARS // 3
    while True:
        more = {"next_offset": offset + size} if offset + size < len(text) else {}
        part = {"text": text[offset : offset + size], "length": len(text), **more}
        if fits(part):
            return part
        size //= 2  # Escapes have made it longer.
