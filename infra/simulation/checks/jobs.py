"""Checks on jobs, their steps, their retries and their versions."""

from collections import defaultdict

from infra.simulation.checks.violations import (
    KEPT,
    ONE_END,
    ONE_STEP_RESULT,
    SAME_VERSION,
    Violation,
    require_pairs,
    require_unique,
    subjects_of,
)
from infra.simulation.history import History
from tasktrail.domain.jobs import events as jobs


def jobs_end_once(history: History) -> None:
    ends = history.named(*(kind.event_name for kind in jobs.ENDS))
    require_pairs(ONE_END, "jobs", subjects_of(history.named("job.spawned")), subjects_of(ends))


def steps_have_one_result(history: History) -> None:
    reports = history.in_rounds("job.step_completed", "job.step_failed")
    steps = [((round, one.body.key, one.body.version), one.body) for round, one in reports]
    results = (step for step, body in steps if getattr(body, "final", True))
    require_unique(ONE_STEP_RESULT, "steps", results)
    require_unique(ONE_STEP_RESULT, "attempts", ((step, body.attempt) for step, body in steps))
    for name in ("job.wait_started", "job.wait_resolved"):
        waits = ((round, one.body) for round, one in history.in_rounds(name))
        require_unique(
            ONE_STEP_RESULT,
            name,
            ((at, one.key) for at, one in waits if one.kind not in ("retry", "delay")),
        )


def retries_keep_their_steps(history: History) -> None:
    """A retry keeps the steps of the failed job's last round, except for abandoned ones."""
    done: dict[str, list[str]] = defaultdict(list)
    kept: dict[str, list[str]] = defaultdict(list)
    dropped: set[tuple[str, str]] = set()
    claimed: set[str] = set()
    names = ("step_completed", "outcome_kept", "continued", "call_abandoned", "claimed")
    for one in history.named(*(f"job.{name}" for name in names)):
        match body := one.body:
            case jobs.Claimed():
                claimed.add(one.subject)
            case jobs.Continued():
                done[one.subject] = []
            case jobs.CallAbandoned(call="step") if one.subject not in claimed:
                dropped.add((one.subject, body.key))
            case jobs.StepCompleted() | jobs.Kept(kind="step", error=None):
                if body.key in done[one.subject]:
                    raise Violation(KEPT, f"{one.stream} has done {body.key!r} again")
                done[one.subject].append(body.key)
                if isinstance(body, jobs.Kept):
                    kept[one.subject].append(body.key)
    retries = [one for one in history.named("job.spawned") if one.body.retry_of]
    require_unique(KEPT, "retried twice", (one.body.retry_of for one in retries))
    for retry in retries:
        before = [key for key in done[retry.body.retry_of] if (retry.subject, key) not in dropped]
        mine = kept[retry.subject]
        expected = before[: len(mine)] if retry.body.from_step else before
        if mine != expected or retry.body.from_step in mine:
            raise Violation(KEPT, f"{retry.stream} has kept {mine} of {before}")


def jobs_stay_with_their_version(history: History) -> None:
    """A job changes its version only if it is moved, or has nothing to replay."""
    pinned: dict[str, str] = {}
    for one in history.named("job.claimed", "job.moved", "job.continued", "job.lease_expired"):
        match body := one.body:
            case jobs.Moved():
                pinned[one.subject] = body.handler_version
            case jobs.Continued() | jobs.LeaseExpired(never_started=True):
                pinned.pop(one.subject, None)
            case jobs.Claimed(handler_version=version):
                if pinned.setdefault(one.subject, version) != version:
                    raise Violation(SAME_VERSION, f"{one.stream} went to version {version}")
