"""`{{_t:<id>}}` in a message's text. It is filled in for display, and never in the stored node."""

import re
from bisect import bisect
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

import orjson

_PLACEHOLDER = re.compile(r"\{\{\s*_t:([A-Za-z0-9_-]{43})\s*\}\}")
_FENCE = re.compile(r"^[ \t]*(`{3,}(?=[^`\n]*$)|~{3,})(.*)$", re.MULTILINE)
_TICKS = re.compile(r"`+")


def _outside_fences(text: str) -> Iterator[tuple[int, int]]:
    start, opened = 0, None
    for fence in _FENCE.finditer(text):
        if opened is None:
            yield start, fence.start()
            opened = fence[1]
        elif fence[1].startswith(opened) and not fence[2].strip():
            start, opened = fence.end(), None
    if opened is None:
        yield start, len(text)


def _prose(text: str) -> Iterator[tuple[int, int]]:
    """Yield the spans of text outside code. Inline code ends at an equal run of backticks."""
    for start, end in _outside_fences(text):
        runs = list(_TICKS.finditer(text, start, end))
        ends: dict[int, list[int]] = defaultdict(list)
        for run in runs:
            ends[len(run[0])].append(run.end())
        for run in runs:
            alike = ends[len(run[0])]
            closing = bisect(alike, run.end())
            if run.start() >= start and closing < len(alike):
                yield start, run.start()
                start = alike[closing]
        yield start, end


def _placeholders(text: str) -> Iterator[re.Match[str]]:
    for start, end in _prose(text) if "_t:" in text else ():
        yield from _PLACEHOLDER.finditer(text, start, end)


def named(text: str) -> list[str]:
    """Return the ids of the nodes that the text's placeholders refer to."""
    return list(dict.fromkeys(match[1] for match in _placeholders(text)))


def as_text(data: Any) -> str:
    return data if isinstance(data, str) else orjson.dumps(data).decode()


def fill(text: str, values: Mapping[str, Any]) -> str:
    """Fill in the placeholders that have a value. Placeholders inside a value stay as they are."""
    pieces, done = [], 0
    for match in _placeholders(text):
        if match[1] in values:
            pieces += [text[done : match.start()], as_text(values[match[1]])]
            done = match.end()
    return "".join([*pieces, text[done:]])
