"""The jobs that work for an open call, and the signals that they wait for."""

from collections.abc import Iterator

from tasktrail.commands.engine.unit import Unit
from tasktrail.domain.jobs.job import Job, Wait
from tasktrail.domain.trees.node import job_id_of
from tasktrail.domain.trees.tree import Tree


def jobs_of(unit: Unit, tree: Tree, node_id: str) -> Iterator[Job]:
    """The call's job, if it has not ended, and then those under it."""
    if tree.calls[node_id].state == "started":
        yield from map(unit.known_job, unit.index.families.subtree(job_id_of(tree.id, node_id)))


def awaited_signal(unit: Unit, tree: Tree, node_id: str) -> Wait | None:
    waits = (wait for job in jobs_of(unit, tree, node_id) for wait in job.open_waits)
    return next((wait for wait in waits if wait.kind == "signal"), None)
