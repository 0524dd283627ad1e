"""Telling from JSON text, without parsing it, what it will cost.

Three bytes, `[],`, become about ninety in memory. So the length of a text says little.
"""

from typing import NamedTuple

_NOT_MARKS = bytes(set(range(256)) - set(b'[]{},:"'))
_ARRAY_BYTES = 80
_OBJECT_BYTES = 184
_QUOTE_BYTES = 20
_ITEM_BYTES = 16
_COPIES = 2
"""A text is in memory once as a value, and once more when it is written."""


class Weight(NamedTuple):
    """The weights of the parts of a text add up to that of the whole."""

    memory: int
    """About how many bytes the parsed value takes."""
    marks: int
    """Its brackets, commas, colons and quotes. No spelling of the value is shorter than this."""


def weigh(text: bytes) -> Weight:
    marks = text.translate(None, _NOT_MARKS)
    memory = (
        _COPIES * len(text)
        + _ARRAY_BYTES * marks.count(b"[")
        + _OBJECT_BYTES * marks.count(b"{")
        + _QUOTE_BYTES * marks.count(b'"')
        + _ITEM_BYTES * marks.count(b",")
    )
    return Weight(memory, len(marks))
