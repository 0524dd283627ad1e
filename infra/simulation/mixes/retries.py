"""Random commands that fail jobs and retry them."""

from infra.simulation.mixes.fields import Mix
from infra.simulation.picker import Fields, Picker, lease_of
from tasktrail.domain.jobs.job import Job

TRACEPARENT = f"00-{'1' * 32}-{'2' * 16}-01"


def _retry(pick: Picker) -> Fields:
    """Prefers a job that has recorded outcomes, so that the retry has something to keep."""
    ended = [job for job in pick.history.all(Job) if job.status in ("failed", "cancelled")]
    job = pick.recent(pick.one_of(ended, *[[job for job in ended if job.journal_end]] * 3))
    trace = pick.one_of(None, TRACEPARENT)
    return {
        "job_id": job.id,
        "from_step": pick.one_of(None, None, None, *"ab"),
        "traceparent": trace,
    }


def _give_up(pick: Picker) -> Fields:
    job = pick.job(lambda job: job.lease and job.call_records)
    return lease_of(job) | {"error": {"code": "c", "message": "m", "retryable": False}}


def _spawn_again(pick: Picker) -> Fields:
    """Makes a retry spawn a child that the failed job had already spawned."""
    job = pick.job(lambda job: job.lease and job.retry_of)
    spawns = (event.body for event in pick.history.named("job.spawned"))
    child = pick.recent([one for one in spawns if one.parent_id == job.retry_of and one.key])
    return lease_of(job) | {"key": child.key, "handler": "h", "input": child.input}


RETRIES: Mix = {
    "command.job.retry": (14, _retry),
    "command.lease.fail for good": (8, _give_up),
    "command.lease.spawn again": (25, _spawn_again),
}
