"""Connects replays to the catalog, the reactions and `lease.call_tool`, unless they are already."""

from tasktrail.commands.reactions import REACTIONS
from tasktrail.commands.trees import tool_calls
from tasktrail.commands.trees.replays import calls, turns
from tasktrail.domain import catalog
from tasktrail.domain.trees.events import Finished
from tasktrail.domain.trees.replays.replay import Replay

if "replay" not in catalog.AGGREGATES:
    catalog.AGGREGATES["replay"] = Replay
    REACTIONS[Finished].insert(0, turns.continue_replay)
    _tool_child = tool_calls._tool_child

    def _guarded(unit, job, command):
        calls.require_live(unit, job, command.name)
        return _tool_child(unit, job, command)

    tool_calls._tool_child = _guarded
