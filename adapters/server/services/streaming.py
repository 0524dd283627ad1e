"""Passing the text of a running call to those who watch its tree."""

from tasktrail.adapters.server import live_text
from tasktrail.adapters.server.runtime import Runtime
from tasktrail.adapters.server.services import declare
from tasktrail.commands.engine.requests import Reply
from tasktrail.domain.access.callers import Caller
from tasktrail.domain.access.who import ANY_READER, LEASE_READER
from tasktrail.domain.trees.views import Pieces
from tasktrail.domain.wire.messages import Done


@declare.command("lease.stream", who=LEASE_READER, returns=Done)
async def send_text(server: Runtime, caller: Caller, command: live_text.SendText) -> Reply:
    sender = server.leases.acting(server.access, caller, command.job_id, command.token)
    server.live_text.add(sender, command)
    return {}


@declare.query("tree.stream", who=ANY_READER, returns=Pieces)
async def watch_text(server: Runtime, caller: Caller, query: live_text.WatchText) -> Reply:
    await server.live_text.watch(caller, query)
    return server.live_text.read(server.access.caller(caller.name), query)
