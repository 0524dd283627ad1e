"""The requests that the server answers itself, with neither the writer nor a projection."""

import asyncio
import base64
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel

from tasktrail.adapters.server.services import own_rows, rights, search, streams, uploads
from tasktrail.adapters.server.services.operations import (
    GetOperation,
    OperationInfo,
    OperationStarted,
)
from tasktrail.adapters.server.writing.leases import Heartbeat, LeaseNews
from tasktrail.adapters.store.database import Store
from tasktrail.commands.engine.requests import Reply
from tasktrail.domain import limits
from tasktrail.domain.access.callers import Caller, Role
from tasktrail.domain.access.tokens import TokenInfo
from tasktrail.domain.projections.own import ProjectedRow
from tasktrail.domain.projections.views import ProjectionStatus
from tasktrail.domain.search.views import Hits
from tasktrail.domain.trees.views import Pieces
from tasktrail.domain.wire.blobs import BlobPart
from tasktrail.domain.wire.errors import TasktrailError
from tasktrail.domain.wire.messages import (
    Command,
    Count,
    Digest,
    Done,
    Leased,
    ListQuery,
    Name,
    Page,
    Query,
    Result,
)
from tasktrail.domain.wire.paging import numeric_cursor, page
from tasktrail.projections.audit import verification
from tasktrail.projections.engine import inspection, own, projector
from tasktrail.projections.registry import named
from tasktrail.projections.search.index import FindSimilar

if TYPE_CHECKING:
    from tasktrail.adapters.server.server import Server


@dataclass(frozen=True)
class Service:
    name: str
    message: type[BaseModel]
    result: type[BaseModel]
    handler: Callable[["Server", Caller, Any], Awaitable[Reply]]
    role: Role | None = None


class GetBlob(Leased):
    """One part of the large value, or of the file, that the event at `position` names."""

    digest: Digest
    position: Count
    part: Count = 0


class CountWorkers(Query):
    """How many workers offer each version of a handler at present."""

    name: Name


class WorkerCounts(Result):
    versions: dict[str, int]


class ListWorkers(ListQuery):
    """The workers that have been heard from within a lease's time. For auditors."""


class WorkerInfo(Result):
    """`handlers` maps names to versions, and `running` counts its leases."""

    principal: str
    worker_id: str
    handlers: dict[str, str]
    running: int


class GetServerStatus(Query):
    """A request that was sent more than `listening_s` ago, and is unanswered, was lost."""


class ServerStatus(Result):
    namespace: str
    listening_s: float
    queued: int


class GetProjectionStatus(Query):
    """How far each projection is. For auditors."""


class RebuildProjections(Command):
    """Start rebuilding these projections, or all, beside the live ones. For admins."""

    names: list[Name] | None = None


class VerifyProjections(RebuildProjections):
    """Start comparing these projections, or all, with a fresh rebuild. For auditors."""


class VerifyLog(Command):
    """Start recomputing the hash chain, and check it against a kept `head`. For auditors."""

    head: Name | None = None


async def heartbeat(server: "Server", caller: Caller, command: Heartbeat) -> Reply:
    return await server.leases.heartbeat(caller, command)


async def put_blob(server: "Server", caller: Caller, command: uploads.PutBlob) -> Reply:
    blobs = server.store.blobs
    await server.off_loop(partial(uploads.put, blobs, caller.name, command, server.clock()))
    return {}


async def get_blob(server: "Server", caller: Caller, query: GetBlob) -> Reply:
    reader = server.reader(caller.name, query)
    return await server.off_loop(partial(read_blob_part, server.store, reader, query))


