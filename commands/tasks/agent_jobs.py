"""The jobs in which a language model summarizes, reviews or interrupts a run.

Each is spawned only if a worker has registered its handler.
"""

from typing import Any

from tasktrail.commands.engine.unit import Unit
from tasktrail.commands.jobs import new_jobs
from tasktrail.commands.jobs.new_jobs import NewJob
from tasktrail.domain.jobs.job import derived_id
from tasktrail.domain.tasks.run import Run
from tasktrail.domain.trees import agent
from tasktrail.domain.trees.tree import Tree


def summary_id(run: Run, tree: Tree) -> str:
    """The id includes the tree's size, since a tree that goes on again needs a new summary."""
    return derived_id("run summary", run.key, str(tree.size))


def summarize(unit: Unit, run: Run, tree: Tree) -> bool:
    """Spawn the summary's job, and return whether there is one.

    If there is, the run must stay open until that job ends, because an ended run cannot be changed.
    """
    if tree.entry_node != agent.ENTRY_NODE or not unit.handler(agent.SUMMARIZE):
        return False
    if not unit.job(summary_id(run, tree)):
        _spawn(unit, run, summary_id(run, tree), agent.SUMMARIZE, {"node_id": tree.answer})
    return True


def review(unit: Unit, run: Run, tree: Tree) -> None:
    if tree.entry_node == agent.ENTRY_NODE and unit.handler(agent.REVIEW):
        _spawn(unit, run, derived_id("run review", run.key), agent.REVIEW, {"node_id": tree.tip})


def classify(unit: Unit, run: Run, message: str) -> None:
    """Ask the model whether an interjection means "stop".

    The run already has the message, so nothing is lost if this job fails.
    """
    if unit.handler(agent.CLASSIFY):
        _spawn(unit, run, unit.new_id(), agent.CLASSIFY, {"run_key": run.key, "message": message})


def _spawn(unit: Unit, run: Run, job_id: str, handler: str, input: dict[str, Any]) -> None:
    # The classifier is not part of the run, since it must work while the run is paused, and may
    # stop the run.
    scope = None if handler == agent.CLASSIFY else run.stream
    spawned = new_jobs.describe(
        unit, handler, spawned_by=run.owner, input=input, origin=run.stream, scope=scope
    )
    new_jobs.spawn(unit, NewJob(job_id, spawned, run.owner, run.tags))
