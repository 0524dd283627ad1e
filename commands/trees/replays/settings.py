"""Checking what a replay is asked to change, and which tools it is asked to run."""

from typing import Any

import orjson

from tasktrail.commands.engine.checks import Check, schema_json
from tasktrail.commands.engine.unit import Unit
from tasktrail.commands.jobs.new_jobs import may_call
from tasktrail.domain.jobs.handlers import client_of
from tasktrail.domain.trees import agent, settings, tools
from tasktrail.domain.trees.replays.script import Script
from tasktrail.domain.wire.errors import TasktrailError

_FIELD = "settings"


def require_tools(unit: Unit, script: Script, owner: str, live_tools: list[str]) -> None:
    known = script.tools | {
        tools.tool_of(name)
        for name in unit.index.tools
        if client_of(name) in (None, owner)
        and (handler := unit.handler(name))
        and may_call(unit.caller, handler.current.callers)
    }
    known.discard(tools.SANDBOX)
    for number, tool in enumerate(live_tools):
        if tool not in known:
            close = settings.nearest(tool, known)
            advice = f"; did you mean {close!r}?" if close else ""
            field = f"live_tools[{number}]"
            message = f"{field}: there is no tool {tool!r}{advice}"
            raise TasktrailError("invalid", message, field, "unknown_tool")

    entry_node = script.entry_node
    if entry_node not in (None, agent.ENTRY_NODE, agent.COMPLETION, *live_tools):
        message = (
            f"the tree's entry node {entry_node!r} is a tool like any other, and may have effects; "
            "to let it run, name it in live_tools"
        )
        raise TasktrailError("invalid", message, "live_tools", "custom_entry_node")
    needs_model = agent.COMPLETION in script.tools or entry_node == agent.ENTRY_NODE
    if needs_model and unit.handler(tools.handler_of(agent.COMPLETION)) is None:
        raise TasktrailError("not_found", agent.NO_MODEL, reason="no_model")


def by_tool(
    unit: Unit, script: Script, owner: str, given: dict[str, Any]
) -> dict[str, dict[str, Any]]:
    """Give each setting to the entry node and to `chatCompletion`, where they have that name."""
    schemas = {}
    for tool in filter(None, (script.entry_node, agent.COMPLETION)):
        handler = unit.handler(tools.handler_of(tool))
        if handler := handler or unit.handler(tools.handler_of(tool, owner)):
            schemas[tool] = handler.current.input_schema

    found: dict[str, dict[str, Any]] = {}
    known = {tool: settings.names_in(schema) for tool, schema in schemas.items()}
    for name, value in given.items():
        takers = [tool for tool, names in known.items() if names is None or name in names]
        if not takers:
            every = {one for names in known.values() for one in names or ()}
            raise settings.unknown((_FIELD, name), "setting", every)
        # The standard entry node decides for itself which of its settings a model call gets.
        for tool in takers[:1] if takers[0] == agent.ENTRY_NODE else takers:
            found.setdefault(tool, {})[name] = value

    checks = []
    for tool, values in found.items():
        values = {name: value for name, value in values.items() if value is not None}
        settings.require_known(schemas[tool], values, (_FIELD,))
        if isinstance(schema := schemas[tool], dict):
            partial = schema_json(schema | {"required": []})
            checks.append(Check(partial, orjson.dumps(values), _FIELD))
    unit.require(checks)
    return found