def read_blob_part(store: Store, caller: Caller, query: GetBlob) -> Reply:
    for event in store.log.at([query.position]):
        blob = event.body.blob()
        if not (blob and blob.digest == query.digest and caller.may_see(event)):
            continue
        if data := store.blobs.part(query.digest, query.part):
            parts = -(-blob.size // limits.BLOB_PART_BYTES)
            return {"data": base64.b64encode(data).decode(), "parts": parts}
    message = f"event {query.position} names no blob {query.digest} with a part {query.part}"
    raise TasktrailError("not_found", message, "digest")


async def send_text(server: "Server", caller: Caller, command: streams.SendText) -> Reply:
    sender = server.leases.acting(server.access, caller, command.job_id, command.token)
    server.streams.add(sender, command)
    return {}


async def watch_text(server: "Server", caller: Caller, query: streams.WatchText) -> Reply:
    await server.streams.watch(caller, query)
    return server.streams.read(server.access.caller(caller.name), query)


async def count_workers(server: "Server", caller: Caller, query: CountWorkers) -> Reply:
    return {"versions": server.leases.workers_by_version(query.name)}


async def list_workers(server: "Server", caller: Caller, query: ListWorkers) -> Reply:
    workers = enumerate(server.leases.workers(), 1)
    return page(islice(workers, numeric_cursor(query.cursor), None), query.limit)


async def read_rights(server: "Server", caller: Caller, query: Query) -> Reply:
    return rights.ANSWERS[type(query)](server.access, caller, query)


async def server_status(server: "Server", caller: Caller, query: GetServerStatus) -> Reply:
    listening_s = time.monotonic() - server.listening_since
    return {
        "namespace": server.store.namespace,
        "listening_s": listening_s,
        "queued": server.queued,
    }


async def projection_status(server: "Server", caller: Caller, query: GetProjectionStatus) -> Reply:
    statuses = await asyncio.to_thread(
        inspection.status, server.store.generations, server.projections
    )
    return {"items": [status.model_dump() for status in statuses], "next": None}


async def rebuild(server: "Server", caller: Caller, command: RebuildProjections) -> Reply:
    generations, kinds = server.store.generations, named(command.names, server.projections)
    return server.operations.start(
        caller.name,
        command,
        lambda progress: {"position": projector.rebuild(generations, kinds, progress)},
    )


async def verify_projections(server: "Server", caller: Caller, command: VerifyProjections) -> Reply:
    generations, kinds = server.store.generations, named(command.names, server.projections)
    return server.operations.start(
        caller.name,
        command,
        lambda progress: inspection.verify(generations, kinds, progress).model_dump(),
    )


async def verify_log(server: "Server", caller: Caller, command: VerifyLog) -> Reply:
    log = server.store.log
    kept = verification.KeptHead.parse(command.head) if command.head else None
    return server.operations.start(
        caller.name,
        command,
        lambda progress: verification.verify(
            log, log.log_id, log.size(), kept, progress
        ).model_dump(),
    )


async def get_operation(server: "Server", caller: Caller, query: GetOperation) -> Reply:
    return await server.operations.get(caller.name, query)


COMMANDS = [
    Service("worker.heartbeat", Heartbeat, LeaseNews, heartbeat),
    Service("lease.stream", streams.SendText, Done, send_text),
    Service("blob.put", uploads.PutBlob, Done, put_blob),
    Service("projections.rebuild", RebuildProjections, OperationStarted, rebuild, "admin"),
    Service(
        "projections.verify", VerifyProjections, OperationStarted, verify_projections, "auditor"
    ),
    Service("audit.verify", VerifyLog, OperationStarted, verify_log, "auditor"),
]

QUERIES = [
    Service("blob.get", GetBlob, BlobPart, get_blob),
    Service("tree.stream", streams.WatchText, Pieces, watch_text),
    Service("search.find", FindSimilar, Hits, search.find),
    Service("handler.workers", CountWorkers, WorkerCounts, count_workers),
    Service("worker.list", ListWorkers, Page[WorkerInfo], list_workers, "auditor"),
    Service("access.list", rights.ListAccess, Page[rights.PrincipalInfo], read_rights),
    Service("access.whoami", rights.WhoAmI, rights.PrincipalInfo, read_rights),
    Service("token.list", rights.ListTokens, Page[TokenInfo], read_rights),
    Service("server.status", GetServerStatus, ServerStatus, server_status),
    Service(
        "projections.status",
        GetProjectionStatus,
        Page[ProjectionStatus],
        projection_status,
        "auditor",
    ),
    Service("projections.rows", own.ListRows, Page[ProjectedRow], own_rows.list_rows),
    Service("operation.get", GetOperation, OperationInfo, get_operation),
]
