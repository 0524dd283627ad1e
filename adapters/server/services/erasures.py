"""The commands `data.erase` and `data.reapply`, and the query `erasure.get`."""

import asyncio
from contextlib import suppress
from functools import partial

from tasktrail.adapters.server.runtime import Runtime
from tasktrail.adapters.server.services import declare
from tasktrail.adapters.server.writing.writer_thread import wall_clock
from tasktrail.adapters.store.database import Store
from tasktrail.commands.engine.requests import Reply
from tasktrail.commands.forgetting.erasing import ERASE, REAPPLY, Erase, Reapply
from tasktrail.domain.access.callers import Caller
from tasktrail.domain.access.who import ERASER, ERASER_OR_AUDITOR
from tasktrail.domain.forgetting.views import Erasure, ErasureInfo
from tasktrail.domain.log.events import Event
from tasktrail.domain.wire.errors import TasktrailError
from tasktrail.projections.engine.query_context import QueryContext
from tasktrail.projections.forgetting import selecting
from tasktrail.projections.forgetting.queries import GetErasure, find_erasure

_POLL_S = 0.05
_CERTIFICATE_WAIT_S = 1
_NO_KEY = {"no_certificate": "no_key"}


@declare.command("data.erase", who=ERASER, returns=Erasure, needs_transport=False)
async def erase(server: Runtime, caller: Caller, command: Erase) -> Reply:
    make = partial(selecting.plan_for, selector=command.selector)
    return await server.planner.erase(ERASE, caller.name, command, make)


@declare.command("data.reapply", who=ERASER, returns=Erasure, needs_transport=False)
async def reapply(server: Runtime, caller: Caller, command: Reapply) -> Reply:
    make = partial(selecting.plan_again, roots=command.roots)
    return await server.planner.erase(REAPPLY, caller.name, command, make)


def _from_store(store: Store, caller: Caller, query: GetErasure) -> tuple[Reply, int]:
    context = QueryContext(caller, store.log, store.log.log_id, 0, wall_clock())
    view, finished = find_erasure(context, query.erasure_id)
    return view | _NO_KEY if finished else view, 0


@declare.query("erasure.get", who=ERASER_OR_AUDITOR, returns=ErasureInfo, from_store=_from_store)
async def get_erasure(server: Runtime, caller: Caller, query: GetErasure) -> Reply:
    log = server.store.log
    context = QueryContext(caller, log, log.log_id, server.position, server.clock())
    loop = asyncio.get_running_loop()
    deadline = loop.time() + query.timeout_s
    while True:
        view, finished = await server.off_loop(partial(find_erasure, context, query.erasure_id))
        if finished:
            return view | await _certificate(server, finished, deadline - loop.time())
        if loop.time() >= deadline or not server.accepting:
            return view
        await asyncio.sleep(_POLL_S)


async def _certificate(server: Runtime, finished: Event, wait_s: float) -> Reply:
    if server.certifier is None:
        return dict(_NO_KEY)
    # A reader can find a commit a moment before the writer has reported it.
    with suppress(TimeoutError):
        async with asyncio.timeout(_CERTIFICATE_WAIT_S):
            await server.wait_for_event_after(finished.position)
    if server.position < finished.position:
        raise TasktrailError("unavailable", "the writer has not confirmed the erasure's end")
    wait_s = max(wait_s, _CERTIFICATE_WAIT_S)
    records = await server.certifier.certify(finished, server.seal, server.clock(), wait_s)
    return {"certificate": records} if records else {"no_certificate": "checking"}
