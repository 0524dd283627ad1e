"""The queries on stored functions and a run's context. Neither changes, so they read the log."""

from tasktrail.domain.access.callers import destination_of
from tasktrail.domain.access.who import LEASE_READER, READER
from tasktrail.domain.jobs import job
from tasktrail.domain.jobs.events import Spawned
from tasktrail.domain.jobs.views import View, blob_ref
from tasktrail.domain.tasks import functions, inbound, run, views
from tasktrail.domain.wire.errors import TasktrailError
from tasktrail.domain.wire.messages import Leased, LeaseQuery, Name
from tasktrail.projections.engine import declare
from tasktrail.projections.engine.query_context import QueryContext


class GetFunction(Leased):
    """A stored function, with its code."""

    function_id: Name


class ReadRun(LeaseQuery):
    """The run that the leased job works for. Ask only if its claim has a `scope`."""


@declare.query("function.get", who=READER, returns=views.FunctionInfo)
def get_function(context: QueryContext, query: GetFunction) -> View:
    for event in context.log.newest([functions.stream(query.function_id)]).values():
        if context.caller.may_see(event):
            whose = {"destination": destination_of(event.owner or "")}
            return {"function_id": event.subject, **event.body.model_dump(), **whose}
    raise functions.no_such_function(query.function_id, context.caller.name, "function_id")


@declare.query("lease.run", who=LEASE_READER, returns=views.RunContext)
def read_run(context: QueryContext, query: ReadRun) -> View:
    scope = context.event(job.stream(query.job_id)).body_as(Spawned).scope
    if scope is None:
        raise TasktrailError("not_found", f"job {query.job_id} is not part of a run", "job_id")
    return run_context(context, scope)


def run_context(context: QueryContext, scope: str) -> View:
    started = context.event(scope)
    body = started.body_as(run.Started)
    fields = views.start_fields(started) | body.model_dump(
        include={"response_policy", "contact_policy"}
    )
    # A job that a personal run has spawned for a team does not get the person's message.
    if body.inbound_id is None or not context.caller.may_see(started):
        return fields | {"content": None, "content_blob": None}
    received = context.event(inbound.stream(body.inbound_id))
    content = received.body_as(inbound.Received).content
    return fields | {"content": content, "content_blob": blob_ref(received)}
