"""What follows when a job ends. Each looks at state, so it is safe to run late or twice."""

from tasktrail.commands.engine.unit import Unit
from tasktrail.commands.jobs.lifecycle import settle_join
from tasktrail.domain.jobs import events as e
from tasktrail.domain.jobs.joins import is_decisive
from tasktrail.domain.log.events import Event


def wake_waiters(unit: Unit, ended: Event) -> None:
    joins = unit.index.joins
    status = e.ENDS[type(ended.body)]
    for join in list(joins.waiters(ended.subject)):
        waiter = unit.known_job(join.job_id)
        wait = waiter.waits[join.asked]
        # Judging costs O(n), so it is done only when the verdict is certain to be in.
        if not joins.unfinished[join] or is_decisive(wait.condition, wait.failure_policy, status):
            settle_join(unit, waiter, wait)


def admit_from_batch(unit: Unit, ended: Event) -> None:
    job = unit.known_job(ended.subject)
    if job.batch_id is None or job.max_concurrency is None:
        return
    while sibling_id := unit.index.batches.next_to_admit(job.batch_id, job.max_concurrency):
        sibling = unit.known_job(sibling_id)
        admitted = unit.record(sibling, e.Admitted())
        if not sibling.waits:
            unit.record(sibling, e.Queued(), admitted)
