"""The four joins. They look at the state of the dependencies, never at their arrival."""

from collections.abc import Sequence
from typing import NamedTuple

from tasktrail.domain.jobs.events import Condition, FailurePolicy, Status
from tasktrail.domain.jobs.job import Job


class Verdict(NamedTuple):
    ok: bool
    decided_by: str | None = None
    """The winner of `any`, or the job whose end failed the join."""


# (condition, failure policy): the ends that settle the join alone, whatever the others do
_DECISIVE: dict[tuple[Condition, FailurePolicy], tuple[Status, ...]] = {
    ("all", "require_success"): ("failed", "cancelled"),
    ("all", "all_settled"): (),
    ("any", "require_success"): ("succeeded",),
    ("any", "all_settled"): ("succeeded", "failed", "cancelled"),
}


def is_decisive(condition: Condition, policy: FailurePolicy, status: Status) -> bool:
    return status in _DECISIVE[condition, policy]


def judge(condition: Condition, policy: FailurePolicy, jobs: Sequence[Job]) -> Verdict | None:
    """The join's verdict, or None while it is open. "First" means first in the log."""
    decisive = [job for job in jobs if is_decisive(condition, policy, job.status)]
    if decisive:
        return Verdict(condition == "any", min(decisive, key=_end).id)
    if any(job.live for job in jobs):
        return None
    if condition == "all":
        return Verdict(True)
    return Verdict(False, max(jobs, key=_end).id)


def _end(job: Job) -> int:
    return job.status_position
