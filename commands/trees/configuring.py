"""`tree.configure`: changing the settings of a tree that exists."""

from collections.abc import Iterable
from typing import Annotated, Any

from pydantic import AfterValidator

from tasktrail.commands.engine import declare
from tasktrail.commands.engine.requests import Reply
from tasktrail.commands.engine.unit import Unit
from tasktrail.commands.trees import settings
from tasktrail.commands.trees.guards import TREE_OWNER, TreeCommand, known_node, record
from tasktrail.commands.trees.new_nodes import ToolDefinitions
from tasktrail.domain.trees import events as e
from tasktrail.domain.trees.settings import Settings, changed
from tasktrail.domain.trees.tree import Tree
from tasktrail.domain.wire.canonical import canonical
from tasktrail.domain.wire.messages import Result, ToolName, inline_value
from tasktrail.domain.wire.values import BadValue

Changes = dict[ToolName, dict[str, Any] | None]


class Configure(TreeCommand):
    """Change a tree's settings, for the calls that have not begun yet.

    They are merged by tool and by setting. Null clears a setting, or all those of a tool.
    """

    tool_settings: Annotated[Changes, AfterValidator(inline_value)]


class TreeSettings(Result):
    """All of the tree's settings, after the change."""

    tool_settings: dict[str, dict[str, Any]]


@declare.command("tree.configure", who=TREE_OWNER, returns=TreeSettings)
def configure(unit: Unit, command: Configure, tree: Tree) -> Reply:
    before, changes = settings.current(unit, tree), command.tool_settings
    after = changed(before, changes)
    try:
        inline_value(after)
    except BadValue as bad:
        raise bad.refusal("tool_settings") from None

    # Only the changes are checked, so that bad settings can be repaired one at a time.
    named, defined = _names_to_check(before, changes), _stored_tools(unit, tree, changes)
    author = unit.rights_of(tree.owner)
    unknown = settings.require_known(unit, author, tree.owner, tree.entry_node, named, defined)
    settings.require_fitting(unit, tree.owner, changed({}, changes), defined)

    if canonical(after) != canonical(before):
        unchecked = [tool for tool in after if tool in unknown or tool in tree.unchecked_settings]
        configured = e.Configured(
            tool_settings=after,
            replaces=tree.settings_version,
            unchecked_settings=unchecked or None,
        )
        record(unit, tree, configured)
    return {"tool_settings": after}


def _names_to_check(before: Settings, changes: Changes) -> Settings:
    """The changes, except those that clear something stored. That may have any name."""
    found = {}
    for tool, values in changes.items():
        stored = before.get(tool, {})
        kept = {
            name: value
            for name, value in (values or {}).items()
            if value is not None or name not in stored
        }
        if kept or tool not in before:
            found[tool] = kept
    return found


def _stored_tools(unit: Unit, tree: Tree, tools: Iterable[str]) -> dict[str, Any]:
    """The parameters of those of these tools that are defined in the lineage of the tip."""
    start = known_node(unit, tree.id, tree.tip).last_definition_after if tree.tip else None
    definitions = ToolDefinitions(unit, tree.id)
    return {
        tool: unit.inputs.data(tree.id, definition.id)["parameters"]
        for tool in tools
        if (definition := definitions.nearest(start, tool))
        and definition.is_readable_by(unit.caller)
    }
