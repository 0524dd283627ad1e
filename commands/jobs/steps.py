"""What a worker reports about the steps of the job that it runs."""

from pydantic import Field

from tasktrail.commands.engine import declare
from tasktrail.commands.engine.requests import Reply
from tasktrail.commands.engine.unit import Unit
from tasktrail.commands.jobs import lifecycle
from tasktrail.commands.jobs.call_records import recorded_entry
from tasktrail.commands.jobs.guards import LEASE_HOLDER, LeaseCommand
from tasktrail.commands.jobs.journaling import journaled_command
from tasktrail.domain.jobs import events as e
from tasktrail.domain.jobs.job import CallRecord, Job, call_key, note_key
from tasktrail.domain.jobs.retry import FailureField, RetryField, backoff
from tasktrail.domain.wire.errors import TasktrailError
from tasktrail.domain.wire.messages import Count, Done, Name, Result, Value


class StepReport(LeaseCommand):
    key: Name
    version: Name = "1"
    fingerprint: Name
    """Any string that changes with the step's input, schemas and retry policy."""
    ran_us: Count | None = None
    """How long the attempt took. Without it, concurrent steps are shown as if run in sequence."""


class CompleteStep(StepReport):
    """Record a step's output. A repeat changes nothing."""

    output: Value = None


class FailStep(StepReport):
    """Record a failed attempt. If `retry` allows another, the job is suspended for the backoff.

    With `stay`, the job keeps its lease, and the backoff becomes an open wait.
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
    has_budgets: bool = False
    """As in a claim."""


def step_conflict(key: str, version: str) -> TasktrailError:
    message = (
        f"step {key!r} (version {version!r}) ran before with other input, schemas or retry "
        "settings; if its code has changed, give it a new version, and if this is another turn of "
        "a loop, another key"
    )
    return TasktrailError("conflict", message, "key")


def step_record(job: Job, report: StepReport) -> CallRecord:
    if note_key(e.CallAbandoned, "step", report.key, report.version) in job.call_records:
        message = f"step {report.key!r} was abandoned, and never runs again; give it another key"
        raise TasktrailError("conflict", message, "key")
    call_record = job.call_records.get(call_key("step", report.key, report.version))
    if call_record and call_record.fingerprint != report.fingerprint:
        raise step_conflict(report.key, report.version)
    return call_record or CallRecord(report.fingerprint, 0, 0, settled=False)


def _recorded(unit: Unit, job: Job) -> Reply:
    state = {"suspended": job.lease is None, "paused": job.paused, "journal_end": job.journal_end}
    return state | lifecycle.budget_notice(unit.index, job)


@journaled_command("lease.complete_step", returns=StepRecorded)
def complete_step(unit: Unit, command: CompleteStep, job: Job) -> Reply:
    call_record = step_record(job, command)
    if not call_record.settled:
        inline, blob = unit.inline_or_blob(command.output)
        completed = e.StepCompleted(
            key=command.key,
            version=command.version,
            attempt=call_record.failures + 1,
            fingerprint=command.fingerprint,
            ran_us=command.ran_us,
            output=inline,
            output_blob=blob,
        )
        unit.record(job, completed)
    elif "error" in recorded_entry(unit, job, call_record):
        raise TasktrailError("conflict", f"step {command.key!r} has already failed for good", "key")
    return _recorded(unit, job)


@journaled_command("lease.fail_step", returns=StepRecorded)
def fail_step(unit: Unit, command: FailStep, job: Job) -> Reply:
    call_record = step_record(job, command)
    if command.attempt <= call_record.failures:
        return _recorded(unit, job)
    if call_record.settled or command.attempt > call_record.failures + 1:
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
    return _recorded(unit, job)


@declare.command("lease.record_input", who=LEASE_HOLDER, returns=Done)
def record_input(unit: Unit, command: RecordInput, job: Job) -> Reply:
    if call_key("input", command.key, command.version) not in job.call_records:
        inline, blob = unit.inline_or_blob(command.input)
        recorded = e.StepInputRecorded(
            key=command.key, version=command.version, input=inline, input_blob=blob
        )
        unit.record(job, recorded)
    return {}
