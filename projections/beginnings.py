"""The query `job.beginning`: what a job's handler was given, to replay it without a lease."""

from functools import partial
from typing import Any

import orjson

from tasktrail.domain import limits
from tasktrail.domain.access.who import READER
from tasktrail.domain.jobs import outbound, views
from tasktrail.domain.jobs.events import SendEnded, SendReserved, Spawned
from tasktrail.domain.jobs.handlers import JobKind
from tasktrail.domain.jobs.job import Job, stream
from tasktrail.domain.tasks.views import RunContext
from tasktrail.domain.trees import node, tree
from tasktrail.domain.trees.events import CallPrepared, Created
from tasktrail.domain.trees.inputs import ToolInputReader
from tasktrail.domain.wire.messages import Name, Query, Result
from tasktrail.projections.engine import declare
from tasktrail.projections.engine.query_context import QueryContext
from tasktrail.projections.jobs.journals import require_readable
from tasktrail.projections.tasks.records import run_context


class GetBeginning(Query):
    """What a worker would get for this job from its claim, `lease.run` and `lease.begin_call`."""

    job_id: Name


class Beginning(Result):
    """What a job's handler starts with.

    `call` is set for a tool's job. Its `arguments` are null if they are large, or hidden from the
    caller.
    """

    claim: views.ClaimedJob
    run: RunContext | None
    call: dict[str, Any] | None
    sends: dict[str, dict[str, Any]]
    """The outcomes of sends that the journal lacks, by key. Format 1 did not record them there."""


@declare.query("job.beginning", who=READER, returns=Beginning)
def get(context: QueryContext, query: GetBeginning) -> views.View:
    require_readable(context, query.job_id)
    job = Job()
    sends_without_outcome: set[str] = set()
    for event in context.log.stream(stream(query.job_id)):
        job.apply(event)
        if isinstance(event.body, SendReserved):
            sends_without_outcome.add(event.body.key)
        elif isinstance(event.body, SendEnded):
            sends_without_outcome.discard(event.body.key)
    claim = views.claim_view(job, partial(context.event, job.stream))
    run = run_context(context, job.scope) if job.scope else None
    call = _call(context, job) if job.kind is JobKind.TOOL and job.claims else None
    sends = {
        key: sent for key in sorted(sends_without_outcome) if (sent := _send(context, job, key))
    }
    return {"claim": claim, "run": run, "call": call, "sends": sends}


def _send(context: QueryContext, job: Job, key: str) -> views.View | None:
    root = Job()
    root.apply(context.event(stream(job.root_id)))
    send_id = outbound.id_in(job.scope or stream(root.identity), job.owner, key)
    *_, last = context.log.stream(outbound.stream(send_id))
    if not (isinstance(last.body, outbound.Recorded) and context.caller.may_see(last)):
        return None
    outcome = last.body.model_dump()
    return {
        "send_id": send_id,
        "status": "failed" if outcome["error"] else "sent",
        "error": outcome["error"],
        "value": outcome["output"],
        "value_blob": views.blob_ref(last),
    }


def _call(context: QueryContext, job: Job) -> views.View:
    root = context.event(stream(job.root_id))
    place = node.called_at(root.body_as(Spawned).origin) if root.owner == job.owner else None
    tree_id, node_id = place or (None, None)
    preparation = context.find_event(node.preparation_stream(job.id))
    prepared = preparation.body_as(CallPrepared) if preparation else CallPrepared()

    inputs = ToolInputReader(context.event, lambda digest: context.log.blob(digest) or b"")
    call = inputs.call(job.stream)
    text = inputs.merged(call, prepared, tree_id or "", context.event)
    is_small = len(text) <= limits.INLINE_VALUE_BYTES
    is_shown = is_small and _may_see_references(context, prepared, tree_id or "")

    created = context.event(tree.stream(tree_id)).body_as(Created) if tree_id else None
    return {
        "name": call["name"],
        "arguments": orjson.loads(text) if is_shown else None,
        "parts": 0,
        "code": None,
        "once": call.get("once"),
        "tree_id": tree_id,
        "node_id": node_id,
        "entry_node": created.entry_node if created else None,
        "position": job.position,
    }


def _may_see_references(context: QueryContext, prepared: CallPrepared, tree_id: str) -> bool:
    """A call that was stored in format 1 may have more readers than the nodes that it uses."""
    for node_id in (prepared.references or {}).values():
        used = context.event(node.stream(tree_id, node_id))
        if used.restriction and not context.caller.may_see(used):
            return False
    return True
