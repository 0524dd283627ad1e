"""Changing `tool_settings`, and finding misspelled ones, which would otherwise be ignored."""

from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from typing import Any

from tasktrail.domain.trees.drafts import Path, refusal
from tasktrail.domain.wire.errors import TasktrailError, shorten

BAD_SETTINGS = "bad_settings"
_LISTED = 20
_ABOUT_ONE_SETTING = ("properties", "$schema", "$defs", "definitions")
_MAY_TAKE_OTHERS = ("patternProperties", "$ref", "allOf", "anyOf", "oneOf", "if")

Settings = dict[str, dict[str, Any]]


def changed(settings: Settings, changes: Mapping[str, Mapping[str, Any] | None]) -> Settings:
    """Merge by tool and by setting. None clears a setting, or all those of a tool."""
    merged = dict(settings)
    for tool, values in changes.items():
        both = {} if values is None else {**settings.get(tool, {}), **values}
        merged[tool] = {
            name: value
            for name, value in both.items()
            if value is not None or name not in (values or ())
        }
        if not merged[tool]:
            del merged[tool]
    return merged


def schema_of_values(parameters: Any) -> dict[str, Any] | None:
    """The part of a tool's schema that settings must fit. A call may give the other arguments."""
    if not isinstance(parameters, dict):
        return None
    return {word: parameters[word] for word in _ABOUT_ONE_SETTING if word in parameters}


def nearest(name: str, known: Iterable[str], likeness: float = 0.6) -> str | None:
    spellings = {spelling.lower(): spelling for spelling in known}
    close = get_close_matches(name.lower(), spellings, n=1, cutoff=likeness)
    return spellings[close[0]] if close else None


def unknown(where: Path, what: str, known: Iterable[str]) -> TasktrailError:
    """Make the error for an unknown name, which is the last part of `where`."""
    names = sorted(known)
    if close := nearest(str(where[-1]), names):
        advice = f"did you mean {close!r}?"
    else:
        listed = ", ".join(names[:_LISTED]) + (", …" if len(names) > _LISTED else "")
        advice = f"there are: {shorten(listed, 1000) or 'none'}"
    return refusal(where, f"is no known {what}; {advice}", BAD_SETTINGS)


def names_in(schema: Any) -> dict[str, Any] | None:
    """Return the properties of an object's schema, or None if it may allow other names too."""
    if not isinstance(schema, dict) or any(word in schema for word in _MAY_TAKE_OTHERS):
        return None
    properties = schema.get("properties")
    properties = properties if isinstance(properties, dict) else {}
    return properties if schema.get("additionalProperties", not properties) is False else None


def require_known(schema: Any, settings: Mapping[str, Any], where: Path) -> None:
    if (properties := names_in(schema)) is None:
        return
    for name, value in settings.items():
        if name not in properties:
            raise unknown((*where, name), "setting", properties)
        if isinstance(value, dict):
            require_known(properties[name], value, (*where, name))
