"""The reactions to a job's end. Each checks the current state, so it can run late or twice."""

from tasktrail.commands.engine.unit import Unit
from tasktrail.commands.jobs import dooming, joining
from tasktrail.commands.jobs.lifecycle import settle_join
from tasktrail.domain import limits
from tasktrail.domain.jobs import events as e
from tasktrail.domain.jobs.joins import is_decisive
from tasktrail.domain.log.events import Event


def wake_waiters(unit: Unit, ended: Event) -> None:
    joins = unit.index.joins
    status = e.ENDS[type(ended.body)]
    for join in list(joins.waiters(ended.subject)):
        if dooming.doom_of(unit, join.job_id):
            continue
        waiter = unit.known_job(join.job_id)
        wait = waiter.waits[join.asked]
        # Settling looks at every dependency, so do it only when it is sure to resolve the join.
        if not joins.unfinished[join] or is_decisive(wait.condition, wait.failure_policy, status):
            is_large = len(wait.dependencies) > limits.SLICE_ITEMS
            witnesses = joining.witnesses_of_end(unit, join, ended) if is_large else None
            settle_join(unit, waiter, wait, witnesses)


def admit_from_batch(unit: Unit, ended: Event) -> None:
    job = unit.known_job(ended.subject)
    if job.batch_id is None or job.max_concurrency is None:
        return
    batches = unit.index.batches
    while sibling_id := batches.first_held(job.batch_id):
        # The tries of a parent share its batch, and each may have given its children another limit.
        sibling = unit.known_job(sibling_id)
        assert sibling.max_concurrency
        is_full = batches.is_full(job.batch_id, sibling.max_concurrency)
        if is_full or dooming.doom_of(unit, sibling_id):
            return
        admitted = unit.record(sibling, e.Admitted())
        if not sibling.waits:
            unit.record(sibling, e.Queued(), admitted)
