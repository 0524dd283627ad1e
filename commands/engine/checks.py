"""Checks of users' values against users' schemas, some of which are too costly for the writer."""

from functools import lru_cache
from typing import Any, NamedTuple

import orjson

from tasktrail.domain.wire.errors import TasktrailError
from tasktrail.domain.wire.values import compact_json


class Check(NamedTuple):
    """Whether `value` matches `schema`, both as JSON. With no value: whether it is a schema."""

    schema: bytes
    value: bytes | None
    where: str


Verdicts = dict[Check, TasktrailError | None]


class NeedsChecks(Exception):
    """These could stall the writer. The server runs them elsewhere, then submits again."""

    def __init__(self, checks: list[Check]) -> None:
        self.checks = checks


@lru_cache(maxsize=64)
def _interned(text: bytes) -> bytes:
    return text


def schema_json(schema: Any) -> bytes:
    """A batch checks each child against one schema, and must not hold a copy for each."""
    return _interned(orjson.dumps(schema))


def schema_check(schema: Any, where: str) -> list[Check]:
    return [] if schema is None else [Check(schema_json(schema), None, where)]


def value_check(schema: Any, value: Any, where: str) -> list[Check]:
    return [] if schema is None else [Check(schema_json(schema), compact_json(value), where)]
