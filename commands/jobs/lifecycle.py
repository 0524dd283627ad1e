"""The moves between statuses that several commands, timers and reactions share."""

from tasktrail.commands.unit import Unit
from tasktrail.domain.events import Event
from tasktrail.domain.jobs import events as e
from tasktrail.domain.jobs import joins
from tasktrail.domain.jobs.job import Job
from tasktrail.domain.jobs.retry import Failure, backoff


def lease_age(unit: Unit, job: Job) -> int:
    assert job.lease
    return unit.world.downtime.served(job.lease.since, unit.now)


def suspend(unit: Unit, job: Job) -> None:
    unit.record(job, e.Suspended(ran_us=lease_age(unit, job)))


def release(unit: Unit, job: Job) -> None:
    unit.record(job, e.Released(ran_us=lease_age(unit, job)))


def back_off(unit: Unit, job: Job, delay: int, failed: Event, step_key: str | None = None) -> None:
    wait = e.WaitStarted(kind="retry", key=step_key, until=unit.now + delay)
    unit.record(job, wait, failed)
    suspend(unit, job)


def fail_attempt(unit: Unit, job: Job, failure: Failure) -> None:
    """Fail a running job, or back off if its retry policy has an attempt left."""
    assert job.lease
    delay = backoff(job.lease.retry, job.attempt, failure)
    if delay is None:
        unit.record(job, e.Failed(error=failure))
    else:
        failed = unit.record(job, e.AttemptFailed(attempt=job.attempt, error=failure))
        back_off(unit, job, delay, failed)


def resolve(
    unit: Unit,
    job: Job,
    outcome: e.Outcome,
    *,
    decided_by: str | None = None,
    signal: int | None = None,
    cause: Event | None = None,
) -> None:
    """Answer the job's open wait, and queue the job if that was all that held it."""
    wait = job.wait
    assert wait
    resolution = e.WaitResolved(
        kind=wait.kind,
        outcome=outcome,
        asked_version=wait.asked,
        key=wait.key,
        fingerprint=wait.fingerprint,
        decided_by=decided_by,
        signal_version=signal,
    )
    resolved = unit.record(job, resolution, cause)
    if job.status == "blocked" and outcome == "join_failed":
        assert decided_by
        message = f"dependency {decided_by} {_ended_as(unit.known_job(decided_by))}"
        unit.record(
            job, e.Failed(error=Failure(code="dependency_failed", message=message)), resolved
        )
    elif job.status != "running" and not job.held:
        unit.record(job, e.Queued(), resolved)


def _ended_as(job: Job) -> str:
    return "was cancelled" if job.status == "cancelled" else "failed"


def settle_join(unit: Unit, job: Job) -> None:
    """Resolve the job's open join, if the state of its dependencies allows."""
    wait = job.wait
    assert wait
    unit.load_jobs(wait.dependencies)
    dependencies = [unit.known_job(job_id) for job_id in wait.dependencies]
    if verdict := joins.judge(wait.condition, wait.failure_policy, dependencies):
        resolve(unit, job, "joined" if verdict.ok else "join_failed", decided_by=verdict.decided_by)
