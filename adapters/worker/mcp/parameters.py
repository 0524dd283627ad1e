"""Making an MCP tool's schema one that Tasktrail can check. The MCP server checks the rest."""

import logging
from typing import Any

import orjson

from tasktrail.domain import limits
from tasktrail.domain.wire import schemas
from tasktrail.domain.wire.errors import TasktrailError
from tasktrail.domain.wire.values import checked

logger = logging.getLogger(__name__)
Schema = dict[str, Any]


def usable(name: str, schema: Schema) -> Schema:
    """The schema, with as little left out as will do."""
    schema = _without_null_defaults(schema)
    if (problem := _problem(schema)) is None:
        return schema
    logger.warning("the arguments of %s are left for its server to check: %s", name, problem)
    candidates = (_with_patterns_described(schema), _only_names(schema))
    return next((one for one in candidates if _problem(one) is None), {"type": "object"})


def _problem(schema: Schema) -> str | None:
    try:
        text = orjson.dumps(checked(schema, "its schema"))
    except TasktrailError as error:
        return error.message
    if len(text) > limits.SCHEMA_BYTES:
        return f"its schema is larger than {limits.SCHEMA_BYTES // limits.KIB} KiB"
    violation = schemas.violation(text, None, "its schema")
    return violation.message if violation else None


def _properties(schema: Schema) -> dict[str, Any]:
    properties = schema.get("properties")
    return properties if isinstance(properties, dict) else {}


def _without_null_defaults(schema: Schema) -> Schema:
    """A default is added to each call, but a server writes null for an argument to leave out."""
    properties = {
        name: {word: value for word, value in one.items() if (word, value) != ("default", None)}
        for name, one in _properties(schema).items()
        if isinstance(one, dict)
    }
    return schema | {"properties": _properties(schema) | properties} if properties else schema


def _with_patterns_described(value: Any) -> Any:
    """Move each pattern that cannot be checked, such as a lookahead, into the description."""
    if isinstance(value, list):
        return list(map(_with_patterns_described, value))
    if not isinstance(value, dict):
        return value
    copy = {word: _with_patterns_described(inner) for word, inner in value.items()}
    if isinstance(pattern := copy.get("pattern"), str) and _problem({"pattern": pattern}):
        rule = f"It must match {copy.pop('pattern')}"
        copy["description"] = f"{copy.get('description', '')} {rule}".lstrip()
    return copy


def _only_names(schema: Schema) -> Schema:
    """Keep each argument's name and description, and its schema if that is usable alone."""

    def kept(one: Any) -> Any:
        if not isinstance(one, dict):
            return {}
        if _problem(whole := _with_patterns_described(one)) is None:
            return whole
        return {"description": str(one.get("description", ""))}

    properties = {name: kept(one) for name, one in _properties(schema).items()}
    required = schema.get("required")
    names = [one for one in properties if isinstance(required, list) and one in required]
    return {"type": "object", "properties": properties, "required": names}
