"""The options that commands share, and reading what people type into them."""

import asyncio
import importlib
import os
import sys
import threading
import traceback
from collections.abc import Callable
from concurrent.futures import Future
from pathlib import Path
from typing import Annotated, Any, TypeVar

import typer

from tasktrail.adapters.cli import output
from tasktrail.adapters.sdk.app import App
from tasktrail.domain.errors import TasktrailError, shorten
from tasktrail.domain.messages import Identity, parse
from tasktrail.domain.own_projection import OwnProjection
from tasktrail.domain.values import parse_json

T = TypeVar("T")

# `--db` and `--nats` fall back on their variables in `Target`, since a flag must beat the other's.
Db = Annotated[
    str | None,
    typer.Option(metavar="URL", help="sqlite:///FILE or postgresql://…  [env var: TASKTRAIL_DB]"),
]
Nats = Annotated[
    str | None, typer.Option(metavar="URL", help="nats://HOST:PORT  [env var: TASKTRAIL_NATS]")
]
Namespace = Annotated[
    str, typer.Option(metavar="NAME", envvar="TASKTRAIL_NAMESPACE", help="Which log.")
]
Principal = Annotated[
    str, typer.Option(metavar="NAME", envvar="TASKTRAIL_PRINCIPAL", help="Whom to act as.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
JobId = Annotated[str, typer.Argument(metavar="JOB_ID", help="As `job list` shows it.")]
NodeId = Annotated[
    str | None, typer.Option(metavar="NODE_ID", help="A node's id, or its beginning.")
]
Destination = Annotated[
    str | None, typer.Option(metavar="team:ID", help="Whose it is. The default is personal.")
]
Handler = Annotated[str, typer.Argument(metavar="HANDLER", help="The handler's name.")]
AppPath = Annotated[str, typer.Argument(metavar="MODULE:app", help="Where the App is.")]
Input = Annotated[
    str | None, typer.Option(metavar="JSON", help="JSON, @file, or - for standard input.")
]
Key = Annotated[
    str | None, typer.Option(metavar="TEXT", help="The same key and request give the same job.")
]
TagList = Annotated[
    list[str] | None, typer.Option("--tag", metavar="NAME=VALUE", help="May be repeated.")
]
OwnProjections = Annotated[
    list[str] | None,
    typer.Option(
        metavar="MODULE:NAME", envvar="TASKTRAIL_PROJECTIONS", help="One of your own. Repeatable."
    ),
]
Limit = Annotated[int | None, typer.Option(min=1, metavar="N", help="The most to list.")]
Cursor = Annotated[str | None, typer.Option(metavar="TEXT", help="Where the last list stopped.")]


async def in_a_daemon_thread(work: Callable[[], T]) -> T:
    """For a read that may never end, and must not keep the process from exiting."""
    result: Future[T] = Future()
    result.set_running_or_notify_cancel()

    def run() -> None:
        try:
            result.set_result(work())
        except Exception as error:
            result.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return await asyncio.wrap_future(result)


def check_identity(namespace: str, principal: str) -> None:
    parse(Identity, {"namespace": namespace, "principal": principal})


def read_json(argument: str | None) -> Any:
    """JSON itself, `@file`, or `-` for standard input."""
    if argument is None:
        return None
    if argument == "-":
        source, data = "standard input", sys.stdin.buffer.read()
    elif argument.startswith("@"):
        source, data = argument[1:], Path(argument[1:]).read_bytes()
    else:
        source, data = repr(shorten(argument, 60)), os.fsencode(argument)
    try:
        return parse_json(data.decode("utf-8-sig").encode())
    except UnicodeDecodeError:
        raise not_utf8(source) from None
    except TasktrailError as error:
        advice = f"; a string is written '\"{argument}\"'" if argument.isalnum() else ""
        raise TasktrailError(error.code, f"{source}: {error}{advice}") from None


def not_utf8(source: str) -> TasktrailError:
    return TasktrailError("invalid", f"{source} is not UTF-8; save it as UTF-8")


def read_tags(pairs: list[str] | None) -> dict[str, str] | None:
    tags: dict[str, str] = {}
    for pair in pairs or ():
        name, equals, value = pair.partition("=")
        if not equals:
            raise TasktrailError("invalid", f"--tag {pair!r} must be NAME=VALUE", "tags")
        if tags.setdefault(name, value) != value:
            raise TasktrailError("invalid", f"--tag {name!r} is given twice", "tags")
    return tags or None


def read_address(text: str, option: str, lowest_port: int = 1) -> tuple[str, int]:
    host, _, port = text.rpartition(":")
    if not (
        port.isascii() and port.isdigit() and len(port) < 6 and lowest_port <= int(port) < 65536
    ):
        message = f"--{option} must be HOST:PORT, or a PORT on loopback"
        raise TasktrailError("invalid", message, option)
    return host.strip("[]") or "127.0.0.1", int(port)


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
        output.complain(_users_traceback(error))
        raise TasktrailError("invalid", f"importing {module_name} failed") from None
    found = getattr(module, attribute or default, None)
    if not isinstance(found, kind):
        message = f"{module_name} has no {what} named {attribute or default!r}"
        raise TasktrailError("not_found", message)
    return found


def _users_traceback(error: Exception) -> str:
    """Without the frames of ours, and of the import system, that lead to the user's module."""
    frames = error.__traceback__
    while frames and frames.tb_frame.f_globals.get("__name__", "").startswith(
        (__name__, "importlib")
    ):
        frames = frames.tb_next
    return "".join(traceback.format_exception(error.with_traceback(frames))).rstrip()
