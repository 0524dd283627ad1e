"""Finding the job that a command is about, if its sender may act on it."""

from collections.abc import Iterable
from typing import Any

from pydantic import Field

from tasktrail.commands.engine.declare import Guard
from tasktrail.commands.engine.unit import Unit
from tasktrail.domain.access.callers import Caller
from tasktrail.domain.jobs.handlers import client_of
from tasktrail.domain.jobs.job import Job, stream
from tasktrail.domain.jobs.views import no_such_job
from tasktrail.domain.wire.errors import TasktrailError
from tasktrail.domain.wire.messages import Command, Count, LeaseQuery, Name


class JobCommand(Command):
    job_id: Name


class LeaseCommand(JobCommand):
    token: Count
    # This only adds to the reply, so it is left out of dumps and fingerprints.
    with_journal: bool = Field(default=False, exclude=True)


def prefetch_job(log_id: str, principal: str, message: Any) -> Iterable[str]:
    return [stream(message.job_id)]


def readable_job(unit: Unit, caller: Caller, job_id: str, field: str = "job_id") -> Job:
    job = unit.job(job_id)
    if job is None or not caller.may_read(job.owner, job.restriction):
        raise no_such_job(job_id, field)
    return job


def changeable_job(unit: Unit, caller: Caller, job_id: str, field: str = "job_id") -> Job:
    job = readable_job(unit, caller, job_id, field)
    if not caller.may_change(job.owner):
        message = (
            f"{caller.name} may read job {job_id}, but only {job.owner} or an admin may change it"
        )
        raise TasktrailError("forbidden", message)
    return job


def still_live(job: Job) -> Job:
    if not job.live:
        message = f"job {job.id} has already ended as {job.status}"
        raise TasktrailError("conflict", message, "job_id", job.status)
    return job


def leased_job(unit: Unit, command: LeaseCommand | LeaseQuery) -> Job:
    """The job, if the sender holds its lease under this token.

    The claim of that lease becomes the cause of the unit's events.
    """
    job = workable_job(unit, command)
    lease = job.lease if job else None
    if job and lease and lease.token == command.token and lease.principal == unit.principal:
        unit.cause, unit.traceparent = lease.token, unit.traceparent or job.traceparent
        return job
    message = f"token {command.token} does not hold the lease of job {command.job_id!r}"
    if job and job.last_token == command.token and not lease:
        raise TasktrailError("stale", f"{message}, which is now {job.status}", "token", job.status)
    raise TasktrailError("stale", message, "token", "lease_lost")


def _leased_or_just_ended(unit: Unit, command: LeaseCommand) -> Job:
    job = workable_job(unit, command)
    if job and not job.live:
        end = unit.job_event(job, job.version)
        if (end.command, end.principal, end.cause) == (unit.command, unit.principal, command.token):
            return job
    return leased_job(unit, command)


def workable_job(unit: Unit, command: LeaseCommand | LeaseQuery) -> Job | None:
    """The job, if the sender may work on it: a worker, or the client whose tool it runs."""
    job, roles = unit.job(command.job_id), unit.access.roles.get(unit.principal, ())
    if "worker" not in roles and not (job and client_of(job.handler) == unit.principal):
        require_worker(unit)
    return job


def require_worker(unit: Unit) -> None:
    unit.caller.require("worker", unit.command)


JOB_OWNER = Guard(
    description="The job's owner, or an admin",
    find=lambda unit, message: changeable_job(unit, unit.caller, message.job_id),
    prefetch=prefetch_job,
)
JOB_READER = Guard(
    description="Whoever may read the job",
    find=lambda unit, message: readable_job(unit, unit.caller, message.job_id),
    prefetch=prefetch_job,
)
LEASE_HOLDER = Guard(description="The holder of the job's lease", find=leased_job)
LAST_LEASE_HOLDER = Guard(
    description="The holder of the job's lease. A repeat after the job's end is accepted too",
    find=_leased_or_just_ended,
)
"""For commands that end a job, whose first reply may have been lost."""
