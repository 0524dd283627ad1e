"""A running job's waits: for time, for a signal, or for other jobs."""

from collections.abc import Callable

from tasktrail.commands import scopes
from tasktrail.commands.jobs.guards import LeaseCommand, earlier_mark, leased_job, marked_entry
from tasktrail.commands.jobs.lifecycle import resolve, settle_join, suspend
from tasktrail.commands.jobs.spawning import NOT_IDENTITY, JoinFields, vet_join
from tasktrail.commands.requests import Reply
from tasktrail.commands.unit import Check, Unit, schema_check, schema_json
from tasktrail.domain import times
from tasktrail.domain.errors import TasktrailError
from tasktrail.domain.jobs import events as e
from tasktrail.domain.jobs import journal
from tasktrail.domain.jobs.job import Job, mark_key
from tasktrail.domain.jobs.joins import judge
from tasktrail.domain.messages import Delay, Name, Parties, Result, Schema, Text
from tasktrail.domain.paging import chunks

_SIGNALS_AT_ONCE = 1024


class KeyedCall(LeaseCommand):
    key: Name

    def identity(self) -> str:
        return self.content_fingerprint(without=NOT_IDENTITY | {"suspend"})


class Sleep(KeyedCall):
    """Suspend the leased job for a time."""

    seconds: Delay


class WaitForSignal(KeyedCall):
    """Take the oldest kept signal that counts, or suspend the leased job until one arrives."""

    name: Name
    timeout_s: Delay | None = None
    prompt: Text | None = None
    payload_schema: Schema = None
    senders: Parties | None = None


class WaitForDependencies(JoinFields, KeyedCall):
    """Join other jobs. With `suspend` false, a join that is still open is a `conflict`."""

    suspend: bool = True


class RecordTime(KeyedCall):
    """Fix the time at which the leased job first reached this key."""


class WaitAnswer(Result):
    """Without an `entry`, the job is suspended and the lease is over."""

    entry: journal.JournalEntry | None
    journal_end: int


def once(unit: Unit, command: KeyedCall, act: Callable[[Job], Reply]) -> Reply:
    """A command on something other than a job. A repeat gives the first result."""
    job, fingerprint = leased_job(unit, command), command.identity()
    if mark := earlier_mark(job, "command", command.key, fingerprint):
        return dict(marked_entry(unit, job, mark)["value"])
    result = act(job)
    if job.live:  # It may have cancelled the work that it is part of.
        unit.record(job, e.CommandSent(key=command.key, fingerprint=fingerprint, result=result))
    return result


def sleep(unit: Unit, command: Sleep) -> Reply:
    job, fingerprint = leased_job(unit, command), command.identity()
    if not earlier_mark(job, "wait", command.key, fingerprint):
        until = unit.now + times.span(command.seconds)
        wait = e.WaitStarted(kind="sleep", key=command.key, fingerprint=fingerprint, until=until)
        unit.cause = unit.record(job, wait).position
        if until <= unit.now:
            resolve(unit, job, "elapsed")
    return answer(unit, job, command)


def wait_for_signal(unit: Unit, command: WaitForSignal) -> Reply:
    job, fingerprint = leased_job(unit, command), command.identity()
    if not earlier_mark(job, "wait", command.key, fingerprint):
        unit.require(schema_check(command.payload_schema, "payload_schema"))
        kept = _kept_signal(unit, job, command)
        timeout, run = command.timeout_s, scopes.active_run(unit, job.scope)
        if run and run.mode == "offline" and (command.prompt or command.senders) and not kept:
            message = f"wait {command.key!r} asks a person, and an offline run has nobody to ask"
            raise TasktrailError("forbidden", message, reason="offline")
        wait = e.WaitStarted(
            kind="signal",
            key=command.key,
            fingerprint=fingerprint,
            until=None if timeout is None else unit.now + times.span(timeout),
            name=command.name,
            prompt=command.prompt,
            payload_schema=command.payload_schema,
            senders=command.senders,
        )
        unit.cause = unit.record(job, wait).position
        if kept:
            resolve(unit, job, "signalled", signal=kept, cause=unit.recall(job, kept))
        elif timeout == 0:
            resolve(unit, job, "timed_out")
    return answer(unit, job, command)


def _kept_signal(unit: Unit, job: Job, command: WaitForSignal) -> int | None:
    """The version of the oldest kept signal that counts."""
    senders, access = command.senders, unit.world.access
    candidates = (
        version
        for version, (name, sender) in job.signals.items()
        if name == command.name and (not senders or access.caller(sender).is_among(senders))
    )
    if command.payload_schema is None:
        return next(candidates, None)
    schema = schema_json(command.payload_schema)
    for versions in chunks(candidates, _SIGNALS_AT_ONCE):
        unit.world.state.prefetch((job.stream, version) for version in versions)
        sent = [unit.recall(job, version).body_as(e.Signalled) for version in versions]
        payloads = [unit.stored_json(one.payload, one.payload_blob) for one in sent]
        verdicts = unit.violations(Check(schema, payload, "payload") for payload in payloads)
        if None in verdicts:
            return versions[verdicts.index(None)]
    return None


def wait_for_dependencies(unit: Unit, command: WaitForDependencies) -> Reply:
    job, fingerprint = leased_job(unit, command), command.identity()
    if not earlier_mark(job, "wait", command.key, fingerprint):
        join = vet_join(unit, unit.world.access.acting_for(job.owner), command)
        job_ids = set(join.dependencies.values())
        if unit.index.joins.would_cycle(job.id, job_ids):
            message = f"wait {command.key!r} would make a cycle: job {job.id} would wait for itself"
            raise TasktrailError("invalid", message, "dependencies", "cycle")
        if not command.suspend:
            jobs = [unit.known_job(job_id) for job_id in job_ids]
            if judge(join.condition, join.failure_policy, jobs) is None:
                message = f"{sum(one.live for one in jobs)} of the {len(jobs)} jobs have not ended"
                raise TasktrailError("conflict", message, "dependencies", "unfinished")
        wait = e.WaitStarted(
            kind="dependencies", key=command.key, fingerprint=fingerprint, join=join
        )
        unit.cause = unit.record(job, wait).position
        settle_join(unit, job)
    return answer(unit, job, command)


def record_time(unit: Unit, command: RecordTime) -> Reply:
    job = leased_job(unit, command)
    if mark_key("time", command.key) not in job.marks:
        unit.record(job, e.TimeRecorded(key=command.key))
    return _entry(unit, job, mark_key("time", command.key))


def answer(unit: Unit, job: Job, command: KeyedCall) -> Reply:
    if job.wait:
        suspend(unit, job)
        return {"entry": None, "journal_end": job.journal_end}
    return _entry(unit, job, mark_key("wait", command.key))


def _entry(unit: Unit, job: Job, key: str) -> Reply:
    return {"entry": marked_entry(unit, job, job.marks[key]), "journal_end": job.journal_end}
