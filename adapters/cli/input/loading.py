"""Importing the user's own app and projections, which are named as MODULE:NAME."""

import importlib
import os
import sys
import traceback
from typing import TypeVar

from tasktrail.adapters.cli import output
from tasktrail.adapters.worker.app import App
from tasktrail.domain.projections.own import OwnProjection
from tasktrail.domain.wire.errors import TasktrailError

T = TypeVar("T")


def load_app(path: str) -> App:
    return _load(path, App, "App", "app")


def load_projections(paths: list[str] | None) -> list[OwnProjection]:
    return [_load(path, OwnProjection, "projection", "NAME") for path in paths or ()]


def _load(path: str, kind: type[T], what: str, default: str) -> T:
    module_name, _, attribute = path.partition(":")
    is_a_name = all(part.isidentifier() for part in module_name.split("."))
    if not is_a_name or module_name.endswith(".py"):
        raise TasktrailError(
            "invalid", f"{path!r} must be MODULE:{default}, as in my_jobs:{default}"
        )
    sys.path.insert(0, os.getcwd())
    try:
        module = importlib.import_module(module_name)
    except Exception as error:
        if isinstance(error, ModuleNotFoundError) and f"{module_name}.".startswith(
            f"{error.name}."
        ):
            raise TasktrailError("not_found", f"there is no module {module_name!r} here") from None
        output.print_notice(_users_traceback(error))
        raise TasktrailError("invalid", f"importing {module_name} failed") from None
    found = getattr(module, attribute or default, None)
    if not isinstance(found, kind):
        message = f"{module_name} has no {what} named {attribute or default!r}"
        raise TasktrailError("not_found", message)
    return found


def _users_traceback(error: Exception) -> str:
    """Format the traceback from the user's module on, without our frames or importlib's."""
    frames = error.__traceback__
    while frames and frames.tb_frame.f_globals.get("__name__", "").startswith(
        (__name__, "importlib")
    ):
        frames = frames.tb_next
    return "".join(traceback.format_exception(error.with_traceback(frames))).rstrip()
