"""The query `search.find`."""

import asyncio
from contextlib import suppress
from functools import partial

from tasktrail.adapters.server.runtime import Runtime
from tasktrail.adapters.server.services import declare
from tasktrail.commands.engine.requests import Reply
from tasktrail.domain import limits
from tasktrail.domain.access.callers import Caller
from tasktrail.domain.access.who import (
    ANY_READER,
)
from tasktrail.domain.search.views import Hits
from tasktrail.domain.wire.errors import TasktrailError
from tasktrail.projections.engine.lookups import Lookup, run_lookup
from tasktrail.projections.engine.query_context import QueryContext
from tasktrail.projections.search import index


@declare.query("search.find", who=ANY_READER, returns=Hits)
async def find(server: Runtime, caller: Caller, query: index.FindSimilar) -> Reply:
    if (searcher := server.searcher) is None:
        message = "search is off; install tasktrail[search], and give the server --embeddings local"
        raise TasktrailError("invalid", message, reason="search_off")
    position, log, kind = server.position, server.store.log, searcher.kind
    with suppress(TimeoutError):
        async with asyncio.timeout(0 if query.stale else limits.SEARCH_WAIT_S):
            await searcher.projector_thread.reach([kind], position)
    lookup = Lookup("search.find", type(query), Hits, searcher.find, (kind,))
    reader = server.reader(caller.name, query)
    context = QueryContext(reader, log, log.log_id, position, server.clock())
    as_it_is = query.model_copy(update={"stale": True})
    run = partial(run_lookup, server.store.generations, lookup, as_it_is, context)
    found, reached = await searcher.threads.run(run)
    return found | {"lag": max(0, position - reached)}
