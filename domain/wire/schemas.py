"""Users' JSON Schemas. Schemas and values arrive as JSON text, which caches and travels well."""

import re
from functools import lru_cache

import jsonschema_rs
import orjson

from tasktrail.domain import limits
from tasktrail.domain.wire import syntax
from tasktrail.domain.wire.errors import TasktrailError, shorten
from tasktrail.domain.wire.values import spell_path

PYTHON = b"python"
"""In place of a schema: the value must be a string of Python code. No JSON text equals it."""

# Without these keywords, a check visits each pair of subschema and value at most once.
_UNBOUNDED = re.compile(
    rb'"(\$ref|\$dynamicRef|\$recursiveRef|\$schema|pattern|unevaluated|uniqueItems|multipleOf)'
)


def cost(schema: bytes, value: bytes | None) -> int | None:
    """A bound on the work of one check, or None where the schema's text gives no bound."""
    return len(schema) * (len(value or b"") + 200) if _is_bounded(schema) else None


@lru_cache(maxsize=256)
def _is_bounded(schema: bytes) -> bool:
    return schema != PYTHON and not _UNBOUNDED.search(schema)


@lru_cache(maxsize=256)
def _validator(schema: bytes) -> jsonschema_rs.Validator:
    return jsonschema_rs.validator_for(
        orjson.loads(schema), offline=True, pattern_options=jsonschema_rs.RegexOptions()
    )


def violation(schema: bytes, value: bytes | None, where: str) -> TasktrailError | None:
    """Why `value` does not match `schema`. With no value: why `schema` is not a schema."""
    if schema == PYTHON:
        return syntax.find_error(orjson.loads(value or b'""'), where)
    try:
        validator = _validator(schema)
    except (ValueError, jsonschema_rs.ReferencingError) as error:
        cause = shorten(str(getattr(error, "message", error)), 400)
        return TasktrailError("invalid", f"{where} is not a usable JSON Schema: {cause}", where)
    if value is None:
        return None
    try:
        validator.validate(orjson.loads(value))
    except jsonschema_rs.ValidationError as error:
        field = spell_path([where, *error.instance_path])
        message = f"{field} does not match its schema: {shorten(error.message, 400)}"
        return TasktrailError("invalid", message, field, "schema_mismatch")
    return None


def too_costly(where: str) -> TasktrailError:
    message = f"checking {where} takes more than {limits.SCHEMA_CHECK_S} s; simplify the schema"
    return TasktrailError("too_large", message, where, "schema_too_costly")
