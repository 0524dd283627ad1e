"""Deciding a join: a wait for all or any of some jobs, which must succeed or only end.

The verdict depends only on how and when those jobs ended, and not on when the waiter hears of it.
"""

from collections.abc import Sequence
from typing import NamedTuple

from tasktrail.domain.jobs.events import Condition, FailurePolicy, Status
from tasktrail.domain.jobs.job import Job


class Verdict(NamedTuple):
    ok: bool
    decided_by: str | None = None
    """The winner of `any`, or the job whose end failed the join."""


# For each condition and failure policy: the statuses with which one job decides the whole join.
_DECISIVE: dict[tuple[Condition, FailurePolicy], tuple[Status, ...]] = {
    ("all", "require_success"): ("failed", "cancelled"),
    ("all", "all_settled"): (),
    ("any", "require_success"): ("succeeded",),
    ("any", "all_settled"): ("succeeded", "failed", "cancelled"),
}


def is_decisive(condition: Condition, policy: FailurePolicy, status: Status) -> bool:
    return status in _DECISIVE[condition, policy]


def judge(condition: Condition, policy: FailurePolicy, jobs: Sequence[Job]) -> Verdict | None:
    """Return the verdict, or None while the join is open. The earliest deciding end wins."""
    decisive = [job for job in jobs if is_decisive(condition, policy, job.status)]
    if decisive:
        return Verdict(condition == "any", min(decisive, key=_end_position).id)
    if any(job.live for job in jobs):
        return None
    if condition == "all":
        return Verdict(True)
    return Verdict(False, max(jobs, key=_end_position).id)


def _end_position(job: Job) -> int:
    return job.status_position
