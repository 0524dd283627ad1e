"""Recording a model call's usage once, and finding what to charge it to."""

from collections.abc import Iterable
from typing import Annotated

from tasktrail.commands.engine import declare
from tasktrail.commands.engine.requests import Reply
from tasktrail.commands.engine.unit import Unit
from tasktrail.commands.jobs import steps
from tasktrail.commands.jobs.guards import LEASE_HOLDER, LeaseCommand
from tasktrail.commands.jobs.journaling import journaled_command
from tasktrail.commands.tasks.candidates import attempts_of
from tasktrail.commands.trees.guards import known_tree
from tasktrail.commands.usage import admission
from tasktrail.commands.usage.coverage import budgets_of
from tasktrail.commands.usage.reserving import ModelCall, Tokens
from tasktrail.domain.jobs.events import Kept, ReservationEnded
from tasktrail.domain.jobs.job import HeldRoom, Job, call_key, in_round
from tasktrail.domain.tasks import inbound, run
from tasktrail.domain.trees import node
from tasktrail.domain.usage import budgets, usage
from tasktrail.domain.wire import money
from tasktrail.domain.wire.errors import TasktrailError
from tasktrail.domain.wire.messages import Done, Name, Nested


class UsageReport(ModelCall):
    key: Name
    cached_tokens: Tokens = 0
    cache_write_tokens: Tokens = 0
    reasoning_tokens: Tokens = 0
    step_key: Name | None = None
    step_version: Name = "1"
    step_run: Name | None = None

    def stream_in(self, key_space: str) -> str:
        if self.step_key and self.step_run:
            step = (self.step_key, self.step_version, self.step_run)
            return usage.stream(key_space, self.key, *step)
        return usage.stream(key_space, self.key)


class RecordUsage(UsageReport, LeaseCommand):
    """Record what one model call of the leased job has used, and charge it to the job's budgets.

    A repeat of a `key` changes nothing. `step_key` and `step_version` name the step that made the
    call. If a retry of the job runs that step again, the key is recorded again.

    From inside the step, also give `step_run`: any name that differs each time that the step's code
    runs. The key is then recorded once for each run, and the step's reservation ends.
    """


class CompleteModelStep(steps.CompleteStep):
    """`lease.record_usage` and then `lease.complete_step`, in one commit.

    `usage` has the fields of the first, without `job_id` and `token`.
    """

    usage: Annotated[UsageReport, Nested]


def prefetch_for_usage(log_id: str, principal: str, command: RecordUsage) -> Iterable[str]:
    return [command.stream_in(command.job_id)]


@declare.command("lease.record_usage", who=LEASE_HOLDER, returns=Done, prefetch=prefetch_for_usage)
def record(unit: Unit, command: RecordUsage, job: Job) -> Reply:
    _record(unit, command, job)
    return {}


@journaled_command(
    "lease.complete_model_step",
    returns=steps.StepRecorded,
    prefetch=lambda log_id, principal, command: [command.usage.stream_in(command.job_id)],
)
def complete_model_step(unit: Unit, command: CompleteModelStep, job: Job) -> Reply:
    steps.step_record(job, command)  # It may refuse, which is cheaper before the first event.
    _record(unit, command.usage, job)
    return steps.complete_step(unit, command, job)


def _record(unit: Unit, command: UsageReport, job: Job) -> None:
    if command.step_run and not command.step_key:
        raise TasktrailError("invalid", "step_run needs a step_key", "step_run")
    name = command.stream_in(in_round(_job_that_ran_step(unit, job, command), job.round))
    if unit.exists(name):
        return
    tree_id, _ = node.called_at(unit.known_job(job.root_id).origin) or (None, None)
    figures = command.model_dump(include=usage.UsageRecorded.model_fields.keys() - {"job_id"})
    recorded = usage.UsageRecorded(**figures, job_id=job.id, tree_id=tree_id)
    if job.scope:
        recorded.run_key = run.key_in(job.scope)
    else:
        _attribute_to_origin(unit, recorded, _outermost_job(unit, job))
    step = call_key("step", command.step_key or "", command.step_version)
    held = job.reservation(step) if command.step_run else None
    _set_cost(unit, recorded, command.cost, held)
    with unit.because(unit.record_in_stream(job, name, recorded)):
        _charge(unit, job, recorded)
        if held:
            unit.record(job, ReservationEnded(key=held.key, version=held.version))


def _set_cost(
    unit: Unit, recorded: usage.UsageRecorded, reported: float | None, held: HeldRoom | None
) -> None:
    if rates := unit.index.budgets.prices.get(recorded.model):
        recorded.price_source, recorded.rates = "set", rates
        recorded.cost_nanos = rates.cost(
            recorded.input_tokens,
            recorded.output_tokens,
            recorded.cached_tokens,
            recorded.cache_write_tokens,
        )
    elif reported is not None:
        recorded.price_source, recorded.cost_nanos = "worker", money.nanos(reported)
    elif held and (reserved := admission.highest_cost(unit, held.demand)) is not None:
        # The call was let in at a price, so it must not turn out to be free.
        recorded.price_source, recorded.cost_nanos = "reservation", reserved


def _charge(unit: Unit, job: Job, recorded: usage.UsageRecorded) -> None:
    tokens = recorded.input_tokens + recorded.output_tokens
    for budget in budgets_of(unit, job):
        if amount := tokens if budget.measure == "tokens" else recorded.cost_nanos:
            # It has no owner, since a budget's readers may not be those of the call.
            unit.emit(budgets.stream(budget.id), budgets.BudgetCharged(amount=amount))


def _job_that_ran_step(unit: Unit, job: Job, command: UsageReport) -> str:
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
