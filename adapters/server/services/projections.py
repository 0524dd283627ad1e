"""The status of the projections, rebuilding and verifying them, and reading users' own."""

import asyncio
from functools import partial

from tasktrail.adapters.server.operations import OperationStarted
from tasktrail.adapters.server.runtime import Runtime
from tasktrail.adapters.server.services import declare
from tasktrail.commands.engine.requests import Reply
from tasktrail.domain.access.callers import Caller
from tasktrail.domain.access.who import ADMIN, ANY_READER, AUDITOR
from tasktrail.domain.projections.own import ProjectedRow
from tasktrail.domain.projections.views import ProjectionStatus
from tasktrail.domain.wire.errors import TasktrailError
from tasktrail.domain.wire.messages import Command, Name, Page, Query
from tasktrail.projections import own
from tasktrail.projections.catalog import named
from tasktrail.projections.engine import inspection, projector
from tasktrail.projections.engine.lookups import Lookup


class GetProjectionStatus(Query):
    """How far each projection has come in the log."""


class RebuildProjections(Command):
    """Start rebuilding these projections, or all, beside the live ones."""

    names: list[Name] | None = None


class VerifyProjections(RebuildProjections):
    """Start comparing these projections, or all, with a fresh rebuild."""


@declare.query("projections.status", who=AUDITOR, returns=Page[ProjectionStatus])
async def projection_status(server: Runtime, caller: Caller, query: GetProjectionStatus) -> Reply:
    statuses = await asyncio.to_thread(
        inspection.status, server.store.generations, server.projections
    )
    return {"items": [status.model_dump() for status in statuses], "next": None}


@declare.command("projections.rebuild", who=ADMIN, returns=OperationStarted)
async def rebuild(server: Runtime, caller: Caller, command: RebuildProjections) -> Reply:
    generations, kinds = server.store.generations, named(command.names, server.projections)
    return server.operations.start(
        caller.name,
        command,
        lambda progress: {"position": projector.rebuild(generations, kinds, progress)},
    )


@declare.command("projections.verify", who=AUDITOR, returns=OperationStarted)
async def verify_projections(server: Runtime, caller: Caller, command: VerifyProjections) -> Reply:
    generations, kinds = server.store.generations, named(command.names, server.projections)
    return server.operations.start(
        caller.name,
        command,
        lambda progress: inspection.verify(generations, kinds, progress).model_dump(),
    )


@declare.query("projections.rows", who=ANY_READER, returns=Page[ProjectedRow])
async def list_rows(server: Runtime, caller: Caller, query: own.ListRows) -> Reply:
    kinds = {
        kind.name: kind for kind in server.projections if issubclass(kind, own.OwnProjectionTable)
    }
    if (kind := kinds.get(query.name)) is None:
        message = f"the server has no projection {query.name!r} of yours; see `serve --projection`"
        raise TasktrailError("not_found", message, "name")
    handler = partial(own.list_rows, kind)
    lookup = Lookup("projections.rows", own.ListRows, Page[ProjectedRow], handler, (kind,))
    return (await server.own_queries.answer(lookup, query, lambda: caller))[0]
