"""The ways in which a worker ends its lease: succeed, fail, continue as new, or release."""

from typing import Annotated

from pydantic import Strict

from tasktrail.commands.engine import declare
from tasktrail.commands.engine.checks import value_check
from tasktrail.commands.engine.requests import Reply
from tasktrail.commands.engine.unit import Unit
from tasktrail.commands.jobs import lifecycle, outbound
from tasktrail.commands.jobs.guards import (
    LAST_LEASE_HOLDER,
    LEASE_HOLDER,
    LeaseCommand,
)
from tasktrail.domain.jobs import events as e
from tasktrail.domain.jobs.handlers import JobKind
from tasktrail.domain.jobs.job import Job
from tasktrail.domain.jobs.retry import Failure, FailureField
from tasktrail.domain.wire.errors import TasktrailError
from tasktrail.domain.wire.messages import Line, Name, Result, Value


class Succeed(LeaseCommand):
    """End the leased job with its output. An output that breaks its schema fails the job."""

    output: Value = None


class Fail(LeaseCommand):
    """Fail the leased job. If its retry policy allows, a retryable error fails only this attempt.

    If the handler ran calls concurrently, `acted_on` lists the kind, key and version of each call
    that went wrong and that the handler then reacted to. `job.retry` keeps those outcomes, and
    tries the other calls that went wrong again.
    """

    error: FailureField
    acted_on: list[Annotated[tuple[Name, Name, Line], Strict(False)]] | None = None


class Continue(LeaseCommand):
    """End the lease, and queue the job to start afresh with this input and an empty journal."""

    input: Value = None


class Release(LeaseCommand):
    """Hand the job back to the queue. It does not count as a lost lease."""


class LeaseEnded(Result):
    status: e.Status


@declare.command("lease.succeed", who=LAST_LEASE_HOLDER, returns=LeaseEnded)
def succeed(unit: Unit, command: Succeed, job: Job) -> Reply:
    if not job.live:
        return {"status": job.status}
    if job.kind is JobKind.TOOL:
        raise TasktrailError("invalid", "a tool's job ends with lease.end_call", "job_id")
    checks = []
    if job.has_output_schema:
        schema = unit.job_event(job, 1).body_as(e.Spawned).output_schema
        checks += value_check(schema, command.output, "output")
    handler = unit.handler(job.handler)
    if handler and job.lease:
        registered = unit.registration(handler, job.lease.handler_version)
        checks += value_check(registered.output_schema, command.output, "output")
    violation = next(filter(None, unit.violations(checks)), None) if checks else None
    if violation:
        unit.record(job, e.Failed(error=Failure(code="invalid_output", message=violation.message)))
    else:
        inline, blob = unit.inline_or_blob(command.output)
        unit.record(job, e.Succeeded(output=inline, output_blob=blob))
    return {"status": job.status}


@declare.command("lease.fail", who=LAST_LEASE_HOLDER, returns=LeaseEnded)
def fail(unit: Unit, command: Fail, job: Job) -> Reply:
    if job.live:
        if command.error.code == "send_pending" and outbound.take_back_pending(unit, job):
            lifecycle.release(unit, job)
        else:
            lifecycle.fail_attempt(unit, job, command.error, command.acted_on)
    return {"status": job.status}


@declare.command("lease.continue", who=LEASE_HOLDER, returns=LeaseEnded)
def continue_as_new(unit: Unit, command: Continue, job: Job) -> Reply:
    handler = unit.handler(job.handler)
    if handler is None or job.kind is JobKind.TOOL:
        message = "a tool's input is its call, so it cannot continue as new; spawn a job that does"
        raise TasktrailError("invalid", message, "job_id")
    unit.require(value_check(handler.current.input_schema, command.input, "input"))
    for wait in list(job.open_waits):
        lifecycle.resolve(unit, job, wait, "abandoned")
    inline, blob = unit.inline_or_blob(command.input)
    unit.record(job, e.Continued(round=job.round + 1, input=inline, input_blob=blob))
    unit.record(job, e.Released(ran_us=0))
    return {"status": job.status}


@declare.command("lease.release", who=LEASE_HOLDER, returns=LeaseEnded)
def release(unit: Unit, command: Release, job: Job) -> Reply:
    lifecycle.release(unit, job)
    return {"status": job.status}
