"""`lease.record_usage`: which record is a repeat, and whose cost it is."""

from collections.abc import Iterable
from typing import Annotated

from pydantic import Field

from tasktrail.commands.engine import declare
from tasktrail.commands.engine.requests import Reply
from tasktrail.commands.engine.unit import Unit
from tasktrail.commands.jobs.guards import LEASE_HOLDER, LeaseCommand
from tasktrail.commands.tasks.candidates import attempts_of
from tasktrail.commands.trees.guards import known_tree
from tasktrail.domain.jobs.events import Kept
from tasktrail.domain.jobs.job import Job, call_key, in_round
from tasktrail.domain.tasks import inbound, run
from tasktrail.domain.trees import node
from tasktrail.domain.usage import usage
from tasktrail.domain.wire.messages import Done, Name

_Tokens = Annotated[int, Field(ge=0, lt=2**32)]


class RecordUsage(LeaseCommand):
    """Record what one model call of the leased job has cost. The first record of a `key` stands.

    `step_key` and `step_version` name the step that made the call. A retry that runs that step
    again records the key anew.
    """

    key: Name
    model: Name
    input_tokens: _Tokens = 0
    output_tokens: _Tokens = 0
    cached_tokens: _Tokens = 0
    step_key: Name | None = None
    step_version: Name = "1"


def prefetch_for_retry(log_id: str, principal: str, command: RecordUsage) -> Iterable[str]:
    return [usage.stream(command.job_id, command.key)]


@declare.command("lease.record_usage", who=LEASE_HOLDER, returns=Done, prefetch=prefetch_for_retry)
def record(unit: Unit, command: RecordUsage, job: Job) -> Reply:
    name = usage.stream(in_round(_spender(unit, job, command), job.round), command.key)
    if not unit.exists(name):
        tree_id, _ = node.called_at(unit.known_job(job.root_id).origin) or (None, None)
        figures = command.model_dump(include=set(usage.UsageRecorded.model_fields))
        recorded = usage.UsageRecorded(**figures, tree_id=tree_id)
        if job.scope:
            recorded.run_key = run.key_in(job.scope)
        else:
            _attribute(unit, recorded, _outermost(unit, job))
        unit.record_in_stream(job, name, recorded)
    return {}


def _spender(unit: Unit, job: Job, command: RecordUsage) -> str:
    """Among a job and those that it is a retry of, the one that ran the step."""
    if command.step_key is None:
        return job.identity
    mark = job.call_records.get(call_key("step", command.step_key, command.step_version))
    if (
        job.retry_of
        and mark
        and isinstance(outcome := unit.job_event(job, mark.version).body, Kept)
    ):
        return outcome.ran_in or job.identity
    return job.id


def _outermost(unit: Unit, job: Job) -> Job:
    """The root job, followed out of each tree to the job that made it."""
    root = unit.known_job(job.root_id)
    while place := node.called_at(root.origin):
        if (maker_id := known_tree(unit, place[0]).parent_job_id) is None:
            break
        root = unit.known_job(unit.known_job(maker_id).root_id)
    return root


def _attribute(unit: Unit, recorded: usage.UsageRecorded, root: Job) -> None:
    """A classifier and a judge work for a run, though they stand outside it."""
    recorded.run_key = run.key_in(root.origin)
    message = unit.find(root.origin, inbound.Inbound) if root.origin else None
    if not (root.origin and message):
        return
    received = unit.event(root.origin, 1)
    asked = attempts_of(unit, root.origin)
    started = (key for task_id, key in message.runs.items() if asked[task_id].judge == root.handler)
    recorded.inbound_id, recorded.judge = received.subject, root.handler
    recorded.run_key = next(started, None)
