"""The command `tree.replay`. A reader thread makes the script, and the writer starts on it."""

import asyncio

import orjson

from tasktrail.adapters.server.runtime import Runtime
from tasktrail.adapters.server.services import declare
from tasktrail.commands.engine.requests import Reply, Request
from tasktrail.commands.trees.replays.starting import START, ReplayTree
from tasktrail.domain.access.callers import Caller
from tasktrail.domain.access.who import READER
from tasktrail.domain.trees.replays.views import ReplayInfo
from tasktrail.domain.wire.errors import TasktrailError
from tasktrail.projections.trees.queries import GetTree
from tasktrail.projections.trees.replay_scripts import READ_SCRIPT


@declare.command("tree.replay", who=READER, returns=ReplayInfo)
async def replay(server: Runtime, caller: Caller, command: ReplayTree) -> Reply:
    query = GetTree(tree_id=command.tree_id)
    found, _ = await server._queries.answer(READ_SCRIPT, query, lambda: caller)
    command._script = found["script"]

    replied: asyncio.Future[bytes] = asyncio.get_running_loop().create_future()
    request = Request(START, caller.name, command, command.command_id)
    server._inbox.admit(request, 0, replied.set_result, None)
    reply = orjson.loads(await asyncio.shield(replied))
    if "error" in reply:
        raise TasktrailError.from_wire(reply["error"])
    result: Reply = reply["result"]
    return result
