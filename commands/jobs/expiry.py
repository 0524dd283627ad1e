"""Taking leases back. Only the server sends these commands, since it receives the heartbeats."""

from pydantic import BaseModel

from tasktrail.commands.engine.requests import Decision, Reply
from tasktrail.commands.engine.unit import Unit
from tasktrail.commands.jobs import lifecycle
from tasktrail.domain import limits
from tasktrail.domain.jobs import events as e
from tasktrail.domain.jobs.job import Job, Lease
from tasktrail.domain.jobs.retry import Failure
from tasktrail.domain.wire.messages import Done


class _AboutLease(BaseModel):
    job_id: str
    token: int


class TimeOut(_AboutLease):
    """The job has run past its timeout. Its worker is still alive, so the attempt fails."""


class LostLease(_AboutLease):
    """The job's worker has sent no heartbeat for a whole lease period."""

    reached_worker: bool
    silent_us: int = 0


def _still_held(unit: Unit, command: _AboutLease) -> tuple[Job, Lease] | None:
    job = unit.known_job(command.job_id)
    unit.cause = command.token
    return (job, job.lease) if job.lease and job.lease.token == command.token else None


def time_out(unit: Unit, command: TimeOut) -> Reply:
    if held := _still_held(unit, command):
        job, lease = held
        message = f"the job ran for longer than its timeout of {lease.timeout_s:g} s"
        lifecycle.fail_attempt(unit, job, Failure(code="timeout", message=message, retryable=True))
    return {}


def expire(unit: Unit, lost: LostLease) -> Reply:
    held = _still_held(unit, lost)
    if held is None:
        return {}
    job, lease = held
    reached = lost.reached_worker or job.journal_end > lease.version
    expiry = e.LeaseExpired(
        worker_id=lease.worker_id,
        counted=reached,
        never_started=(not reached and job.claims == 1) or None,
        ran_us=max(0, lifecycle.lease_age(unit, job) - lost.silent_us) if reached else 0,
    )
    expired = unit.record(job, expiry)
    if job.recoveries > limits.RECOVERIES:
        message = (
            f"the job lost its worker {job.recoveries} times in a row without progress; "
            "it may be what kills the worker"
        )
        unit.record(job, e.Failed(error=Failure(code="worker_lost", message=message)), expired)
    return {}


TIME_OUT = Decision("timer", TimeOut, Done, time_out)
EXPIRE_LEASE = Decision("lease_expiry", LostLease, Done, expire)
