"""Passing the text of a running job to those who watch it or its tree."""

from tasktrail.adapters.server import live_text
from tasktrail.adapters.server.runtime import Runtime
from tasktrail.adapters.server.services import declare
from tasktrail.adapters.server.waiting import wait_at_most
from tasktrail.commands.engine.requests import Reply, Request
from tasktrail.commands.jobs.control import JOB_STATUS, GetStatus
from tasktrail.domain.access.callers import Caller
from tasktrail.domain.access.who import ANY_READER, LEASE_READER, READER
from tasktrail.domain.jobs import job
from tasktrail.domain.jobs.events import LIVE
from tasktrail.domain.jobs.views import JobPieces
from tasktrail.domain.trees import tree
from tasktrail.domain.trees.views import Pieces
from tasktrail.domain.wire.messages import Done


@declare.command("lease.stream", who=LEASE_READER, returns=Done)
async def send_text(server: Runtime, caller: Caller, command: live_text.SendText) -> Reply:
    sender = server.leases.acting(server.access, caller, command.job_id, command.token)
    server.live_text.add(sender, command)
    return {}


@declare.query("tree.stream", who=ANY_READER, returns=Pieces)
async def watch_text(server: Runtime, caller: Caller, query: live_text.WatchText) -> Reply:
    stream = tree.stream(query.tree_id)
    with server.live_text.watching(stream) as news:
        if not _read(server, caller, stream, query.cursor)[0]["items"]:
            await wait_at_most(news, query.timeout_s)
    return _read(server, caller, stream, query.cursor)[0]


@declare.query("job.stream", who=READER, returns=JobPieces)
async def watch_job_text(server: Runtime, caller: Caller, query: live_text.WatchJobText) -> Reply:
    stream = job.stream(query.job_id)
    with server.live_text.watching(stream) as news:
        found = await _read_job(server, caller, query)
        if found["cursor"] > query.cursor or found["status"] not in LIVE or not query.timeout_s:
            return found
        await wait_at_most(news, query.timeout_s)
    return await _read_job(server, caller, query)


def _read(server: Runtime, caller: Caller, stream: str, cursor: int) -> tuple[Reply, bool]:
    return server.live_text.read(server.access.caller(caller.name), stream, cursor)


async def _read_job(server: Runtime, caller: Caller, query: live_text.WatchJobText) -> Reply:
    # The status comes first, so that a job which has ended has sent all its text.
    status = await server.submit(Request(JOB_STATUS, caller.name, GetStatus(job_id=query.job_id)))
    found, has_more = _read(server, caller, job.stream(query.job_id), query.cursor)
    found |= {"status": "running"} if has_more else status
    # An odd cursor says that its holder knows of the suspension, so the next request may wait.
    return found | {"cursor": found["cursor"] // 2 * 2 + (found["status"] == "suspended")}
