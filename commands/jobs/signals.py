"""Signals: who may send one, and which wait it answers."""

from typing import Any

from pydantic import model_validator

from tasktrail.commands.engine import declare
from tasktrail.commands.engine.checks import Check, schema_json, value_check
from tasktrail.commands.engine.requests import Reply
from tasktrail.commands.engine.unit import Unit
from tasktrail.commands.jobs.guards import (
    LEASE_HOLDER,
    JobCommand,
    changeable_job,
    prefetch_job,
    still_live,
)
from tasktrail.commands.jobs.lifecycle import resolve
from tasktrail.domain import limits
from tasktrail.domain.access.callers import Caller
from tasktrail.domain.access.who import Who
from tasktrail.domain.jobs import events as e
from tasktrail.domain.jobs.job import Job, Wait, call_key
from tasktrail.domain.wire.errors import TasktrailError
from tasktrail.domain.wire.messages import Count, Done, LeaseQuery, Name, Result, Value
from tasktrail.domain.wire.paging import chunks
from tasktrail.domain.wire.values import BadValue

_SIGNALS_AT_ONCE = 1024


class SendSignal(JobCommand):
    """Send a signal. If the job is not waiting for it yet, it is kept for a later wait.

    With `wait_key`, it answers only that wait, and is `stale` unless the wait is open. A job that
    continues as new can use a key again, so give the wait's `wait_position` too.
    """

    name: Name
    payload: Value = None
    wait_key: Name | None = None
    wait_position: Count | None = None

    @model_validator(mode="after")
    def _position_has_key(self) -> "SendSignal":
        if self.wait_position is not None and self.wait_key is None:
            raise BadValue("needs a wait_key to go with its wait_position")
        return self


class GetUnread(LeaseQuery):
    """List the signals of the leased job that no wait has taken yet."""


class Unread(Result):
    names: list[str]
    """The name of each signal, oldest first."""


@declare.query("lease.unread", who=LEASE_HOLDER, returns=Unread)
def unread(unit: Unit, query: GetUnread, job: Job) -> Reply:
    return {"names": [name for name, _ in job.signals.values()]}


def waits_asking(caller: Caller, job: Job) -> list[Wait]:
    """The open waits that have this caller among their senders, by name or team."""
    return [wait for wait in job.open_waits if wait.senders and caller.is_among(wait.senders)]


def _has_been_asked(caller: Caller, job: Job, name: str) -> bool:
    return caller.is_among(job.asked_senders.get(name, ()))


_OWNER_OR_ASKED = Who(
    description="The job's owner or an admin. If the wait names `senders`, only those"
)


@declare.command("job.signal", who=_OWNER_OR_ASKED, returns=Done, prefetch=prefetch_job)
def signal(unit: Unit, command: SendSignal) -> Reply:
    caller, job = unit.caller, unit.job(command.job_id)
    if not (job and _has_been_asked(caller, job, command.name)):
        is_outsider = job and not caller.may_change(job.owner, job.restriction)
        if job and is_outsider and (asking := waits_asking(caller, job)):
            message = f"job {job.id} asks you for signal {asking[0].signal_name!r}, and no other"
            raise TasktrailError("forbidden", message, "name")
        job = changeable_job(unit, caller, command.job_id)

    wait = _addressed(caller, job, command)
    if wait:
        schema = unit.job_event(job, wait.asked_version).body_as(e.WaitStarted).payload_schema
        unit.require(value_check(schema, command.payload, "payload"))
    else:
        _require_keepable(caller, job, command)
    _record(unit, job, wait, command.name, command.payload, command.wait_key)
    return {}


def _addressed(caller: Caller, job: Job, command: SendSignal) -> Wait | None:
    """The oldest open wait that the signal is for and that its sender may answer."""
    candidates = job.open_waits
    if command.wait_key:
        call_record = job.call_records.get(call_key("wait", command.wait_key))
        candidates = (
            [job.waits[call_record.version]] if call_record and not call_record.settled else []
        )
    may_change = caller.may_change(job.owner, job.restriction)
    for_others = None
    for wait in candidates:
        if wait.signal_name == command.name and command.wait_position in (None, wait.position):
            may_answer = caller.is_among(wait.senders) if wait.senders else may_change
            if may_answer:
                return wait
            for_others = for_others or wait
    if for_others and may_change:
        message = f"only {', '.join(for_others.senders or ())} may answer signal {command.name!r}"
        raise TasktrailError("forbidden", message)
    return None


def _require_keepable(caller: Caller, job: Job, command: SendSignal) -> None:
    """Refuse a signal that answers no open wait, unless it can be kept for a later one."""
    if command.wait_key:
        message = (
            f"job {job.id} has no open wait {command.wait_key!r} for signal {command.name!r}, so "
            "the answer was not delivered; the question may have been answered or withdrawn"
        )
        raise TasktrailError("stale", message, "wait_key")
    if caller.may_read(job.owner, job.restriction):
        still_live(job)
    if _has_been_asked(caller, job, command.name):
        message = f"job {job.id} is no longer asking you for signal {command.name!r}"
        raise TasktrailError("stale", message, "name")
    if len(job.signals) >= limits.KEPT_SIGNALS:
        message = f"job {job.id} already keeps {limits.KEPT_SIGNALS:,} signals that it has not read"
        raise TasktrailError("too_large", message)


def deliver(unit: Unit, job: Job, name: str, payload: Any) -> None:
    """Send a signal from the engine itself, without checking any rights."""
    wait = next((one for one in job.open_waits if one.signal_name == name), None)
    _record(unit, job, wait, name, payload)


def _record(
    unit: Unit, job: Job, wait: Wait | None, name: str, payload: Any, wait_key: str | None = None
) -> None:
    inline, blob = unit.inline_or_blob(payload)
    signalled = e.Signalled(name=name, wait_key=wait_key, payload=inline, payload_blob=blob)
    sent = unit.record(job, signalled)
    if wait:
        resolve(unit, job, wait, "signalled", signal=sent.version, cause=sent)


def oldest_kept(
    unit: Unit, job: Job, name: str, senders: list[str] | None, payload_schema: Any
) -> int | None:
    """The version of the oldest unread signal that can answer a wait, if there is one.

    If an earlier wait named someone in its `senders`, that person's signals were meant for that
    wait, and so are passed over.
    """

    def counts(sender: str) -> bool:
        caller = unit.access.caller(sender)
        return not _has_been_asked(caller, job, name) and (not senders or caller.is_among(senders))

    candidates = (
        version
        for version, (sent, sender) in job.signals.items()
        if sent == name and counts(sender)
    )
    if payload_schema is None:
        return next(candidates, None)
    schema = schema_json(payload_schema)
    for versions in chunks(candidates, _SIGNALS_AT_ONCE):
        unit.load_events((job.stream, version) for version in versions)
        sent = [unit.job_event(job, version).body_as(e.Signalled) for version in versions]
        payloads = [unit.stored_json(one.payload, one.payload_blob) for one in sent]
        verdicts = unit.violations(Check(schema, payload, "payload") for payload in payloads)
        if None in verdicts:
            return versions[verdicts.index(None)]
    return None


def take_kept(unit: Unit, job: Job, wait: Wait, version: int) -> None:
    resolve(unit, job, wait, "signalled", signal=version, cause=unit.job_event(job, version))
