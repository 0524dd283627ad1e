"""Heartbeats, and which workers are alive. Neither is in the log, so the server answers."""

from itertools import islice

from tasktrail.adapters.server.runtime import Runtime
from tasktrail.adapters.server.services import declare
from tasktrail.adapters.server.writing.leases import Heartbeat, LeaseNews
from tasktrail.commands.engine.requests import Reply
from tasktrail.domain.access.callers import Caller
from tasktrail.domain.access.who import ANYONE, AUDITOR, WORKER_OR_CLIENT
from tasktrail.domain.wire.messages import ListQuery, Name, Page, Query, Result
from tasktrail.domain.wire.paging import numeric_cursor, page


class CountWorkers(Query):
    """How many workers offer each version of a handler at present."""

    name: Name


class WorkerCounts(Result):
    versions: dict[str, int]


class ListWorkers(ListQuery):
    """The workers that have been heard from within the last lease period."""


class WorkerInfo(Result):
    """`handlers` maps names to versions, and `running` counts its leases."""

    principal: str
    worker_id: str
    handlers: dict[str, str]
    running: int


@declare.command("worker.heartbeat", who=WORKER_OR_CLIENT, returns=LeaseNews)
async def heartbeat(server: Runtime, caller: Caller, command: Heartbeat) -> Reply:
    return await server.leases.heartbeat(caller, command)


@declare.query("handler.workers", who=ANYONE, returns=WorkerCounts)
async def count_workers(server: Runtime, caller: Caller, query: CountWorkers) -> Reply:
    return {"versions": server.leases.workers_by_version(query.name)}


@declare.query("worker.list", who=AUDITOR, returns=Page[WorkerInfo])
async def list_workers(server: Runtime, caller: Caller, query: ListWorkers) -> Reply:
    workers = enumerate(server.leases.workers(), 1)
    return page(islice(workers, numeric_cursor(query.cursor), None), query.limit)
