"""Canonical JSON: one spelling for each value, so that values can be compared and hashed."""

import hashlib
import re
from typing import Any

import orjson
import rfc8785

# orjson's sorted output is already canonical, unless a number is a float or a key reaches beyond
# U+FFFF, where UTF-16 order differs from code point order. A pattern that begins with one set of
# bytes lets `re` skip through long text.
_MAY_DIFFER = re.compile(rb"[:,\[\xf0-\xf4](?:(?<=[\xf0-\xf4])|-?\d+[.e])")


def canonical(value: Any) -> bytes:
    """RFC 8785, except that integers beyond 2^53 are written exactly."""
    text = orjson.dumps(value, option=orjson.OPT_SORT_KEYS)
    may_differ = isinstance(value, float) or _MAY_DIFFER.search(text)
    return orjson.dumps(_respell(value)) if may_differ else text


def _respell(value: Any) -> Any:
    if isinstance(value, float):
        spelled_alike = 1e-4 <= abs(value) < 1e15 and not value.is_integer()
        return value if spelled_alike else orjson.Fragment(rfc8785.dumps(value))
    if isinstance(value, list | tuple):
        return [_respell(item) for item in value]
    if isinstance(value, dict):
        keys = sorted(value, key=lambda key: key.encode("utf-16-be"))
        return {key: _respell(value[key]) for key in keys}
    return value


def fingerprint(value: Any) -> str:
    """128 bits that are equal exactly when the values are, whatever the order of their keys."""
    return hashlib.sha256(canonical(value)).hexdigest()[:32]
