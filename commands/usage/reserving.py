"""`lease.reserve`: reserving a step's model call in its budgets, before the step runs."""

from typing import Annotated

from pydantic import Field

from tasktrail.commands.engine.requests import Reply
from tasktrail.commands.engine.unit import Unit
from tasktrail.commands.jobs import lifecycle
from tasktrail.commands.jobs.guards import LeaseCommand
from tasktrail.commands.jobs.journaling import journaled_command
from tasktrail.commands.usage import admission, waiting
from tasktrail.domain.jobs import events as e
from tasktrail.domain.jobs.job import Job, call_key, note_key
from tasktrail.domain.wire import money
from tasktrail.domain.wire.errors import TasktrailError
from tasktrail.domain.wire.messages import Message, Name, Result

Tokens = Annotated[int, Field(ge=0, lt=2**32)]


class ModelCall(Message):
    model: Name
    input_tokens: Tokens = 0
    output_tokens: Tokens = 0
    cost: Annotated[float, Field(ge=0, le=1_000_000)] | None = None
    """US dollars, by the worker's own price list. A price that an admin has set wins over it."""


class PlannedCall(ModelCall):
    unrecorded: bool = False
    """If true, the call is charged in full should its lease end before its usage is recorded."""

    def demand(self) -> e.Demand:
        return e.Demand(
            model=self.model,
            input_tokens=self.input_tokens,
            output_tokens=self.output_tokens,
            cost_nanos=None if self.cost is None else money.nanos(self.cost),
            unrecorded=self.unrecorded or None,
        )


class Reserve(PlannedCall, LeaseCommand):
    """Reserve the most that the step `key` may use, in every budget that covers the leased job.

    If the step has to wait, the job is suspended. With `stay`, the job keeps its lease. When the
    wait has closed, send this again. A refusal has the reason `budget_exhausted` or `no_price`.
    """

    key: Name
    version: Name = "1"
    stay: bool = False


class Reserved(Result):
    """The step may run unless it is `waiting`. `budgeted` is false if no budget covers the job."""

    budgeted: bool
    waiting: bool
    suspended: bool


@journaled_command("lease.reserve", returns=Reserved)
def reserve(unit: Unit, command: Reserve, job: Job) -> Reply:
    _require_unfinished(job, command)
    earlier_wait = job.call_records.get(call_key("backoff", command.key, command.version))
    is_waiting = earlier_wait is not None and not earlier_wait.settled
    step = call_key("step", command.key, command.version)
    if not is_waiting and (unit.index.budgets.by_id or job.reservation(step)):
        is_waiting = not _admit(unit, job, command, step)
    if is_waiting and not command.stay:
        lifecycle.suspend(unit, job)
    is_budgeted = is_waiting or job.reservation(step) is not None
    return {"budgeted": is_budgeted, "waiting": is_waiting, "suspended": job.lease is None}


def _require_unfinished(job: Job, command: Reserve) -> None:
    outcome = job.call_records.get(call_key("step", command.key, command.version))
    abandonment = note_key(e.CallAbandoned, "step", command.key, command.version)
    if (outcome and outcome.settled) or abandonment in job.call_records:
        message = f"step {command.key!r} has ended, so there is nothing to reserve for"
        raise TasktrailError("conflict", message, "key")


def _admit(unit: Unit, job: Job, command: Reserve, step: str) -> bool:
    """Reserve and return True, or open a wait and return False."""
    demand = command.demand()
    # The step has a reservation if this command is a repeat, or if it was given room while it
    # waited. It is decided again even so, since a budget may have changed.
    earlier = job.reservation(step)
    place, held = (earlier.place, earlier.amounts) if earlier else (unit.position + 1, {})
    verdict = admission.decide(unit, job, demand, place, held)
    if isinstance(verdict, TasktrailError):
        raise verdict
    if isinstance(verdict, admission.Go) and verdict.amounts:
        if not (earlier and earlier.demand == demand and held == verdict.amounts):
            waiting.grant(unit, job, command.key, command.version, demand, place, verdict)
        return True
    if earlier:
        unit.record(job, e.ReservationEnded(key=command.key, version=command.version))
    if isinstance(verdict, admission.Stop):
        waiting.begin(unit, job, command.key, command.version, verdict)
    return isinstance(verdict, admission.Go)
