"""Checking values against users' JSON Schemas.

Both are passed as JSON text, which can be a cache key and is cheap to send to another process.
"""

import re
from functools import lru_cache

import jsonschema_rs
import orjson

from tasktrail.domain import limits
from tasktrail.domain.wire import syntax
from tasktrail.domain.wire.errors import TasktrailError, shorten
from tasktrail.domain.wire.values import spell_path

PYTHON = b"python"
"""Pass this as the schema to check that a string is Python code. No real schema equals it."""

# Without these keywords, a check visits each pair of subschema and value at most once.
_UNBOUNDED = re.compile(
    rb'"(\$ref|\$dynamicRef|\$recursiveRef|\$schema|pattern|unevaluated|uniqueItems|multipleOf)'
)


def cost(schema: bytes, value: bytes | None) -> int | None:
    """Return an upper bound on the work of one check, or None if the schema allows no bound."""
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
    """Return why `value` does not match `schema`. Without a value, check the schema itself."""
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
    message = (
        f"checking {where} takes more than {limits.SCHEMA_CHECK_S} s, or too much memory; "
        "simplify the schema"
    )
    return TasktrailError("too_large", message, where, "schema_too_costly")
