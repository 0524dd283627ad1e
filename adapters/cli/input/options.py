"""The options that commands share, and reading what people type into them."""

import asyncio
import os
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future
from pathlib import Path
from typing import Annotated, Any, TypeVar

import typer

from tasktrail.domain.wire.errors import TasktrailError, shorten
from tasktrail.domain.wire.messages import Identity, parse
from tasktrail.domain.wire.values import parse_json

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
