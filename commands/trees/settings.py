"""Checking a tree's `tool_settings` against the parameters of its tools.

They are checked when they are given. If a tool's worker has not started by then, its settings are
checked before the tree's next call starts.
"""

from collections.abc import Iterable
from itertools import count
from typing import Any

from tasktrail.commands.engine.checks import value_check
from tasktrail.commands.engine.unit import Unit
from tasktrail.commands.jobs.new_jobs import may_call
from tasktrail.domain.access.callers import Caller
from tasktrail.domain.jobs import handlers
from tasktrail.domain.jobs.events import Claimed
from tasktrail.domain.jobs.job import Job
from tasktrail.domain.trees import events as e
from tasktrail.domain.trees import inputs, settings, tools
from tasktrail.domain.trees.linking import Linked
from tasktrail.domain.trees.tree import Tree
from tasktrail.domain.wire.errors import TasktrailError

_FIELD = "tool_settings"
_MISSPELLING = 0.8
"""How similar two names must be for one to count as a misspelling of the other."""


def current(unit: Unit, tree: Tree) -> settings.Settings:
    return inputs.tool_settings(unit.event, tree.id, tree.settings_version)


def version_for(unit: Unit, tree: Tree, job: Job) -> int:
    """The version of the settings that the tree had when the job was first claimed.

    A call to which nothing was added has no record of its preparation. It must still get the same
    arguments each time that it runs from the top.
    """
    version = tree.settings_version
    if version == 1 or unit.event(tree.stream, version).position < job.position:
        return version
    events = (unit.job_event(job, number) for number in count(2))
    claimed = next(event for event in events if isinstance(event.body, Claimed))
    while version > 1 and (event := unit.event(tree.stream, version)).position > claimed.position:
        version = event.body_as(e.Configured).replaces
    return version


def _registration(unit: Unit, owner: str, tool: str) -> handlers.HandlerRegistered | None:
    """The tool's current registration. A client's tool is found even while the client is away."""
    for name in (tools.handler_of(tool), tools.handler_of(tool, owner)):
        if found := unit.find(handlers.stream(name), handlers.Handler):
            return found.current
    return None


def _offered(unit: Unit, author: Caller, owner: str) -> list[str]:
    return [
        tools.tool_of(name)
        for name in unit.index.tools
        if handlers.client_of(name) in (None, owner)
        and tools.tool_of(name) != tools.SANDBOX
        and (handler := unit.handler(name))
        and may_call(author, handler.current.callers)
    ]


def validate(
    unit: Unit,
    author: Caller,
    owner: str,
    entry_node: str | None,
    given: dict[str, dict[str, Any]],
    nodes: Iterable[Linked],
) -> list[str]:
    """Check a new tree's settings, and return the tools that no worker has registered yet."""
    contents = (node["content"] for _, node in nodes)
    defined = {
        content["data"]["name"]: content["data"]["parameters"]
        for content in contents
        if content["type"] == "tooldefinition"
    }
    unchecked = require_known(unit, author, owner, entry_node, given, defined)
    # A call of another tool may replace a bad value with its own argument. But the engine calls the
    # entry node with none, so every turn would fail.
    if entry_node in given:
        require_fitting(unit, owner, {entry_node: given[entry_node]}, defined)
    return unchecked


def require_known(
    unit: Unit,
    author: Caller,
    owner: str,
    entry_node: str | None,
    given: settings.Settings,
    defined: dict[str, Any],
) -> list[str]:
    """Check the names, and return the tools that cannot be checked yet.

    `defined` has the parameters of the tree's stored tools.
    """
    unchecked = []
    for tool, values in given.items():
        if registered := _registration(unit, owner, tool):
            settings.require_known(registered.input_schema, values, (_FIELD, tool))
        elif tool in defined:
            settings.require_known(defined[tool], values, (_FIELD, tool))
        else:
            unchecked.append(tool)
    has_entry_node = entry_node is None or _registration(unit, owner, entry_node)
    if unchecked and has_entry_node and (offered := _offered(unit, author, owner)):
        raise settings.unknown((_FIELD, unchecked[0]), "tool", [*offered, *defined])
    return unchecked


def require_fitting(
    unit: Unit, owner: str, given: settings.Settings, defined: dict[str, Any]
) -> None:
    """Check the values of the tools that are known."""
    for tool, values in given.items():
        registered = _registration(unit, owner, tool)
        parameters = registered.input_schema if registered else defined.get(tool)
        require_values(unit, tool, parameters, values)


def require_values(unit: Unit, tool: str, parameters: Any, values: dict[str, Any]) -> None:
    checks = value_check(settings.schema_of_values(parameters), values, f"{_FIELD}.{tool}")
    for problem in filter(None, unit.violations(checks)):
        raise TasktrailError(problem.code, problem.message, problem.field, settings.BAD_SETTINGS)


def require_valid(unit: Unit, tree: Tree, author: Caller) -> None:
    """Check the remaining settings before a call starts.

    An unknown tool is `not_found`, which makes the call wait, since its worker may be starting.
    """
    stored = current(unit, tree)
    for tool in tree.unchecked_settings:
        values = stored[tool]
        if registered := _registration(unit, tree.owner, tool):
            # In an imported tree, a tool's bad settings fail only the calls of that tool.
            if not tree.is_carried_over:
                settings.require_known(registered.input_schema, values, (_FIELD, tool))
            continue
        offered = _offered(unit, author, tree.owner)
        if not tree.is_carried_over or _is_misplaced(unit, tree, tool, values, offered):
            refusal = settings.unknown((_FIELD, tool), "tool", offered)
            raise TasktrailError("not_found", refusal.message, refusal.field, refusal.reason)


def _is_misplaced(
    unit: Unit, tree: Tree, tool: str, values: dict[str, Any], offered: list[str]
) -> bool:
    """Whether the settings of an unknown tool look meant for one that is offered.

    An imported tree may have settings for tools that do not exist here, and those are harmless.
    """
    if tree.entry_node and "allowedTools" in values:
        return True
    meant = tree.entry_node if tool == "entry_node" else None
    meant = meant or settings.nearest(tool, offered, _MISSPELLING)
    registered = _registration(unit, tree.owner, meant) if meant else None
    names = settings.names_in(registered.input_schema) if registered else {}
    return any(names is None or name in names for name in values)
