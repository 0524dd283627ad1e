"""Starting a replay, once the server has read its script."""

from dataclasses import replace
from typing import Annotated, Any

from pydantic import AfterValidator, Field, PrivateAttr

from tasktrail.commands.access import quotas
from tasktrail.commands.engine.requests import Decision, Reply
from tasktrail.commands.engine.unit import Unit
from tasktrail.commands.trees import files
from tasktrail.commands.trees.guards import TreeCommand, known_tree, readable_tree
from tasktrail.commands.trees.replays import copies, queries, settings, turns
from tasktrail.commands.trees.replays.streams import known_replay, record_in_replay
from tasktrail.domain import limits
from tasktrail.domain.trees.events import Created
from tasktrail.domain.trees.replays import events as e
from tasktrail.domain.trees.replays.script import Script
from tasktrail.domain.trees.replays.views import ReplayInfo
from tasktrail.domain.trees.tree import Tree, stream
from tasktrail.domain.wire.errors import TasktrailError
from tasktrail.domain.wire.messages import Destination, ToolName, inline_value

NOTHING_TO_REPLAY = "nothing_to_replay"


class ReplayTree(TreeCommand):
    """Say a tree's turns again in a new tree, where calls get their recorded results.

    `settings` replace those of the entry node, and null removes one. A call that has no recorded
    result ends the replay as `diverged`, unless its tool is among `live_tools`. The new tree is the
    caller's, unless `destination` names the team that owns the original. Follow it with
    `replay.get`, and stop it with `tree.cancel`.
    """

    settings: Annotated[dict[str, Any], AfterValidator(inline_value)] = Field(default={})
    live_tools: list[ToolName] = Field(default=[], max_length=limits.WORKER_HANDLERS)
    destination: Destination | None = None
    _script: Script = PrivateAttr()
    """Set by the server, before it passes the command to the writer."""


def start(unit: Unit, command: ReplayTree) -> Reply:
    caller, script = unit.caller, command._script
    original = readable_tree(unit, caller, command.tree_id)
    owner = caller.owner_for(command.destination)
    _require_no_new_readers(original, script, owner)
    _require_turns(original, script)
    settings.require_tools(unit, script, owner, command.live_tools)
    changes = settings.by_tool(unit, script, owner, command.settings)
    # An auditor reads the files of an owner that it does not act for.
    reader = replace(caller, parties=caller.parties | {original.owner})
    files.require_registered(unit, reader, owner, dict.fromkeys(script.file_ids, "tree_id"))
    quotas.require_jobs(unit, owner)

    old = script.tool_settings
    new = {tool: copies.changed(old.get(tool, {}), values) for tool, values in changes.items()}
    created = Created(
        created_by=caller.name,
        entry_node=script.entry_node,
        tool_settings=old | new or None,
        replay_of=original.id,
    )
    tree = known_tree(unit, unit.emit(stream(unit.new_id()), created, owner, original.tags).subject)
    files.share(unit, reader, tree, script.file_ids, None)
    started = e.Started(
        live_tools=sorted(set(command.live_tools)),
        overrides={tool: list(values) for tool, values in changes.items()},
        turns=len(script.turns),
        open_turns=script.open_turns,
        hidden_nodes=script.hidden_nodes,
    )
    for body in (started, *script.turns):
        record_in_replay(unit, tree, body)
    replay = known_replay(unit, tree)
    turns.say_next(unit, tree, replay)
    return queries.describe(tree, replay)


def _require_no_new_readers(original: Tree, script: Script, owner: str) -> None:
    """The caller may keep whatever it has read. A team must be able to read all of it already."""
    is_open_to_team = owner == original.owner and not (script.is_restricted or original.restriction)
    if owner.startswith("team:") and not is_open_to_team:
        message = (
            f"not everyone in {owner} may read all that this replay would copy; "
            "leave out the destination, to make the replay your own"
        )
        raise TasktrailError("forbidden", message, "destination")


def _require_turns(original: Tree, script: Script) -> None:
    if not script.turns:
        why = "its first turn has not ended" if script.open_turns else "it has no turn"
        why += " that you may read" if script.hidden_nodes and not script.open_turns else ""
        message = f"there is nothing to replay in tree {original.id}: {why}"
        raise TasktrailError("conflict", message, "tree_id", NOTHING_TO_REPLAY)


START = Decision("tree.replay", ReplayTree, ReplayInfo, start)
