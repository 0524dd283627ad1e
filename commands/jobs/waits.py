"""A running job's waits: for time, for a signal, or for other jobs."""

from collections.abc import Callable
from typing import Annotated, Any

from pydantic import AfterValidator

from tasktrail.commands.engine import declare
from tasktrail.commands.engine.checks import schema_check
from tasktrail.commands.engine.declare import Guard
from tasktrail.commands.engine.requests import Reply
from tasktrail.commands.engine.unit import Unit
from tasktrail.commands.jobs import joining, signals
from tasktrail.commands.jobs.call_records import earlier_call, recorded_entry
from tasktrail.commands.jobs.guards import LeaseCommand, workable_job
from tasktrail.commands.jobs.journaling import journaled_command
from tasktrail.commands.jobs.lifecycle import begin_wait, resolve, settle_join, suspend
from tasktrail.commands.jobs.spawning import NOT_IDENTITY, JoinFields, checked_join, join_of
from tasktrail.domain import limits
from tasktrail.domain.jobs import events as e
from tasktrail.domain.jobs import journal
from tasktrail.domain.jobs.job import CallRecord, Job, call_key, note_key, stream
from tasktrail.domain.jobs.joins import judge
from tasktrail.domain.tasks.run import Run
from tasktrail.domain.wire import times
from tasktrail.domain.wire.errors import TasktrailError
from tasktrail.domain.wire.messages import (
    Count,
    Delay,
    Done,
    Name,
    Parties,
    Result,
    Schema,
    Text,
)
from tasktrail.domain.wire.values import plain_within


def _small_details(value: Any) -> Any:
    """A job's view can hold three waits beside its input, and must still fit in one message."""
    return plain_within(value, limits.DETAILS_BYTES)


class KeyedCall(LeaseCommand):
    key: Name

    def identity(self) -> str:
        return self.content_fingerprint(without=NOT_IDENTITY | {"suspend", "stay", "reason"})


class OpenWait(KeyedCall):
    stay: bool = False
    """Keep the lease even if the wait stays open, because the job has other calls under way."""


class Sleep(OpenWait):
    """Suspend the leased job for a time."""

    seconds: Delay


class WaitForSignal(OpenWait):
    """Take the oldest unread signal that fits, or suspend the leased job until one arrives."""

    name: Name
    timeout_s: Delay | None = None
    prompt: Text | None = None
    details: Annotated[Any, AfterValidator(_small_details)] = None
    """A value to show beside the prompt, such as the thing that is to be approved."""
    payload_schema: Schema = None
    senders: Parties | None = None
    asks_again: Name | None = None
    """The key of an earlier wait whose answer was unusable. This wait takes over its deadline."""
    reason: Text | None = None
    """Why the earlier answer was unusable. It is added to the prompt."""


class WaitForDependencies(JoinFields, OpenWait):
    """Wait for other jobs to end. If `suspend` is false, having to wait is a `conflict`."""

    suspend: bool = True


class RecordTime(KeyedCall):
    """Get the time at which the leased job first reached this key."""


class WaitAnswer(Result):
    """If `entry` is null, the wait is still open, and the lease has ended unless `stay` was set."""

    entry: journal.JournalEntry | None
    journal_end: int


class Suspend(LeaseCommand):
    """Suspend the leased job until one of its open waits resolves.

    Nothing happens if the journal has grown beyond `journal_end`, since the handler has news to
    read.
    """

    journal_end: Count


class Suspension(Result):
    suspended: bool


class Wake(LeaseCommand):
    """Queue a job that was suspended under this token, because its handler has more to do."""


def once(unit: Unit, job: Job, command: KeyedCall, act: Callable[[], Reply]) -> Reply:
    """Run `act` once for the command's key, and journal its result. A repeat gets that result."""
    fingerprint = command.identity()
    if call_record := earlier_call(job, "command", command.key, fingerprint):
        return dict(recorded_entry(unit, job, call_record)["value"])
    result = act()
    if job.live:  # The command may have cancelled the job that sent it.
        unit.record(job, e.CommandSent(key=command.key, fingerprint=fingerprint, result=result))
    return result


@journaled_command("lease.sleep", returns=WaitAnswer)
def sleep(unit: Unit, command: Sleep, job: Job) -> Reply:
    fingerprint = command.identity()
    if is_new(job, command, fingerprint):
        until = unit.now + times.span(command.seconds)
        started = e.WaitStarted(kind="sleep", key=command.key, fingerprint=fingerprint, until=until)
        wait = begin_wait(unit, job, started)
        if until <= unit.now:
            resolve(unit, job, wait, "elapsed")
    return answer(unit, job, command)


