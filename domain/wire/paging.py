"""Lists are paged by count and by bytes, so that a page always fits in one NATS message."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any, TypeVar

import orjson

from tasktrail.domain import limits
from tasktrail.domain.wire.errors import TasktrailError

T = TypeVar("T")


def page(items: Iterable[tuple[int | str, Any]], limit: int) -> dict[str, Any]:
    """Make one page from (cursor, item) pairs. To set `next`, it needs one item past the page."""
    taken: list[orjson.Fragment] = []
    room = limits.PAGE_BYTES
    last: int | str = ""
    for cursor, item in items:
        text = orjson.dumps(item)
        room -= len(text) + 1
        if len(taken) == limit or (taken and room < 0):
            return {"items": taken, "next": str(last)}
        taken.append(orjson.Fragment(text))
        last = cursor
    return {"items": taken, "next": None}


def bad_cursor() -> TasktrailError:
    return TasktrailError("invalid", "cursor must be the `next` of an earlier page", "cursor")


def numeric_cursor(cursor: str | None) -> int | None:
    if cursor is None:
        return None
    if not (cursor.isascii() and cursor.isdigit() and len(cursor) <= 18):
        raise bad_cursor()
    return int(cursor)


def chunk_sizes(largest: int, first: int = 4) -> Iterator[int]:
    """Yield how many rows to fetch each time. Sizes start small, as a few big rows fill a page."""
    size = first
    while True:
        yield min(size, largest)
        size = min(4 * size, largest)


def chunks(items: Iterable[T], largest: int, first: int = 4) -> Iterator[list[T]]:
    remaining = iter(items)
    for size in chunk_sizes(largest, first):
        if not (chunk := list(islice(remaining, size))):
            return
        yield chunk


def batched(items: Iterable[T], size: int) -> Iterator[list[T]]:
    """As `chunks`, for items that will all be needed."""
    return chunks(items, size, size)
