"""What happens when the time of a task, a waiting job, or a call without a tool has come."""

from tasktrail.commands.jobs.lifecycle import resolve
from tasktrail.commands.tasks import firing
from tasktrail.commands.trees import starting
from tasktrail.commands.unit import Unit, World
from tasktrail.domain.tasks.task import Task
from tasktrail.domain.trees import node

_PREFETCHED = 1_000


def prefetch(world: World) -> None:
    """Many tasks are due on the hour, and one round trip can bring all their definitions."""
    due = map(world.state.live.get, world.index.timers.up_to(world.now, _PREFETCHED))
    world.state.prefetch((one.stream, one.defined) for one in due if isinstance(one, Task))


def fire(unit: Unit, stream: str) -> None:
    if isinstance(task := unit.world.state.live.get(stream), Task):
        firing.on_timer(unit, task)
        return
    if place := node.called_at(stream):
        starting.try_again(unit, *place)
        return
    job = unit.known_job(stream.partition("/")[2])
    assert job.wait
    unit.cause = job.wait.position
    resolve(unit, job, "timed_out" if job.wait.kind == "signal" else "elapsed")
