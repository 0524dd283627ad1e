"""Checking a tree's `tool_settings`: when it is made, or else before any of its calls runs."""

from collections.abc import Iterable
from typing import Any

from tasktrail.commands.engine.unit import Unit
from tasktrail.commands.jobs.new_jobs import may_call
from tasktrail.domain.access.callers import Caller
from tasktrail.domain.jobs import handlers
from tasktrail.domain.trees import events as e
from tasktrail.domain.trees import settings, tools
from tasktrail.domain.trees.linking import Linked
from tasktrail.domain.trees.tree import Tree
from tasktrail.domain.wire.errors import TasktrailError

_FIELD = "tool_settings"
_MISSPELLING = 0.8
"""How alike two names must be for one to count as a slip for the other."""


def _registration(unit: Unit, owner: str, tool: str) -> handlers.HandlerRegistered | None:
    """A client's tool is known also while its client is away."""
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
    """For a new tree. Gives the tools that cannot be judged, as their workers have yet to start."""
    contents = (node["content"] for _, node in nodes)
    defined = {
        content["data"]["name"]: content["data"]["parameters"]
        for content in contents
        if content["type"] == "tooldefinition"
    }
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


def require_valid(unit: Unit, tree: Tree, author: Caller) -> None:
    """Before a call starts. An unknown tool is `not_found`, since its worker may be starting."""
    created = unit.event(tree.stream, 1).body_as(e.Created)
    for tool in tree.unchecked_settings:
        values = (created.tool_settings or {})[tool]
        if registered := _registration(unit, tree.owner, tool):
            # In a tree from elsewhere, only that tool's own calls fail, as they always have.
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
    """Whether settings were meant for a tool that is here. Those of an absent one do no harm."""
    if tree.entry_node and "allowedTools" in values:
        return True
    meant = tree.entry_node if tool == "entry_node" else None
    meant = meant or settings.nearest(tool, offered, _MISSPELLING)
    registered = _registration(unit, tree.owner, meant) if meant else None
    names = settings.names_in(registered.input_schema) if registered else {}
    return any(names is None or name in names for name in values)
