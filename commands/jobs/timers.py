"""What happens to a waiting job when its time comes."""

from tasktrail.commands.jobs.lifecycle import resolve
from tasktrail.commands.unit import Unit


def fire(unit: Unit, job_id: str) -> None:
    job = unit.known_job(job_id)
    assert job.wait
    unit.cause = job.wait.position
    resolve(unit, job, "timed_out" if job.wait.kind == "signal" else "elapsed")
