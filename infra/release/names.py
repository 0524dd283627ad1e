"""The public names that have no signature: subjects, routes, error codes, variables and limits."""

import ast
import importlib
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, get_args

import orjson
from starlette.routing import Route

from infra.release.surface import UNSTATED, Member, Shape, Surface, bounded, set_of
from tasktrail.adapters.http import events, openapi, routes
from tasktrail.adapters.nats import permissions, subjects
from tasktrail.commands.reactions import REACTIONS
from tasktrail.commands.tasks import firing
from tasktrail.domain import limits
from tasktrail.domain.wire import errors

_ROOT = Path(__file__).parent.parent.parent
_REASON_POSITION = {"TasktrailError": 3, "refusal": 2}
_REQUEST_LIMITS = (
    *("VALUE_BYTES", "FILE_BYTES", "REQUEST_BYTES", "SCHEMA_BYTES", "ARGUMENT_BYTES", "NESTING"),
    *("TAGS", "TAGS_BYTES", "JOIN_SIZE", "LIVE_JOBS_UNDER_ROOT", "KEPT_SIGNALS", "REFERENCES"),
    *("APPENDED_NODES", "NODES_AT_ONCE", "LABELS", "FILES_IN_NODE", "BLOB_PART_BYTES"),
)
"""The limits on requests that are enforced in code, and so appear in no schema."""


def describe() -> Surface:
    statuses = {code: Member(str(openapi.STATUSES[code])) for code in get_args(errors.Code)}
    maximums = {
        name: Member(bounded("int", {"maximum": getattr(limits, name)}), UNSTATED)
        for name in _REQUEST_LIMITS
    }
    variables = _literals("TASK(TRAIL)?_[A-Z_]+", "adapters")
    return {
        "error codes, with their HTTP statuses": Shape("class", statuses, public=True),
        "error reasons": set_of([*_reasons(), *firing._STALE]),
        "subjects": set_of(_subjects()),
        "HTTP routes": set_of(_routes()),
        "monitoring paths": set_of(_literals(r"/\w+", "adapters/hosting")),
        "variables": set_of(variables),
        "limits": Shape("call", maximums, public=True),
        # A parked reaction is stored under its function's name.
        "reactions": set_of(one.__name__ for some in REACTIONS.values() for one in some),
    }


def _subjects() -> Iterator[str]:
    """Subjects are public, because users write them into their NATS permissions."""
    passwords = {subjects.SERVER: "", "<principal>": ""}
    configuration = permissions.authorization(passwords, ["<principal>"], ["<namespace>"])
    for user in orjson.loads(configuration.removeprefix("authorization:"))["users"]:
        for verb, allowed in user["permissions"].items():
            ours = (one for one in allowed if not one.startswith("$JS."))
            yield from (f"{user['user']} may {verb} {subject}" for subject in ours)
    yield f"stream {subjects.feed_stream('<namespace>')}"


def _routes() -> Iterator[str]:
    nowhere: Any = None
    for route in routes.application(nowhere).routes:
        if isinstance(route, Route):
            yield from (f"{method} {route.path}" for method in route.methods or ())
    yield from (f"the event stream's filter {name}" for name in events.FILTERS)


def _sources(containing: str, *folders: str) -> Iterator[tuple[Path, ast.Module]]:
    for folder in folders:
        for path in (_ROOT / folder).rglob("*.py"):
            if re.search(containing, text := path.read_text()):
                yield path, ast.parse(text)


def _literals(pattern: str, *folders: str) -> Iterator[str]:
    for _, tree in _sources(f'"{pattern}"', *folders):
        for node in ast.walk(tree):
            if isinstance(node, ast.Constant) and re.fullmatch(pattern, str(node.value)):
                yield str(node.value)


def _reasons() -> Iterator[str]:
    """Finds each error's `reason` in the source, where it is a literal or a constant."""
    folders = ("domain", "commands", "projections", "adapters")
    for path, tree in _sources(r"\b(TasktrailError|refusal)\(", *folders):
        module = ".".join(("tasktrail", *path.relative_to(_ROOT).with_suffix("").parts))
        for reason in _reason_arguments(tree):
            if isinstance(reason, ast.Constant):
                yield str(reason.value)
            elif ast.unparse(reason).rpartition(".")[2].isupper():
                yield eval(ast.unparse(reason), vars(importlib.import_module(module)))


def _reason_arguments(tree: ast.Module) -> Iterator[ast.expr]:
    for node in ast.walk(tree):
        match node:
            case ast.Call(func=ast.Name(id=name)) if name in _REASON_POSITION:
                yield from node.args[_REASON_POSITION[name] :][:1]
                yield from (one.value for one in node.keywords if one.arg == "reason")
