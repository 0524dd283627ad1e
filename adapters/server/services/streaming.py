"""Passing the text of a running call to those who watch its tree."""

from tasktrail.adapters.server import streams
from tasktrail.adapters.server.runtime import Runtime
from tasktrail.adapters.server.services import declare
from tasktrail.commands.engine.requests import Reply
from tasktrail.domain.access.callers import Caller
from tasktrail.domain.access.who import ANY_READER, LEASE_READER
from tasktrail.domain.trees.views import Pieces
from tasktrail.domain.wire.messages import Done


@declare.command("lease.stream", who=LEASE_READER, returns=Done)
async def send_text(server: Runtime, caller: Caller, command: streams.SendText) -> Reply:
    sender = server.leases.acting(server.access, caller, command.job_id, command.token)
    server.streams.add(sender, command)
    return {}


@declare.query("tree.stream", who=ANY_READER, returns=Pieces)
async def watch_text(server: Runtime, caller: Caller, query: streams.WatchText) -> Reply:
    await server.streams.watch(caller, query)
    return server.streams.read(server.access.caller(caller.name), query)
