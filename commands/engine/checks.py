"""Checks of users' values against users' schemas, some of which are too costly for the writer."""

from functools import lru_cache
from typing import Any, NamedTuple

import orjson

from tasktrail.domain.wire.errors import TasktrailError
from tasktrail.domain.wire.values import compact_json


class Check(NamedTuple):
    """Asks whether `value` matches `schema`. Both are JSON text.

    If `value` is None, it asks whether `schema` is a valid schema. `where` is the field to name in
    an error.
    """

    schema: bytes
    value: bytes | None
    where: str


Verdicts = dict[Check, TasktrailError | None]


class NeedsChecks(Exception):
    """Raised when some checks are costly enough to stall the writer.

    The server runs them in another process, and then submits the request again with the verdicts.
    """

    def __init__(self, checks: list[Check]) -> None:
        self.checks = checks


@lru_cache(maxsize=64)
def _interned(text: bytes) -> bytes:
    return text


def schema_json(schema: Any) -> bytes:
    """The schema as JSON text. Equal texts share memory, since a batch has a check per child."""
    return _interned(orjson.dumps(schema))


def schema_check(schema: Any, where: str) -> list[Check]:
    return [] if schema is None else [Check(schema_json(schema), None, where)]


def value_check(schema: Any, value: Any, where: str) -> list[Check]:
    return [] if schema is None else [Check(schema_json(schema), compact_json(value), where)]
