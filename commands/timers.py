"""Firing the timer of a task, a job's wait, a call without its tool, or a rate limit's place."""

from collections.abc import Iterable

from tasktrail.commands.engine.index.index import UNCLAIMED
from tasktrail.commands.engine.unit import Unit
from tasktrail.commands.jobs import dooming, rates
from tasktrail.commands.jobs.lifecycle import resolve
from tasktrail.commands.tasks import firing
from tasktrail.commands.trees import call_jobs
from tasktrail.commands.usage import waiting
from tasktrail.domain.jobs.rates import Place
from tasktrail.domain.tasks.task import Task
from tasktrail.domain.trees import node


def prepare(unit: Unit, timers: Iterable[str]) -> None:
    """Load what is due, and the tasks' definitions, in few round trips."""
    timers = list(timers)
    unit.load(timer.partition("#")[0] for timer in timers if not node.called_at(timer))
    tasks = (unit.find_live(timer, Task) for timer in timers)
    unit.load_events((task.stream, task.definition_version) for task in tasks if task)


def fire(unit: Unit, timer: str) -> None:
    if task := unit.find_live(timer, Task):
        firing.on_timer(unit, task)
        return
    if taken := unit.find_live(timer, Place):
        unit.cause = taken.position
        rates.free(unit, taken)
        return
    if place := node.called_at(timer):
        call_jobs.try_again(unit, *place)
        return
    job_id, _, asked = timer.partition("/")[2].partition("#")
    job = unit.known_job(job_id)
    if dooming.cancel_if_doomed(unit, job):
        return
    if asked == UNCLAIMED:
        waiting.take_back_unclaimed(unit, job)
        return
    wait = job.waits[int(asked)]
    unit.cause = wait.position
    if wait.kind == "budget":
        waiting.reconsider(unit, job, wait)
    else:
        resolve(unit, job, wait, "timed_out" if wait.kind == "signal" else "elapsed")
