"""What happens when the time of a task, a waiting job, or a call without a tool has come."""

from tasktrail.commands.engine.unit import Unit, World
from tasktrail.commands.jobs.lifecycle import resolve
from tasktrail.commands.tasks import firing
from tasktrail.commands.trees import call_jobs
from tasktrail.domain.tasks.task import Task
from tasktrail.domain.trees import node

_PREFETCHED = 1_000


def prefetch(world: World) -> None:
    """Many tasks are due on the hour, and one round trip can bring all their definitions."""
    due = map(world.state.live.get, world.index.timers.up_to(world.now, _PREFETCHED))
    world.state.prefetch((one.stream, one.defined) for one in due if isinstance(one, Task))


def subject(timer: str) -> str:
    """The stream that a timer belongs to. A job has one timer for each wait."""
    return timer.partition("#")[0]


def fire(unit: Unit, timer: str) -> None:
    if isinstance(task := unit.world.state.live.get(timer), Task):
        firing.on_timer(unit, task)
        return
    if place := node.called_at(timer):
        call_jobs.try_again(unit, *place)
        return
    job_id, _, asked = timer.partition("/")[2].partition("#")
    job = unit.known_job(job_id)
    wait = job.waits[int(asked)]
    unit.cause = wait.position
    resolve(unit, job, wait, "timed_out" if wait.kind == "signal" else "elapsed")
