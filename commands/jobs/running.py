"""What a worker reports about the job that it runs: steps, and the end of the handler."""

from typing import Annotated

from pydantic import Field, Strict

from tasktrail.commands.engine.checks import value_check
from tasktrail.commands.engine.requests import Reply
from tasktrail.commands.engine.unit import Unit
from tasktrail.commands.jobs import lifecycle, outbound
from tasktrail.commands.jobs.guards import LeaseCommand, ended_by, leased_job, marked_entry
from tasktrail.domain.jobs import events as e
from tasktrail.domain.jobs.handlers import RESERVED
from tasktrail.domain.jobs.job import Job, Mark, mark_key, note_key
from tasktrail.domain.jobs.retry import Failure, FailureField, RetryField, backoff
from tasktrail.domain.wire.errors import TasktrailError
from tasktrail.domain.wire.messages import Count, Line, Name, Result, Value


class StepReport(LeaseCommand):
    key: Name
    version: Name = "1"
    fingerprint: Name
    """Any string that changes with the step's input, schemas and retry policy."""
    ran_us: Count | None = None
    """How long the attempt took. Without it, steps that ran side by side look like a sequence."""


class CompleteStep(StepReport):
    """Record a step's output. A repeat changes nothing."""

    output: Value = None


class FailStep(StepReport):
    """Record a failed attempt. If `retry` allows another, the job is suspended until then.

    With `stay` it keeps its lease, and the backoff is one more open wait.
    """

    attempt: int = Field(ge=1, lt=2**31)
    error: FailureField
    retry: RetryField | None = None
    stay: bool = False


class RecordInput(LeaseCommand):
    """Keep a step's input for auditors. A repeat changes nothing."""

    key: Name
    version: Name = "1"
    input: Value = None


class StepRecorded(Result):
    suspended: bool
    paused: bool
    """If true, send `lease.release` before starting another step."""
    journal_end: int


class Succeed(LeaseCommand):
    """End the leased job with its output. An output that breaks its schema fails the job."""

    output: Value = None


class Fail(LeaseCommand):
    """Fail the leased job, or this attempt if the error is retryable and the job has a policy.

    If calls ran side by side, `acted_on` has the kind, key and version of each that went wrong and
    that the handler then acted on. `job.retry` tries the others again.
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


def step_conflict(key: str, version: str) -> TasktrailError:
    message = (
        f"step {key!r} (version {version!r}) ran before with other input, schemas or retry "
        "settings; if its code has changed, give it a new version, and if this is another turn of "
        "a loop, another key"
    )
    return TasktrailError("conflict", message, "key")


def _step_mark(job: Job, report: StepReport) -> Mark:
    if note_key(e.CallAbandoned, "step", report.key, report.version) in job.marks:
        message = f"step {report.key!r} was abandoned, and never runs again; give it another key"
        raise TasktrailError("conflict", message, "key")
    mark = job.marks.get(mark_key("step", report.key, report.version))
    if mark and mark.fingerprint != report.fingerprint:
        raise step_conflict(report.key, report.version)
    return mark or Mark(report.fingerprint, 0, 0, settled=False)


def _recorded(job: Job) -> Reply:
    return {"suspended": job.lease is None, "paused": job.paused, "journal_end": job.journal_end}


def complete_step(unit: Unit, command: CompleteStep) -> Reply:
    job = leased_job(unit, command)
    mark = _step_mark(job, command)
    if not mark.settled:
        inline, blob = unit.keep(command.output)
        completed = e.StepCompleted(
            key=command.key,
            version=command.version,
            attempt=mark.failures + 1,
            fingerprint=command.fingerprint,
            ran_us=command.ran_us,
            output=inline,
            output_blob=blob,
        )
        unit.record(job, completed)
    elif "error" in marked_entry(unit, job, mark):
        raise TasktrailError("conflict", f"step {command.key!r} has already failed for good", "key")
    return _recorded(job)


def fail_step(unit: Unit, command: FailStep) -> Reply:
    job = leased_job(unit, command)
    mark = _step_mark(job, command)
    if command.attempt <= mark.failures:
        return _recorded(job)
    if mark.settled or command.attempt > mark.failures + 1:
        message = f"step {command.key!r} is not in its attempt {command.attempt}"
        raise TasktrailError("conflict", message, "attempt")
    delay = backoff(command.retry, command.attempt, command.error)
    failure = e.StepAttemptFailed(
        key=command.key,
        version=command.version,
        attempt=command.attempt,
        fingerprint=command.fingerprint,
        error=command.error,
        final=delay is None,
        ran_us=command.ran_us,
    )
    failed = unit.record(job, failure)
    if delay is not None:
        pause = e.WaitStarted(
            kind="retry", key=command.key, fingerprint=command.version, until=unit.now + delay
        )
        unit.record(job, pause, failed)
        if not command.stay:
            lifecycle.suspend(unit, job)
    return _recorded(job)


def record_input(unit: Unit, command: RecordInput) -> Reply:
    job = leased_job(unit, command)
    if mark_key("input", command.key, command.version) not in job.marks:
        inline, blob = unit.keep(command.input)
        recorded = e.StepInputRecorded(
            key=command.key, version=command.version, input=inline, input_blob=blob
        )
        unit.record(job, recorded)
    return {}


def succeed(unit: Unit, command: Succeed) -> Reply:
    if job := ended_by(unit, command):
        return {"status": job.status}
    job = leased_job(unit, command)
    if job.handler.startswith(RESERVED):
        raise TasktrailError("invalid", "a tool's job ends with lease.end_call", "job_id")
    checks = []
    if job.has_output_schema:
        schema = unit.recall(job, 1).body_as(e.Spawned).output_schema
        checks += value_check(schema, command.output, "output")
    handler = unit.handler(job.handler)
    if handler and job.lease and (registered := handler.versions.get(job.lease.handler_version)):
        checks += value_check(registered.output_schema, command.output, "output")
    if violation := next(filter(None, unit.violations(checks)), None) if checks else None:
        unit.record(job, e.Failed(error=Failure(code="invalid_output", message=violation.message)))
    else:
        inline, blob = unit.keep(command.output)
        unit.record(job, e.Succeeded(output=inline, output_blob=blob))
    return {"status": job.status}


def fail(unit: Unit, command: Fail) -> Reply:
    job = ended_by(unit, command)
    if job is None:
        job = leased_job(unit, command)
        if command.error.code == "send_pending" and outbound.take_back_pending(unit, job):
            lifecycle.release(unit, job)
        else:
            lifecycle.fail_attempt(unit, job, command.error, command.acted_on)
    return {"status": job.status}


def continue_as_new(unit: Unit, command: Continue) -> Reply:
    job = leased_job(unit, command)
    handler = unit.handler(job.handler)
    if handler is None or job.handler.startswith(RESERVED):
        message = "a tool's input is its call, so it cannot continue as new; spawn a job that does"
        raise TasktrailError("invalid", message, "job_id")
    unit.require(value_check(handler.current.input_schema, command.input, "input"))
    for wait in list(job.open_waits):
        lifecycle.resolve(unit, job, wait, "abandoned")
    inline, blob = unit.keep(command.input)
    unit.record(job, e.Continued(round=job.round + 1, input=inline, input_blob=blob))
    unit.record(job, e.Released(ran_us=0))
    return {"status": job.status}


def release(unit: Unit, command: Release) -> Reply:
    job = leased_job(unit, command)
    lifecycle.release(unit, job)
    return {"status": job.status}
