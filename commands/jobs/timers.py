"""What happens to a job when its time comes."""

from tasktrail.commands.jobs.lifecycle import fail_attempt, resolve
from tasktrail.commands.unit import Unit
from tasktrail.domain.jobs.retry import Failure


def fire(unit: Unit, job_id: str) -> None:
    job = unit.known_job(job_id)
    if job.lease:
        unit.cause = job.lease.token
        message = f"the job ran for longer than its timeout of {job.timeout_s:g} s"
        fail_attempt(unit, job, Failure(code="timeout", message=message, retryable=True))
    else:
        assert job.wait
        unit.cause = job.wait.position
        resolve(unit, job, "timed_out" if job.wait.kind == "signal" else "elapsed")
