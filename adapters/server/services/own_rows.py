"""Serving users' own projections, which have a thread apart from the built-in ones."""

from functools import partial
from typing import TYPE_CHECKING

from tasktrail.commands.engine.requests import Reply
from tasktrail.domain.access.callers import Caller
from tasktrail.domain.projections.own import ProjectedRow
from tasktrail.domain.wire.errors import TasktrailError
from tasktrail.domain.wire.messages import Page
from tasktrail.projections.engine import own
from tasktrail.projections.engine.reading import Lookup

if TYPE_CHECKING:
    from tasktrail.adapters.server.server import Server


async def list_rows(server: "Server", caller: Caller, query: own.ListRows) -> Reply:
    kinds = {kind.name: kind for kind in server.projections if issubclass(kind, own.Folded)}
    if (kind := kinds.get(query.name)) is None:
        message = f"the server has no projection {query.name!r} of yours; see `serve --projection`"
        raise TasktrailError("not_found", message, "name")
    handler = partial(own.list_rows, kind)
    lookup = Lookup("projections.rows", own.ListRows, Page[ProjectedRow], handler, (kind,))
    return (await server.own_lookups.answer(lookup, query, lambda: caller))[0]