@journaled_command("lease.wait_for_signal", returns=WaitAnswer)
def wait_for_signal(unit: Unit, command: WaitForSignal, job: Job) -> Reply:
    fingerprint = command.identity()
    if is_new(job, command, fingerprint):
        unit.require(schema_check(command.payload_schema, "payload_schema"))
        kept = signals.oldest_kept(unit, job, command.name, command.senders, command.payload_schema)
        until, run = _deadline(unit, job, command), unit.find_live(job.scope, Run)
        if run and run.mode == "offline" and (command.prompt or command.senders) and not kept:
            message = f"wait {command.key!r} asks a person, and an offline run has nobody to ask"
            raise TasktrailError("forbidden", message, reason="offline")
        started = e.WaitStarted(
            kind="signal",
            key=command.key,
            fingerprint=fingerprint,
            until=until,
            name=command.name,
            prompt="\n\n".join(filter(None, [command.prompt, command.reason])) or command.prompt,
            details=command.details,
            payload_schema=command.payload_schema,
            senders=command.senders,
        )
        wait = begin_wait(unit, job, started)
        if kept:
            signals.take_kept(unit, job, wait, kept)
        elif until is not None and until <= unit.now:
            resolve(unit, job, wait, "timed_out")
    return answer(unit, job, command)


def _deadline(unit: Unit, job: Job, command: WaitForSignal) -> int | None:
    call_record = (
        job.call_records.get(call_key("wait", command.asks_again)) if command.asks_again else None
    )
    if call_record and isinstance(
        answered := unit.job_event(job, call_record.version).body, e.WaitResolved
    ):
        return unit.job_event(job, answered.asked_version).body_as(e.WaitStarted).until
    return None if command.timeout_s is None else unit.now + times.span(command.timeout_s)


@journaled_command("lease.wait_for_dependencies", returns=WaitAnswer)
def wait_for_dependencies(unit: Unit, command: WaitForDependencies, job: Job) -> Reply:
    witnesses = None
    is_large = len(command.dependencies or ()) > limits.SLICE_ITEMS
    if is_large and call_key("wait", command.key) not in job.call_records:
        witnesses = unit.prepared(lambda: joining.survey(unit, job.id, command)).witnesses(unit)
    fingerprint = command.identity()
    if is_new(job, command, fingerprint):
        join = join_of(command) if is_large else checked_join(unit, unit.acting_for(job), command)
        job_ids = set(join.dependencies.values())
        if unit.index.joins.would_cycle(job.id, job_ids):
            message = f"wait {command.key!r} would make a cycle: job {job.id} would wait for itself"
            raise TasktrailError("invalid", message, "dependencies", "cycle")
        if not command.suspend:
            jobs = [unit.known_job(job_id) for job_id in witnesses or job_ids]
            if judge(join.condition, join.failure_policy, jobs) is None:
                live = sum(unit.is_live(stream(job_id)) for job_id in job_ids)
                message = f"{live} of the {len(job_ids)} jobs have not ended"
                raise TasktrailError("conflict", message, "dependencies", "unfinished")
        started = e.WaitStarted(
            kind="dependencies", key=command.key, fingerprint=fingerprint, join=join
        )
        settle_join(unit, job, begin_wait(unit, job, started), witnesses)
    return answer(unit, job, command)


@journaled_command("lease.now", returns=WaitAnswer)
def record_time(unit: Unit, command: RecordTime, job: Job) -> Reply:
    if call_key("time", command.key) not in job.call_records:
        unit.record(job, e.TimeRecorded(key=command.key))
    return answer_from(unit, job, job.call_records[call_key("time", command.key)])


def is_new(job: Job, command: OpenWait, fingerprint: str) -> bool:
    """Whether the job has not begun this wait before. Refuses an abandoned or changed wait."""
    if note_key(e.CallAbandoned, "wait", command.key) in job.call_records:
        message = f"wait {command.key!r} was abandoned, and never answers; give it another key"
        raise TasktrailError("conflict", message, "key")
    return not earlier_call(job, "wait", command.key, fingerprint)


def answer(unit: Unit, job: Job, command: OpenWait) -> Reply:
    """The reply to a wait. If the wait is still open, this suspends the job unless it stays."""
    call_record = job.call_records[call_key("wait", command.key)]
    if not (call_record.settled or command.stay):
        suspend(unit, job)
    return answer_from(unit, job, call_record)


def answer_from(unit: Unit, job: Job, call_record: CallRecord) -> Reply:
    entry = recorded_entry(unit, job, call_record) if call_record.settled else None
    return {"entry": entry, "journal_end": job.journal_end}


@journaled_command("lease.suspend", returns=Suspension)
def suspend_job(unit: Unit, command: Suspend, job: Job) -> Reply:
    if job.journal_end <= command.journal_end:
        if not job.waits:
            message = f"job {job.id} has no open wait that could wake it"
            raise TasktrailError("conflict", message, "job_id")
        suspend(unit, job)
    return {"suspended": job.lease is None}


_FORMER_HOLDER = Guard(description="The last holder of the job's lease", find=workable_job)


@declare.command("lease.wake", who=_FORMER_HOLDER, returns=Done)
def wake(unit: Unit, command: Wake, job: Job | None) -> Reply:
    if (
        job
        and job.status == "suspended"
        and job.last_token == command.token
        and not job.backing_off
    ):
        unit.cause = command.token
        unit.record(job, e.Queued())
    return {}
