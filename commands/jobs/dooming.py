"""Cancelling more jobs than fit in one commit.

The jobs that are left for later slices are *doomed*. A doomed job is still live, but it is not
claimed, admitted or failed by a dependency. Whatever would move it cancels it, or leaves it alone.
"""

from collections.abc import Callable, Sequence
from itertools import islice

from tasktrail.commands.engine import chores
from tasktrail.commands.engine.slices import slices
from tasktrail.commands.engine.unit import Unit
from tasktrail.domain import limits
from tasktrail.domain.jobs import events as e
from tasktrail.domain.jobs.job import Job, stream
from tasktrail.domain.log.chores import Advanced, Begun, Chore, Doomed, Overruled


def doom_of(unit: Unit, job_id: str) -> Chore | None:
    """The chore that is about to cancel this job."""
    if not unit.index.chores.live:
        return None
    return next((one for one in chores.under_way(unit, "cancel") if job_id in one.doomed), None)


def cancel_if_doomed(unit: Unit, job: Job) -> bool:
    chore = doom_of(unit, job.id) if job.live else None
    if chore:
        unit.on_behalf_of(chore.principal, chore.command, chore.cause).record(job, e.Cancelled())
    return chore is not None


def not_yet_doomed(unit: Unit, job_ids: list[str]) -> list[str]:
    """Leave out the jobs that an earlier cancel has doomed, and have the reply wait for that."""
    for chore in [] if unit.is_indivisible else chores.under_way(unit, "cancel"):
        others = [one for one in job_ids if one not in chore.doomed]
        if len(others) < len(job_ids):
            unit.awaited += (chore.stream,)
        job_ids = others
    return job_ids


def split(unit: Unit, job_ids: list[str]) -> tuple[list[str], list[str]]:
    """The jobs to cancel in this unit, and those to doom. A running job cannot be held back."""
    if len(job_ids) <= limits.SLICE_ITEMS or unit.is_indivisible:
        return job_ids, []
    running, trees = set(unit.index.leases.running()), unit.index.started_trees.sizes()
    # The calls of a job's tree go on until the job is cancelled, so such jobs come first.
    others = sorted((one for one in job_ids if one not in running), key=trees.__contains__)
    with_trees = [one for one in others if one in trees]
    now = [one for one in job_ids if one in running] + with_trees[: limits.SLICE_ITEMS]
    return now, with_trees[limits.SLICE_ITEMS :] + others[: len(others) - len(with_trees)]


def doom(unit: Unit, subject: str, owner: str, job_ids: Sequence[str]) -> None:
    if job_ids:
        chore = chores.begin(unit, subject, Begun(kind="cancel", for_owner=owner, parts=0))
        for some in slices(job_ids):
            unit.emit(chore.stream, Doomed(job_ids=list(some)))


def cancel_slice(unit: Unit, chore: Chore) -> Advanced:
    job_ids = list(islice(chore.doomed, limits.SLICE_ITEMS))
    live = [one for one in job_ids if unit.is_live(stream(one))]
    unit.load_jobs(live)
    for job_id in live:
        unit.record(unit.known_job(job_id), e.Cancelled())
    return Advanced(cancelled=len(job_ids))


def unfinished_batches(unit: Unit, is_reached: Callable[[Job], bool]) -> list[Chore]:
    """The batches that are still being spawned, by a parent that a cancel reaches."""
    return [
        chore
        for chore in chores.under_way(unit, "batch")
        if is_reached(unit.known_job(chore.subject.removeprefix("job/")))
    ]


def overrule(unit: Unit, batches: list[Chore]) -> None:
    for chore in batches:
        unit.awaited += (chore.stream,)
        if not chore.overruled_by:
            unit.emit(chore.stream, Overruled())
