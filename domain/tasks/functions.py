"""Stored functions. The id is a hash, so the code that was certified is the code that runs."""

import re
from typing import Any

from tasktrail.domain.log.events import Body
from tasktrail.domain.wire.canonical import fingerprint
from tasktrail.domain.wire.errors import TasktrailError

_ID = re.compile("fn-[0-9a-f]{32}")


class Stored(Body, event="function.stored"):
    name: str
    code: str
    description: str | None = None
    input_schema: Any = None
    tools: list[str] | None = None


def function_id(owner: str, function: Stored) -> str:
    return f"fn-{fingerprint([owner, function.model_dump()])}"


def is_function(entrypoint: str) -> bool:
    return bool(_ID.fullmatch(entrypoint))


def stream(id: str) -> str:
    return f"function/{id}"


def no_such_function(id: str, reader: str, field: str) -> TasktrailError:
    return TasktrailError("not_found", f"{reader} has no stored function {id!r}", field)
