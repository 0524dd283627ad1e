"""The command `tree.replay`. A reader thread makes the script, and the writer starts on it."""

from tasktrail.adapters.server.runtime import Runtime
from tasktrail.adapters.server.services import declare
from tasktrail.commands.engine.requests import Reply, Request
from tasktrail.commands.trees.replays.starting import START, ReplayTree
from tasktrail.domain.access.callers import Caller
from tasktrail.domain.access.who import READER
from tasktrail.domain.trees.replays.views import ReplayInfo
from tasktrail.projections.trees.queries import GetTree
from tasktrail.projections.trees.replay_scripts import READ_SCRIPT


@declare.command("tree.replay", who=READER, returns=ReplayInfo)
async def replay(server: Runtime, caller: Caller, command: ReplayTree) -> Reply:
    query = GetTree(tree_id=command.tree_id)
    command._script = (await server.look_up(READ_SCRIPT, query, caller))["script"]
    result: Reply = await server.submit(Request(START, caller.name, command, command.command_id))
    return result
