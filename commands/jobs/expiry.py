"""Taking leases back. Only the server sends these commands, since it receives the heartbeats."""

from collections.abc import Callable
from functools import partial

from pydantic import BaseModel

from tasktrail.commands.engine import staging
from tasktrail.commands.engine.requests import Decision, Reply
from tasktrail.commands.engine.unit import Unit
from tasktrail.commands.jobs import lifecycle
from tasktrail.domain import limits
from tasktrail.domain.jobs import events as e
from tasktrail.domain.jobs.job import Job, Lease
from tasktrail.domain.jobs.retry import Failure
from tasktrail.domain.log import parking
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


def _take_back(
    unit: Unit, command: _AboutLease, kind: parking.Kind, end: Callable[[Unit, Job, Lease], None]
) -> Reply:
    """End the lease, if it is still held. No caller could be told of a crash, so that parks it."""
    job = unit.known_job(command.job_id)
    unit.cause, lease = command.token, job.lease
    if lease is None or lease.token != command.token:
        return {}

    def work(unit: Unit) -> None:
        # After a crash the job is read anew, so each try must look it up.
        end(unit, unit.known_job(command.job_id), lease)

    # The server asks again after each lease period, but what is parked waits for an admin.
    if (kind, job.stream, lease.version) not in unit.index.parked_triggers:
        staging.park_if_crashing(unit, work, kind, job.stream, lease.version)
    return {}


def time_out(unit: Unit, command: TimeOut) -> Reply:
    return _take_back(unit, command, "timeout", _fail_for_timeout)


def expire(unit: Unit, lost: LostLease) -> Reply:
    return _take_back(unit, lost, "lease_expiry", partial(_expire, lost))


def retry_parked(unit: Unit, parked: parking.Parked) -> None:
    """Run a parked timeout or expiry again, unless its lease has ended in some other way."""
    job = unit.find_live(parked.stream, Job)
    if not (job and (lease := job.lease) and lease.version == parked.trigger_version):
        return
    unit.cause = lease.token
    if parked.kind == "timeout":
        _fail_for_timeout(unit, job, lease)
    else:
        # How long the job ran is no longer known, so none of it counts towards its timeout.
        age = lifecycle.lease_age(unit, job)
        lost = LostLease(job_id=job.id, token=lease.token, reached_worker=True, silent_us=age)
        _expire(lost, unit, job, lease)


def _fail_for_timeout(unit: Unit, job: Job, lease: Lease) -> None:
    message = f"the job ran for longer than its timeout of {lease.timeout_s:g} s"
    lifecycle.fail_attempt(unit, job, Failure(code="timeout", message=message, retryable=True))


def _expire(lost: LostLease, unit: Unit, job: Job, lease: Lease) -> None:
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


TIME_OUT = Decision("timer", TimeOut, Done, time_out)
EXPIRE_LEASE = Decision("lease_expiry", LostLease, Done, expire)
