"""A route's fields as a short JSON Schema. The server still checks all that is left out."""

from typing import Any

from pydantic import BaseModel

from tasktrail.domain.access.endpoints import Endpoint
from tasktrail.domain.wire.messages import Leased

Schema = dict[str, Any]

PAGE_ITEMS = 20
"""An assistant's default for `limit`."""

_PLUMBING = frozenset({"command_id", "traceparent", "stale"})
_LEASE = frozenset({"job_id", "token"})
_KEPT = ("type", "enum", "const", "format", "description", "required", "default")
_MEANINGFUL_BOUND = 10_000


def hidden_fields(endpoint: Endpoint) -> frozenset[str]:
    """In a `Leased` query, `job_id` is part of a worker's lease, though it looks like a filter."""
    return _PLUMBING | _LEASE if issubclass(endpoint.message, Leased) else _PLUMBING


def has_pages(endpoint: Endpoint) -> bool:
    limit = endpoint.message.model_fields.get("limit")
    return limit is not None and "cursor" in endpoint.message.model_fields and bool(limit.default)


def summary_of(message: type[BaseModel]) -> str:
    return " ".join((message.__doc__ or "").split())


def description_of(endpoint: Endpoint) -> str:
    return f"{summary_of(endpoint.message)} Who may: {endpoint.who.description}."


def schema_of(message: type[BaseModel]) -> Schema:
    whole = message.model_json_schema()
    schema = _short(whole, whole.get("$defs", {}), ())
    schema.pop("description", None)
    return schema | {"additionalProperties": False}


def fields_of(endpoint: Endpoint) -> Schema:
    schema = schema_of(endpoint.message)
    hidden = hidden_fields(endpoint)
    fields = {name: one for name, one in schema["properties"].items() if name not in hidden}
    if has_pages(endpoint):
        fields["limit"]["default"] = PAGE_ITEMS
    return schema | {"properties": fields}


def _short(schema: Any, definitions: Schema, within: tuple[str, ...]) -> Schema:
    """References are spelt out and null is left out, since some models' providers take neither."""
    if not isinstance(schema, dict):
        return {}
    if isinstance(kinds := schema.get("type"), list):
        rest = {word: value for word, value in schema.items() if word != "type"}
        schema = rest | {"anyOf": [{"type": kind} for kind in kinds]}
    short = {word: schema[word] for word in _KEPT if schema.get(word) not in (None, [], {})}
    for bound in ("minimum", "maximum"):
        if abs(schema.get(bound, _MEANINGFUL_BOUND)) < _MEANINGFUL_BOUND:
            short[bound] = schema[bound]
    if reference := schema.get("$ref"):
        name = reference.rpartition("/")[2]
        if name in within:
            return short | {"type": "object"}
        return _short(definitions[name], definitions, (*within, name)) | short

    def inner(part: Any) -> Schema:
        return _short(part, definitions, within)

    if choices := schema.get("anyOf") or schema.get("oneOf"):
        others = [inner(one) for one in choices if one != {"type": "null"}]
        return (others[0] if len(others) == 1 else {"anyOf": others}) | short
    if "properties" in schema:
        short["properties"] = {name: inner(one) for name, one in schema["properties"].items()}
    if schema.get("type") == "array":
        short["items"] = inner(schema.get("items"))
    members = [schema.get("additionalProperties"), *schema.get("patternProperties", {}).values()]
    if typed := next(filter(None, map(inner, members)), None):
        short["additionalProperties"] = typed
    return short
