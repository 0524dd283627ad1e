"""Steering a job from outside: cancel, pause, resume, and wait for its end."""

from contextlib import nullcontext
from functools import partial
from typing import NamedTuple

from tasktrail.commands.engine import declare
from tasktrail.commands.engine.index.ready import Limit
from tasktrail.commands.engine.requests import Decision, Hold, Reply
from tasktrail.commands.engine.unit import Unit
from tasktrail.commands.jobs import dooming
from tasktrail.commands.jobs.call_records import recorded_entry
from tasktrail.commands.jobs.guards import (
    JOB_OWNER,
    JOB_READER,
    JobCommand,
    LeaseCommand,
    changeable_job,
    prefetch_job,
    readable_job,
    still_live,
)
from tasktrail.commands.jobs.journaling import journaled_command
from tasktrail.commands.jobs.signals import waits_asking
from tasktrail.domain import limits
from tasktrail.domain.access.who import READER
from tasktrail.domain.jobs import events as e
from tasktrail.domain.jobs import views
from tasktrail.domain.jobs.job import Job, call_key, stream
from tasktrail.domain.log.chores import Chore
from tasktrail.domain.log.events import Event
from tasktrail.domain.wire.errors import TasktrailError
from tasktrail.domain.wire.messages import Done, Name, Query, Result, WaitTimeout


class Cancel(JobCommand):
    """Cancel a job and everything that it spawned. `status` is how the job itself has ended.

    With `if_status`, a job that has another status is left alone, and the cancel is a `conflict`.
    """

    if_status: e.Status | None = None


class CancelFromJob(LeaseCommand):
    """Cancel `target_id` for the leased job's owner. A repeat gives the first result."""

    target_id: Name


class Cancellation(Result):
    """What a cancel did. `status` is not `cancelled` if the job had already ended otherwise."""

    status: e.Status
    cancelled_count: int
    cancelled_job_ids: list[str]


class Pause(JobCommand):
    """Pause a job. A running job stops at its next step, and a queued one is not claimed."""


class Resume(JobCommand):
    """Let a paused job go on."""


class WaitForJob(Query):
    """Wait until the job ends or `timeout_s` passes, and then answer like `job.get`."""

    job_id: Name
    timeout_s: WaitTimeout = limits.DEFAULT_WAIT_S


class GetLimit(Query):
    """Which limit or quota, if any, keeps a queued job from being claimed."""

    job_id: Name


class JobLimit(Result):
    limit: Limit | None


@declare.command("job.cancel", who=JOB_OWNER, returns=Cancellation)
def cancel(unit: Unit, command: Cancel, job: Job) -> Reply:
    if command.if_status not in (None, job.status):
        message = f"job {job.id} is {job.status} and not {command.if_status}, so it is left alone"
        raise TasktrailError("conflict", message, "if_status", job.status)
    family = _family(unit, job)
    result = _cancellation(job, family)
    _cancel_all(unit, job, family, None)
    return result


def cancel_family(unit: Unit, job: Job) -> None:
    _cancel_all(unit, job, _family(unit, job), None)


@journaled_command("lease.cancel", returns=Cancellation)
def cancel_from_job(unit: Unit, command: CancelFromJob, job: Job) -> Reply:
    if call_record := job.call_records.get(call_key("cancel", command.target_id)):
        return dict(recorded_entry(unit, job, call_record)["value"])
    target = changeable_job(unit, unit.acting_for(job), command.target_id, "target_id")
    family = _family(unit, target)
    result = _cancellation(target, family)
    # The request is recorded first, because the job may be among those that it cancels.
    requested = unit.record(job, e.CancelRequested(job_id=target.id, **result))
    _cancel_all(unit, target, family, requested)
    return result


class _Family(NamedTuple):
    live: list[str]
    batches: list[Chore]
    """Its batches that are still being spawned."""


def _family(unit: Unit, job: Job) -> _Family:
    """The job and its descendants. A retry owns the children of its earlier tries too."""
    families = unit.index.families
    members: dict[str, None] = {}
    tops = [job.id]
    for top in tops:
        if top not in members:
            family = [one for one in families.subtree(top) if one not in members]
            members |= dict.fromkeys(family)
            tops += filter(
                None, [unit.known_job(top).retry_of, *map(families.retry_of.get, family)]
            )

    def is_reached(parent: Job) -> bool:
        # A parent that has ended is not a member while none of its children is live.
        while parent.id not in members and parent.parent_id:
            parent = unit.known_job(parent.parent_id)
        return parent.id in members

    live = [one for one in members if unit.is_live(stream(one))]
    return _Family(dooming.not_yet_doomed(unit, live), dooming.unfinished_batches(unit, is_reached))


def _cancel_all(unit: Unit, job: Job, family: _Family, cause: Event | None) -> None:
    top = [job.id] if family.live[:1] == [job.id] else []
    now, later = dooming.split(unit, family.live[len(top) :])
    unit.load_jobs(now)
    for job_id in top + now:
        cancelled = unit.record(unit.known_job(job_id), e.Cancelled(), cause)
        cause = cause or cancelled
    with unit.because(cause) if cause else nullcontext():
        dooming.doom(unit, job.stream, job.owner, later)
        dooming.overrule(unit, family.batches)


def _cancellation(job: Job, family: _Family) -> Reply:
    coming = sum(sum(one.coming.values()) for one in family.batches if not one.overruled_by)
    return {
        "status": "cancelled" if job.live else job.status,
        "cancelled_count": len(family.live) + coming,
        "cancelled_job_ids": family.live[: limits.LISTED_CANCELLATIONS],
    }


@declare.command("job.pause", who=JOB_OWNER, returns=Done)
def pause(unit: Unit, command: Pause, job: Job) -> Reply:
    still_live(job)
    if not job.paused:
        unit.record(job, e.Paused())
    return {}


@declare.command("job.resume", who=JOB_OWNER, returns=Done)
def resume(unit: Unit, command: Resume, job: Job) -> Reply:
    still_live(job)
    if job.paused:
        unit.record(job, e.Resumed())
    return {}


@declare.query("job.limit", who=JOB_READER, returns=JobLimit)
def limit_on_job(unit: Unit, query: GetLimit, job: Job) -> Reply:
    return {"limit": unit.index.ready.limit_on(job) if job.status == "queued" else None}


@declare.query("job.wait", who=READER, returns=views.JobInfo, prefetch=prefetch_job, may_hold=True)
def wait_for_job(unit: Unit, query: WaitForJob) -> Reply | Hold:
    caller = unit.caller
    job = unit.job(query.job_id)
    if job and caller.may_read(job.owner, job.restriction):
        if job.live and not unit.time_is_up:
            return Hold(job.stream)
        if job.waits:
            unit.load_events((job.stream, wait.asked_version) for wait in job.open_waits)
        return views.describe(job, partial(unit.job_event, job))
    if job and (asking := waits_asking(caller, job)):
        waits = [views.wait_view(unit.job_event(job, wait.asked_version)) for wait in asking]
        return views.for_sender(job.id, job.status, waits, caller)
    raise views.no_such_job(query.job_id)


class GetStatus(Query):
    job_id: Name


def _status(unit: Unit, query: GetStatus) -> Reply:
    return {"status": readable_job(unit, unit.caller, query.job_id).status}


JOB_STATUS = Decision("job.stream", GetStatus, Done, _status)
"""For the server, which passes on a job's text."""
