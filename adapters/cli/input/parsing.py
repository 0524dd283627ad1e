"""Turning what people type as an option or an argument into a value."""

import os
import sys
from pathlib import Path
from typing import Any

from tasktrail.domain.wire.errors import TasktrailError, shorten
from tasktrail.domain.wire.messages import Identity, parse
from tasktrail.domain.wire.values import parse_json


def check_identity(namespace: str, principal: str) -> None:
    parse(Identity, {"namespace": namespace, "principal": principal})


def read_json(argument: str | None) -> Any:
    """Parse an argument that is JSON, `@file`, or `-` for standard input."""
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
