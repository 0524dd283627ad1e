"""Every command and query, by route: `command.<name>` or `query.<name>`.

A handler declares itself when its module is imported. This module imports every module that may
have one, so a new file needs no entry anywhere.
"""

import importlib
import pkgutil
from difflib import get_close_matches
from types import ModuleType
from typing import cast

import tasktrail.commands
import tasktrail.projections
from tasktrail.adapters.server import services
from tasktrail.adapters.server.services.declare import Service
from tasktrail.commands.engine.requests import Decision
from tasktrail.domain.access.endpoints import DECLARED
from tasktrail.domain.wire.errors import TasktrailError, shorten
from tasktrail.projections.engine.lookups import Lookup

Endpoint = Decision | Lookup | Service
"""The writer answers a `Decision`, a projection a `Lookup`, and the server itself a `Service`."""


def _load(*packages: ModuleType) -> dict[str, Endpoint]:
    """Import every module of these packages. So none of them may need an extra."""
    for package in packages:
        for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
            importlib.import_module(module.name)
    return cast(dict[str, Endpoint], dict(sorted(DECLARED.items())))


ENDPOINTS = _load(tasktrail.commands, tasktrail.projections, services)


def find(route: str) -> Endpoint:
    if endpoint := ENDPOINTS.get(route):
        return endpoint
    kind, _, name = shorten(route).partition(".")
    if kind not in ("command", "query"):
        message = f"{shorten(route)!r} is neither command.<name> nor query.<name>"
        raise TasktrailError("invalid", message, reason="unknown_name")
    other = "query" if kind == "command" else "command"
    advice = ""
    if f"{other}.{name}" in ENDPOINTS:
        advice = f"; it is a {other}"
    elif close := get_close_matches(name.lower(), [one.name for one in ENDPOINTS.values()], n=1):
        advice = f"; did you mean {close[0]}?"
    raise TasktrailError("invalid", f"there is no {kind} {name!r}{advice}", reason="unknown_name")
