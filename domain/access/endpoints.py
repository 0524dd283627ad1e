"""The table of every command and query.

A decorator on a handler adds its entry. NATS, HTTP, `tasktrail send`, the OpenAPI document, the
reference and the tests of access all read this one table.
"""

import inspect
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal

from pydantic import BaseModel

from tasktrail.domain.access.who import SERVER, Who

Kind = Literal["command", "query"]


@dataclass(frozen=True)
class Endpoint:
    """One command or query. A subclass says what answers it."""

    name: str
    message: type[BaseModel]
    result: type[BaseModel]
    _: KW_ONLY
    who: Who = SERVER


DECLARED: dict[str, Endpoint] = {}
"""The endpoints of the modules imported so far, by `command.<name>` or `query.<name>`."""


def add(kind: Kind, endpoint: Endpoint) -> None:
    route = f"{kind}.{endpoint.name}"
    if route in DECLARED:
        raise ValueError(f"{route} is declared twice")
    DECLARED[route] = endpoint


def message_of(handler: Callable[..., Any]) -> type[BaseModel]:
    """Return the annotation of the handler's parameter that is named `command` or `query`."""
    annotations = inspect.get_annotations(handler)
    message = annotations.get("command") or annotations.get("query")
    if not (isinstance(message, type) and issubclass(message, BaseModel)):
        raise TypeError(
            f"{handler.__qualname__} needs a parameter `command` or `query`, "
            "annotated with the class of its message"
        )
    return message
