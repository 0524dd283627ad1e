"""Copying nodes of the original into a replay."""

from typing import Any

from tasktrail.commands.engine.unit import Unit
from tasktrail.commands.trees.guards import known_node
from tasktrail.domain.trees import node, placeholders, tree
from tasktrail.domain.trees.drafts import Draft
from tasktrail.domain.trees.events import Created, NodeAppended
from tasktrail.domain.trees.replays import matching
from tasktrail.domain.trees.replays.events import Excerpt
from tasktrail.domain.trees.replays.replay import Replay

_KEPT_FIELDS = ("role", "name", "label")
"""A signature covers a node's old place, and an `acl` would open the replay to others."""


def copy(unit: Unit, replay: Replay, original_id: str, excerpt: Excerpt) -> list[list[Draft]]:
    """Return the chains as drafts. Ids differ in the replay, so references become values."""
    node_ids = [*excerpt.uses, *(node_id for chain in excerpt.chains for node_id in chain)]
    unit.load_events((node.stream(original_id, node_id), 1) for node_id in node_ids)
    unit.load(node.stream(original_id, node_id) for node_id in excerpt.uses)
    sizes = {node_id: known_node(unit, original_id, node_id).size for node_id in excerpt.uses}

    def read(node_id: str) -> Any:
        return unit.inputs.data(original_id, node_id)

    def draft(node_id: str) -> Draft:
        body = unit.event(node.stream(original_id, node_id), 1).body_as(NodeAppended)
        content = unit.inputs.value(body.content, body.content_blob)
        data = content["data"]
        if body.type == "functioncall":
            own = matching.with_values(data.get("arguments", {}), sizes, read)
            data = data | {"arguments": _with_new_settings(unit, replay, data["name"], own)}
        elif body.type == "message":
            named = (one for one in placeholders.named(data) if one in sizes)
            data = placeholders.fill(data, {one: read(one) for one in named})
        fields = {name: body.node[name] for name in _KEPT_FIELDS if name in body.node}
        return fields | {"content": content | {"data": data}}

    return [[draft(node_id) for node_id in chain] for chain in excerpt.chains]


def _with_new_settings(
    unit: Unit, replay: Replay, tool: str, own: dict[str, Any]
) -> dict[str, Any]:
    """A call's own arguments beat the tree's settings, so they must not keep the old values."""
    names = [name for name in replay.overrides.get(tool, ()) if name in own]
    if not names:
        return own
    created = unit.event(tree.stream(replay.tree_id), 1).body_as(Created)
    settings = (created.tool_settings or {}).get(tool, {})
    return changed(own, {name: settings.get(name) for name in names})


def changed(old: dict[str, Any], new: dict[str, Any]) -> dict[str, Any]:
    """Apply new settings. Null removes one, and `prompts` replaces only the prompts it names."""
    merged = old | new
    if isinstance(old.get("prompts"), dict) and isinstance(new.get("prompts"), dict):
        merged["prompts"] = old["prompts"] | new["prompts"]
    return {name: value for name, value in merged.items() if value is not None or name not in new}
