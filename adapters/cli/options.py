"""The options that commands share, and reading what people type into them."""

import importlib
import os
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from tasktrail.adapters.sdk.app import App
from tasktrail.domain.errors import TasktrailError
from tasktrail.domain.values import parse_json

# `--db` and `--nats` fall back on their variables in `Target`, since a flag must beat the other's.
Db = Annotated[
    str | None,
    typer.Option("--db", metavar="URL", help="sqlite:///FILE or postgresql://… (TASKTRAIL_DB)"),
]
Nats = Annotated[
    str | None, typer.Option("--nats", metavar="URL", help="nats://HOST:PORT (TASKTRAIL_NATS)")
]
Namespace = Annotated[str, typer.Option(envvar="TASKTRAIL_NAMESPACE", help="Which log.")]
Principal = Annotated[str, typer.Option(envvar="TASKTRAIL_PRINCIPAL", help="Whom to act as.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
JobId = Annotated[str, typer.Argument(metavar="JOB_ID")]
AppPath = Annotated[str, typer.Argument(metavar="MODULE:app", help="Where the App is.")]
Input = Annotated[
    str | None,
    typer.Option("--input", metavar="JSON", help="JSON, @file, or - for standard input."),
]
Key = Annotated[str | None, typer.Option(help="The same key and request give the same job.")]
TagList = Annotated[list[str] | None, typer.Option("--tag", metavar="NAME=VALUE")]
Limit = Annotated[int | None, typer.Option(min=1, help="The most to list.")]


def read_json(argument: str | None) -> Any:
    """JSON itself, `@file`, or `-` for standard input."""
    if argument is None:
        return None
    source = "standard input" if argument == "-" else argument[1:]
    if argument == "-":
        data = sys.stdin.buffer.read()
    elif argument.startswith("@"):
        data = Path(source).read_bytes()
    else:
        return parse_json(os.fsencode(argument))
    try:
        return parse_json(data.decode("utf-8-sig").encode())
    except UnicodeDecodeError:
        raise TasktrailError("invalid", f"{source} is not UTF-8; save it as UTF-8") from None
    except TasktrailError as error:
        raise TasktrailError(error.code, f"{source}: {error}") from None


def read_tags(pairs: list[str] | None) -> dict[str, str] | None:
    tags: dict[str, str] = {}
    for pair in pairs or ():
        name, equals, value = pair.partition("=")
        if not equals:
            raise TasktrailError("invalid", f"--tag {pair!r} must be NAME=VALUE", "tags")
        if tags.setdefault(name, value) != value:
            raise TasktrailError("invalid", f"--tag {name!r} is given twice", "tags")
    return tags or None


def load_app(path: str) -> App:
    module_name, _, attribute = path.partition(":")
    if not all(part.isidentifier() for part in module_name.split(".")) or module_name.endswith(
        ".py"
    ):
        raise TasktrailError("invalid", f"{path!r} must be MODULE:app, as in my_jobs:app")
    sys.path.insert(0, os.getcwd())
    try:
        module = importlib.import_module(module_name)
    except ModuleNotFoundError as error:
        if not f"{module_name}.".startswith(f"{error.name}."):
            raise
        raise TasktrailError("not_found", f"there is no module {module_name!r} here") from None
    app = getattr(module, attribute or "app", None)
    if not isinstance(app, App):
        raise TasktrailError("not_found", f"{module_name} has no App named {attribute or 'app'!r}")
    return app
