"""What happens when the time of a waiting job, or of a call without a tool, has come."""

from tasktrail.commands.jobs.lifecycle import resolve
from tasktrail.commands.trees import starting
from tasktrail.commands.unit import Unit
from tasktrail.domain.trees import node


def fire(unit: Unit, stream: str) -> None:
    if place := node.called_at(stream):
        starting.try_again(unit, *place)
        return
    job = unit.known_job(stream.partition("/")[2])
    assert job.wait
    unit.cause = job.wait.position
    resolve(unit, job, "timed_out" if job.wait.kind == "signal" else "elapsed")
