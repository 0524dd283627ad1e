"""Steering a job from outside: cancel, pause, resume, signal, and wait for its end."""

from functools import partial
from typing import Any

from tasktrail.commands.jobs.guards import (
    JobCommand,
    LeaseCommand,
    changeable_job,
    leased_job,
    marked_entry,
    readable_job,
)
from tasktrail.commands.jobs.lifecycle import resolve
from tasktrail.commands.ready import Limit
from tasktrail.commands.requests import Hold, Reply
from tasktrail.commands.unit import Unit, value_check
from tasktrail.domain import limits
from tasktrail.domain.access import Caller
from tasktrail.domain.errors import TasktrailError
from tasktrail.domain.events import Event
from tasktrail.domain.jobs import events as e
from tasktrail.domain.jobs import views
from tasktrail.domain.jobs.job import Job, mark_key
from tasktrail.domain.messages import Name, Query, Result, Value, WaitTimeout


class Cancel(JobCommand):
    """Cancel a job and everything that it spawned. `status` is how the job itself has ended."""


class CancelFromJob(LeaseCommand):
    """Cancel `target_id` for the leased job's owner. A repeat gives the first result."""

    target_id: Name


class Cancellation(Result):
    """What a cancel did. `status` is not `cancelled` if the job had already ended otherwise."""

    status: e.Status
    cancelled_count: int
    cancelled_job_ids: list[str]


class Pause(JobCommand):
    """Hold a job at its next step, and keep it from being claimed."""


class Resume(JobCommand):
    """Let a paused job go on."""


class SendSignal(JobCommand):
    """Send a signal. If the job is not waiting for it yet, it is kept."""

    name: Name
    payload: Value = None


class WaitForJob(Query):
    """As `job.get`, as soon as the job ends or the time is up."""

    job_id: Name
    timeout_s: WaitTimeout = limits.DEFAULT_WAIT_S


class GetLimit(Query):
    """Which concurrency limit or quota, if any, keeps a queued job from being claimed."""

    job_id: Name


class JobLimit(Result):
    limit: Limit | None


def cancel(unit: Unit, command: Cancel) -> Reply:
    job = changeable_job(unit, unit.caller, command.job_id)
    return _cancellation(job, cancel_family(unit, job))


def cancel_family(unit: Unit, job: Job) -> list[Job]:
    doomed = _live_subtree(unit, job)
    _cancel_all(unit, doomed, None)
    return doomed


def cancel_from_job(unit: Unit, command: CancelFromJob) -> Reply:
    job = leased_job(unit, command)
    if mark := job.marks.get(mark_key("cancel", command.target_id)):
        return dict(marked_entry(unit, job, mark)["value"])
    actor = unit.world.access.acting_for(job.owner)
    target = changeable_job(unit, actor, command.target_id, "target_id")
    doomed = _live_subtree(unit, target)
    result = _cancellation(target, doomed)
    # Noted first, because a job may be among those that it cancels.
    _cancel_all(unit, doomed, unit.record(job, e.CancelRequested(job_id=target.id, **result)))
    return result


def _live_subtree(unit: Unit, job: Job) -> list[Job]:
    """A retry takes over the children of the job that it follows, so those count as its own."""
    members: dict[str, Job] = {}
    tops = [job.id]
    for top in tops:
        if top not in members:
            family = [one for one in unit.index.families.subtree(top) if one not in members]
            unit.load_jobs(family)
            members |= {one: unit.known_job(one) for one in family}
            tops += filter(None, (members[one].retry_of for one in family))
    return [member for member in members.values() if member.live]


def _cancel_all(unit: Unit, jobs: list[Job], cause: Event | None) -> None:
    for job in jobs:
        cancelled = unit.record(job, e.Cancelled(), cause)
        cause = cause or cancelled


def _cancellation(job: Job, doomed: list[Job]) -> Reply:
    return {
        "status": "cancelled" if job.live else job.status,
        "cancelled_count": len(doomed),
        "cancelled_job_ids": [one.id for one in doomed[: limits.LISTED_CANCELLATIONS]],
    }


def pause(unit: Unit, command: Pause) -> Reply:
    job = _still_live(changeable_job(unit, unit.caller, command.job_id))
    if not job.paused:
        unit.record(job, e.Paused())
    return {}


def resume(unit: Unit, command: Resume) -> Reply:
    job = _still_live(changeable_job(unit, unit.caller, command.job_id))
    if job.paused:
        unit.record(job, e.Resumed())
    return {}


def _still_live(job: Job) -> Job:
    if not job.live:
        message = f"job {job.id} has already ended as {job.status}"
        raise TasktrailError("conflict", message, "job_id", job.status)
    return job


def _is_asked(caller: Caller, job: Job | None) -> bool:
    """Whether the job is waiting for a signal from this caller by name or team."""
    return bool(job and job.wait and job.wait.senders and caller.is_among(job.wait.senders))


def signal(unit: Unit, command: SendSignal) -> Reply:
    caller = unit.caller
    job = unit.job(command.job_id)
    wait = job.wait if job and job.wait and job.wait.signal_name == command.name else None
    if not (job and wait and _is_asked(caller, job)):
        if job and job.wait and _is_asked(caller, job) and not caller.may_change(job.owner):
            message = f"job {job.id} asks you for signal {job.wait.signal_name!r}, and no other"
            raise TasktrailError("forbidden", message, "name")
        job = _still_live(changeable_job(unit, caller, command.job_id))
        if wait and wait.senders:
            message = f"only {', '.join(wait.senders)} may answer signal {command.name!r}"
            raise TasktrailError("forbidden", message)

    if wait:
        schema = unit.recall(job, wait.asked).body_as(e.WaitStarted).payload_schema
        unit.require(value_check(schema, command.payload, "payload"))
    elif len(job.signals) >= limits.KEPT_SIGNALS:
        message = f"job {job.id} already keeps {limits.KEPT_SIGNALS:,} signals that it has not read"
        raise TasktrailError("too_large", message)
    deliver(unit, job, command.name, command.payload)
    return {}


def deliver(unit: Unit, job: Job, name: str, payload: Any) -> None:
    is_awaited = job.wait and job.wait.signal_name == name
    inline, blob = unit.keep(payload)
    sent = unit.record(job, e.Signalled(name=name, payload=inline, payload_blob=blob))
    if is_awaited:
        resolve(unit, job, "signalled", signal=sent.version, cause=sent)


def limit_on_job(unit: Unit, query: GetLimit) -> Reply:
    job = readable_job(unit, unit.caller, query.job_id)
    return {"limit": unit.index.ready.limit_on(job) if job.status == "queued" else None}


def wait_for_job(unit: Unit, query: WaitForJob) -> Reply | Hold:
    caller = unit.caller
    job = unit.job(query.job_id)
    if job and caller.may_read(job.owner):
        if job.live and not unit.time_is_up:
            return Hold(job.stream)
        return views.describe(job, partial(unit.recall, job))
    if job and _is_asked(caller, job):
        return views.for_sender(views.describe(job, partial(unit.recall, job)))
    raise views.no_such_job(query.job_id)
