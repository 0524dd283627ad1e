"""Finding the budgets that apply to a job.

A budget covers some work and all that this work starts. So a job cannot get out from under one by
giving a child other tags, another owner or a tree of its own, or by executing a task.
"""

from tasktrail.commands.engine.unit import Unit
from tasktrail.commands.trees.guards import known_tree
from tasktrail.domain.jobs.job import Job
from tasktrail.domain.tasks import run
from tasktrail.domain.trees import node
from tasktrail.domain.usage.budgets import Budget
from tasktrail.domain.usage.lineage import Lineage, below


def budgets_of(unit: Unit, job: Job) -> list[Budget]:
    """The budgets that cover the job, the narrowest first."""
    index = unit.index.budgets
    return index.covering(_lineage_of(unit, job)) if index.by_id else []


def _lineage_of(unit: Unit, job: Job) -> Lineage:
    known = unit.lineages
    path: list[tuple[Job, str | None]] = []
    job_id: str | None = job.id
    while job_id and job_id not in known:
        one = unit.known_job(job_id)
        place = None if one.parent_id else node.called_at(one.origin)
        path.append((one, place[0] if place else None))
        job_id = known_tree(unit, place[0]).parent_job_id if place else one.parent_id
        job_id = job_id or _job_behind_run(unit, one)
    lineage = known[job_id] if job_id else None
    for one, tree_id in reversed(path):
        lineage = known[one.id] = below(lineage, one.owner, one.tags, tree_id)
    assert lineage
    return lineage


def _job_behind_run(unit: Unit, job: Job) -> str | None:
    """If the job works for a run that another job has asked for, the id of that one."""
    key = run.key_in(job.scope or job.origin)
    found = unit.find(run.stream(key), run.Run) if key else None
    return found.parent_job_id if found else None
