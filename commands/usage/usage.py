"""`lease.record_usage`: recording a model call's tokens once, and finding the run to charge."""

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
    """Record the tokens that one model call of the leased job has used.

    A repeat of a `key` changes nothing. `step_key` and `step_version` name the step that made the
    call. If a retry of the job runs that step again, the key is recorded again.
    """

    key: Name
    model: Name
    input_tokens: _Tokens = 0
    output_tokens: _Tokens = 0
    cached_tokens: _Tokens = 0
    step_key: Name | None = None
    step_version: Name = "1"


def prefetch_for_usage(log_id: str, principal: str, command: RecordUsage) -> Iterable[str]:
    return [usage.stream(command.job_id, command.key)]


@declare.command("lease.record_usage", who=LEASE_HOLDER, returns=Done, prefetch=prefetch_for_usage)
def record(unit: Unit, command: RecordUsage, job: Job) -> Reply:
    name = usage.stream(in_round(_job_that_ran_step(unit, job, command), job.round), command.key)
    if not unit.exists(name):
        tree_id, _ = node.called_at(unit.known_job(job.root_id).origin) or (None, None)
        figures = command.model_dump(include=set(usage.UsageRecorded.model_fields))
        recorded = usage.UsageRecorded(**figures, tree_id=tree_id)
        if job.scope:
            recorded.run_key = run.key_in(job.scope)
        else:
            _attribute_to_origin(unit, recorded, _outermost_job(unit, job))
        unit.record_in_stream(job, name, recorded)
    return {}


def _job_that_ran_step(unit: Unit, job: Job, command: RecordUsage) -> str:
    """The id of this job, or of the earlier try whose outcome of the step it has kept."""
    if command.step_key is None:
        return job.identity
    step = job.call_records.get(call_key("step", command.step_key, command.step_version))
    if job.retry_of and step:
        outcome = unit.job_event(job, step.version).body
        if isinstance(outcome, Kept):
            return outcome.ran_in or job.identity
    return job.id


def _outermost_job(unit: Unit, job: Job) -> Job:
    """The job's root. If that serves a tree which a job created, that job's root, and so on."""
    root = unit.known_job(job.root_id)
    while place := node.called_at(root.origin):
        if (maker_id := known_tree(unit, place[0]).parent_job_id) is None:
            break
        root = unit.known_job(unit.known_job(maker_id).root_id)
    return root


def _attribute_to_origin(unit: Unit, recorded: usage.UsageRecorded, root: Job) -> None:
    """Charge a classifier's or a judge's usage to its run. Neither job has the run as scope."""
    recorded.run_key = run.key_in(root.origin)
    message = unit.find(root.origin, inbound.Inbound) if root.origin else None
    if not (root.origin and message):
        return
    received = unit.event(root.origin, 1)
    asked = attempts_of(unit, root.origin)
    started = (key for task_id, key in message.runs.items() if asked[task_id].judge == root.handler)
    recorded.inbound_id, recorded.judge = received.subject, root.handler
    recorded.run_key = next(started, None)
