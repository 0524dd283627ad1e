"""What tools work with: `tool.list`, `file.get`, and a call's large arguments."""

import base64
import heapq
import math
from typing import Any

from tasktrail.domain import limits
from tasktrail.domain.access.who import ANY_READER, LEASE_READER, READER, Who
from tasktrail.domain.jobs import job
from tasktrail.domain.jobs.events import Spawned
from tasktrail.domain.jobs.handlers import JobKind, client_of
from tasktrail.domain.log.events import Event
from tasktrail.domain.trees import approvals, files, node, tools, views
from tasktrail.domain.trees.events import CallPrepared, NodeAppended
from tasktrail.domain.trees.inputs import ToolInputReader
from tasktrail.domain.wire.blobs import BlobPart
from tasktrail.domain.wire.errors import TasktrailError
from tasktrail.domain.wire.messages import (
    Base64Digest,
    Count,
    Leased,
    LeaseQuery,
    ListQuery,
    Name,
    Page,
    Party,
    Query,
)
from tasktrail.domain.wire.paging import page
from tasktrail.projections.engine import declare
from tasktrail.projections.engine.query_context import QueryContext
from tasktrail.projections.jobs.handlers import Handlers, current_registrations, registration_at
from tasktrail.projections.jobs.jobs import GetJob, Jobs, get_job


class ListTools(ListQuery, Leased):
    """The tools that the caller may call, by name.

    With `tree_id` and `node_id`, it includes the stored tools that a call at that node could use.
    """

    tree_id: Name | None = None
    node_id: Base64Digest | None = None


class GetFile(Leased):
    """A file of the caller or of one of its teams. An auditor can name another `owner`."""

    file_id: Base64Digest
    owner: Party | None = None


class ReadArguments(LeaseQuery):
    """One part of a call's arguments, if they were too large for `lease.begin_call`.

    The parts are pieces of the arguments' JSON, in base64.
    """

    part: Count = 0


class ReadHeldArguments(Query):
    """One part of the arguments of a call that waits for approval, as in `lease.arguments`."""

    job_id: Name
    part: Count = 0


@declare.query("tool.list", who=ANY_READER, returns=Page[views.ToolInfo], reads=[Handlers])
def list_tools(context: QueryContext, query: ListTools) -> dict[str, Any]:
    stored = {}
    if query.tree_id and query.node_id:
        stored = _stored_tools(context, query.tree_id, query.node_id)

    def is_offered(handler: str) -> bool:
        tool, client = tools.tool_of(handler), client_of(handler)
        if client is None:
            return tool != tools.SANDBOX
        is_own = client == context.caller.name and tool not in stored
        return is_own and not registration_at(context, tools.handler_of(tool), context.position)

    found = current_registrations(context, JobKind.TOOL.prefix, query.cursor)
    offered = (
        (name, _tool(name, registration)) for name, registration in found if is_offered(name)
    )
    defined = [(tools.handler_of(name), stored[name]) for name in sorted(stored)]
    unread = [item for item in defined if item[0] > (query.cursor or "")]
    return page(heapq.merge(offered, unread, key=lambda item: item[0]), query.limit)


def _stored_tools(context: QueryContext, tree_id: str, node_id: str) -> dict[str, dict[str, Any]]:
    """Return the stored tools that a call at this node would run.

    That is the nearest definition of each name, unless a worker offers a tool of that name.
    """
    nearest: dict[str, Event] = {}
    at: str | None = node_id
    while at and (event := context.find_event(node.stream(tree_id, at))):
        body = event.body_as(NodeAppended)
        if body.type == "tooldefinition":
            nearest.setdefault(body.tool or "", event)
        at = body.scope
    stored = {}
    for name, event in nearest.items():
        data = (event.body_as(NodeAppended).content or {})["data"]
        is_shadowed = registration_at(context, tools.handler_of(name), context.position)
        if data.get("code") is not None and context.caller.may_see(event) and not is_shadowed:
            about = {"description": data["description"], "input_schema": data["parameters"]}
            options = {"render_options": data.get("renderOptions"), "callers": None}
            stored[name] = _tool(tools.handler_of(name), {"version": "stored", **about, **options})
    return stored


def _tool(handler: str, registration: dict[str, Any]) -> dict[str, Any]:
    return {
        "name": tools.tool_of(handler),
        "version": registration["version"],
        "client": client_of(handler) is not None,
        "description": registration["description"],
        "parameters": registration["input_schema"],
        "render_options": registration["render_options"] or {},
        "callers": registration["callers"],
    }


@declare.query("file.get", who=READER, returns=views.FileInfo)
def get_file(context: QueryContext, query: GetFile) -> dict[str, Any]:
    caller = context.caller
    owners = [*filter(None, [query.owner]), caller.name, *sorted(caller.parties)]
    streams = list(dict.fromkeys(files.stream(owner, query.file_id) for owner in owners))
    newest = context.log.newest(streams)
    for last in filter(None, map(newest.get, streams)):
        for event in context.log.stream(last.stream) if last.version > 1 else [last]:
            if caller.may_see(event):
                return views.file_view(event)
    raise files.no_such_file(query.file_id)


@declare.query("lease.arguments", who=LEASE_READER, returns=BlobPart)
def read_arguments(context: QueryContext, query: ReadArguments) -> dict[str, Any]:
    return _part_of_arguments(context, query.job_id, query.part)


_APPROVER = Who(description="Whoever is asked for the approval, or may read the call's job")


@declare.query("approval.arguments", who=_APPROVER, returns=BlobPart, reads=[Jobs])
def read_held_arguments(context: QueryContext, query: ReadHeldArguments) -> dict[str, Any]:
    waits = get_job(context, GetJob(job_id=query.job_id))["waits"]
    if not any(wait.get("key") == approvals.KEY for wait in waits):
        raise TasktrailError("not_found", f"job {query.job_id} waits for no approval", "job_id")
    return _part_of_arguments(context, query.job_id, query.part)


def _part_of_arguments(context: QueryContext, job_id: str, part: int) -> dict[str, Any]:
    def first(stream: str) -> Event:
        if event := context.find_event(stream):
            return event
        raise TasktrailError("not_found", "send lease.begin_call first", "job_id")

    inputs = ToolInputReader(first, lambda digest: context.log.blob(digest) or b"")
    prepared = first(node.preparation_stream(job_id)).body_as(CallPrepared)
    root_id = first(job.stream(job_id)).body_as(Spawned).root_id or job_id
    tree_id, _ = node.called_at(first(job.stream(root_id)).body_as(Spawned).origin) or ("", "")
    text = inputs.merged(inputs.call(job.stream(job_id)), prepared, tree_id, context.event)
    size = limits.BLOB_PART_BYTES
    data = text[part * size : (part + 1) * size]
    return {"data": base64.b64encode(data).decode(), "parts": math.ceil(len(text) / size)}
