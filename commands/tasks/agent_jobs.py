"""The jobs by which a language model helps with a run, if any worker offers them."""

from typing import Any

from tasktrail.commands.engine.unit import Unit
from tasktrail.commands.jobs import new_jobs
from tasktrail.commands.jobs.new_jobs import NewJob
from tasktrail.domain.jobs.job import derived_id
from tasktrail.domain.tasks.run import Run
from tasktrail.domain.trees import agent
from tasktrail.domain.trees.tree import Tree


def summary_id(run: Run, tree: Tree) -> str:
    """An interjection can make the tree go on, and then this summary is not the last."""
    return derived_id("run summary", run.key, str(tree.size))


def summarize(unit: Unit, run: Run, tree: Tree) -> bool:
    """True if the run is to end with that job, since an ended instance never changes."""
    if tree.entry_node != agent.ENTRY_NODE or not unit.handler(agent.SUMMARIZE):
        return False
    if not unit.job(summary_id(run, tree)):
        _spawn(unit, run, summary_id(run, tree), agent.SUMMARIZE, {"node_id": tree.answer})
    return True


def review(unit: Unit, run: Run, tree: Tree) -> None:
    if tree.entry_node == agent.ENTRY_NODE and unit.handler(agent.REVIEW):
        _spawn(unit, run, derived_id("run review", run.key), agent.REVIEW, {"node_id": tree.tip})


def classify(unit: Unit, run: Run, message: str) -> None:
    """The message has been passed on already, so a failure here loses nothing."""
    if unit.handler(agent.CLASSIFY):
        _spawn(unit, run, unit.new_id(), agent.CLASSIFY, {"run_key": run.key, "message": message})


def _spawn(unit: Unit, run: Run, job_id: str, handler: str, input: dict[str, Any]) -> None:
    # The classifier stands outside the run, which may be paused, and which it may stop.
    scope = None if handler == agent.CLASSIFY else run.stream
    spawned = new_jobs.describe(
        unit, handler, spawned_by=run.owner, input=input, origin=run.stream, scope=scope
    )
    new_jobs.spawn(unit, NewJob(job_id, spawned, run.owner, run.tags))
