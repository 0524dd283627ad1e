"""Putting together the arguments that a tool gets.

There are four sources, and each overrides those before it: the defaults in the tool's schema, the
tree's settings, the call's own arguments, and the values of the nodes that `$use` refers to.
"""

import re
from collections.abc import Mapping
from typing import Any

from tasktrail.domain import limits
from tasktrail.domain.trees.drafts import Path, refusal
from tasktrail.domain.wire.errors import TasktrailError, shorten

USE = "$use"
_REFERENCE = re.compile(r"_t:([A-Za-z0-9_-]{43})")


def references(arguments: Mapping[str, Any], where: Path) -> dict[str, str]:
    """Return the node id for each dotted path in `$use`, or refuse a malformed reference."""
    uses = arguments.get(USE)
    if uses is None:
        return {}
    where = (*where, USE)
    if not isinstance(uses, dict):
        raise refusal(where, 'must map paths to nodes, as {"a.b": "_t:<id>"} does', "bad_reference")
    if len(uses) > limits.REFERENCES:
        problem = f"has more than {limits.REFERENCES:,} references"
        raise refusal(where, problem, "bad_reference", "too_large")
    found = {}
    for path, reference in uses.items():
        match = _REFERENCE.fullmatch(reference) if isinstance(reference, str) else None
        if match is None:
            problem = f"is {shorten(repr(reference))}, and not _t: and a node's id"
            raise refusal((*where, path), problem, "bad_reference")
        if obstacle := _obstacle(path, arguments, uses):
            raise refusal((*where, path), obstacle, "bad_reference")
        found[path] = match[1]
    return found


def used_nodes(arguments: Mapping[str, Any]) -> list[str]:
    """Return the ids in `$use`. With a bad reference there are none, as the call will fail."""
    try:
        return list(references(arguments, ()).values())
    except TasktrailError:
        return []


def _obstacle(path: str, arguments: Mapping[str, Any], uses: Mapping[str, Any]) -> str | None:
    parts = path.split(".")
    if not all(parts) or parts[0] == USE or len(parts) > limits.NESTING:
        return "is not a dotted path to an argument"
    for length in range(1, len(parts)):
        if (outer := ".".join(parts[:length])) in uses:
            return f"lies inside {shorten(outer)!r}, which is a reference too"
    literal: Any = arguments
    for part in parts:
        if not isinstance(literal, dict):
            return "lies inside a literal that is not an object"
        if part not in literal:
            return None
        literal = literal[part]
    return "already has a literal among the arguments"


def additions(
    parameters: Any, settings: Mapping[str, Any], own: Mapping[str, Any]
) -> tuple[dict[str, Any], list[str]]:
    """Return the defaults, and the names of the settings, that no later source overrides."""
    given = {*own, *(own.get(USE) or ())}
    properties = parameters.get("properties") if isinstance(parameters, dict) else None
    defaults = {
        name: schema["default"]
        for name, schema in (properties if isinstance(properties, dict) else {}).items()
        if isinstance(schema, dict) and "default" in schema and name not in {*settings, *given}
    }
    return defaults, [name for name in settings if name not in given]


def merge(
    own: Mapping[str, Any], added: Mapping[str, Any], used: Mapping[str, Any]
) -> dict[str, Any]:
    """Return the final arguments, and change no input. `used` has a value for each dotted path."""
    merged = {**added, **own}
    merged.pop(USE, None)
    copied: set[int] = set()
    for path, value in used.items():
        *outer, last = path.split(".")
        inside = merged
        for part in outer:
            if id(found := inside.get(part)) not in copied:
                inside[part] = dict(found) if isinstance(found, dict) else {}
                copied.add(id(inside[part]))
            inside = inside[part]
        inside[last] = value
    return merged
