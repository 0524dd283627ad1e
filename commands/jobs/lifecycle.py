"""The moves between statuses that several commands, timers and reactions share."""

from collections.abc import Sequence

from tasktrail.commands.engine.index.index import Index
from tasktrail.commands.engine.unit import Unit
from tasktrail.domain.jobs import events as e
from tasktrail.domain.jobs import joins
from tasktrail.domain.jobs.job import Job, Wait
from tasktrail.domain.jobs.retry import Failure, backoff
from tasktrail.domain.log.events import Event


def lease_age(unit: Unit, job: Job) -> int:
    assert job.lease
    return unit.uptime_since(job.lease.since)


def suspend(unit: Unit, job: Job) -> None:
    unit.record(job, e.Suspended(ran_us=lease_age(unit, job)))


def release(unit: Unit, job: Job, held_up_us: int = 0) -> None:
    unit.record(job, e.Released(ran_us=max(0, lease_age(unit, job) - held_up_us)))


def fail_attempt(
    unit: Unit, job: Job, failure: Failure, acted_on: list[tuple[str, str, str]] | None = None
) -> None:
    """Fail a running job, or back off if its retry policy has an attempt left."""
    assert job.lease
    delay = backoff(job.lease.retry, job.attempt, failure)
    if delay is None:
        unit.record(job, e.Failed(error=failure, acted_on=acted_on))
    else:
        failed = unit.record(job, e.AttemptFailed(attempt=job.attempt, error=failure))
        unit.record(job, e.WaitStarted(kind="retry", until=unit.now + delay), failed)
        suspend(unit, job)


def begin_wait(unit: Unit, job: Job, started: e.WaitStarted) -> Wait:
    """Open a wait, and make it the cause of the unit's next events."""
    event = unit.record(job, started)
    unit.cause = event.position
    return job.waits[event.version]


def resolution(
    wait: Wait, outcome: e.Outcome, decided_by: str | None = None, signal: int | None = None
) -> e.WaitResolved:
    return e.WaitResolved(
        kind=wait.kind,
        outcome=outcome,
        asked_version=wait.asked_version,
        key=wait.key,
        fingerprint=wait.fingerprint,
        decided_by=decided_by,
        signal_version=signal,
    )


def resolve(
    unit: Unit,
    job: Job,
    wait: Wait,
    outcome: e.Outcome,
    *,
    decided_by: str | None = None,
    signal: int | None = None,
    cause: Event | None = None,
) -> None:
    """Answer an open wait, and queue the job if nothing else holds it."""
    resolved = unit.record(job, resolution(wait, outcome, decided_by, signal), cause)
    if job.status == "blocked" and outcome == "join_failed":
        assert decided_by
        message = f"dependency {decided_by} {_ended_as(unit.job(decided_by))}"
        unit.record(
            job, e.Failed(error=Failure(code="dependency_failed", message=message)), resolved
        )
    elif _may_go_on(job):
        unit.record(job, e.Queued(), resolved)


def _may_go_on(job: Job) -> bool:
    """A job starts once all its waits have ended. After that, any one of them wakes it."""
    if job.status == "blocked":
        return not (job.held or job.waits)
    return job.status == "suspended" and not job.backing_off


def _ended_as(job: Job | None) -> str:
    if job is None:
        return "was forgotten"
    return "was cancelled" if job.status == "cancelled" else "failed"


def settle_join(unit: Unit, job: Job, wait: Wait, witnesses: Sequence[str] | None = None) -> None:
    """Resolve an open join, if the state of its dependencies allows.

    `witnesses` are some of the dependencies, which are known to give the same verdict as all.
    """
    job_ids = witnesses or wait.dependencies
    unit.load_jobs(job_ids)
    # A dependency that was forgotten has no result to give, like one that was cancelled.
    dependencies = [unit.job(job_id) or Job(id=job_id, status="cancelled") for job_id in job_ids]
    if verdict := joins.judge(wait.condition, wait.failure_policy, dependencies):
        outcome: e.Outcome = "joined" if verdict.ok else "join_failed"
        resolve(unit, job, wait, outcome, decided_by=verdict.decided_by)


def budget_notice(index: Index, job: Job) -> dict[str, bool]:
    """The field `has_budgets` of a reply to the job's worker."""
    return {"has_budgets": True} if index.budgets.by_id or job.reservations else {}
