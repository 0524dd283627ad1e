"""What a worker reports about the job that it runs: steps, and the end of the handler."""

from pydantic import Field

from tasktrail.commands.jobs import lifecycle
from tasktrail.commands.jobs.guards import LeaseCommand, ended_by, leased_job, marked_entry
from tasktrail.commands.requests import Reply
from tasktrail.commands.unit import Unit, value_check
from tasktrail.domain.errors import TasktrailError
from tasktrail.domain.jobs import events as e
from tasktrail.domain.jobs.handlers import RESERVED
from tasktrail.domain.jobs.job import Job, Mark, mark_key
from tasktrail.domain.jobs.retry import Failure, FailureField, RetryField, backoff
from tasktrail.domain.messages import Name, Result, Value


class StepReport(LeaseCommand):
    key: Name
    version: Name = "1"
    fingerprint: Name
    """Any string that changes with the step's input, schemas and retry policy."""


class CompleteStep(StepReport):
    """Record a step's output. A repeat changes nothing."""

    output: Value = None


class FailStep(StepReport):
    """Record a failed attempt. If `retry` allows another, the job is suspended until then."""

    attempt: int = Field(ge=1, lt=2**31)
    error: FailureField
    retry: RetryField | None = None


class StepRecorded(Result):
    suspended: bool
    paused: bool
    """If true, send `lease.release` before starting another step."""
    journal_end: int


class Succeed(LeaseCommand):
    """End the leased job with its output. An output that breaks its schema fails the job."""

    output: Value = None


class Fail(LeaseCommand):
    """Fail the leased job, or this attempt if the error is retryable and the job has a policy."""

    error: FailureField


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
    )
    failed = unit.record(job, failure)
    if delay is not None:
        lifecycle.back_off(unit, job, delay, failed, command.key)
    return _recorded(job)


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
    if handler and (registered := handler.versions.get(job.handler_version or "")):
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
        lifecycle.fail_attempt(unit, job, command.error)
    return {"status": job.status}


def release(unit: Unit, command: Release) -> Reply:
    job = leased_job(unit, command)
    lifecycle.release(unit, job)
    return {"status": job.status}
