"""Getting the writer's state ready for an erasure: ending live work, and mending shared streams."""

from tasktrail.commands.engine.chores import under_way
from tasktrail.commands.engine.unit import Unit
from tasktrail.commands.jobs import rates
from tasktrail.commands.jobs.control import cancel_family
from tasktrail.commands.tasks import instances, run_end
from tasktrail.commands.tasks.guards import record
from tasktrail.commands.trees import control as tree_control
from tasktrail.commands.trees.guards import known_tree
from tasktrail.commands.trees.replays import turns as replay_turns
from tasktrail.domain.forgetting import links
from tasktrail.domain.forgetting.plan import Plan, outdated
from tasktrail.domain.forgetting.selectors import PolicyRemoved, Rule, hold_stream
from tasktrail.domain.jobs.job import Job
from tasktrail.domain.jobs.rates import Place
from tasktrail.domain.log import chores, parking
from tasktrail.domain.tasks import contacts
from tasktrail.domain.tasks import events as tasks
from tasktrail.domain.tasks.run import Run
from tasktrail.domain.tasks.task import Task
from tasktrail.domain.trees.tree import Tree
from tasktrail.domain.usage.budgets import Budget, BudgetRemoved

_HOLDS = hold_stream("")
_OUTSIDE_IN = ("chore", "task", "replay", "run", "tree", "job", "budget", "retention")
"""In this order, nothing that has been ended can start what comes after it again."""


def live_streams(unit: Unit, plan: Plan) -> list[str]:
    for chore in under_way(unit, "batch"):
        # The other children must still be spawned, and the parts that hold them are to go.
        if (
            chores.part_stream(chore.stream, 0) in plan.streams
            and chore.subject not in plan.subjects
        ):
            raise outdated("it is in a batch that is still being spawned")
    # A hold is never ended here. It stops the erasure.
    live = (one for one in plan.streams if unit.is_live(one) and not one.startswith(_HOLDS))
    theirs = [one for one in live if links.subject_of(one) in plan.subjects]
    order = {kind: number for number, kind in enumerate(_OUTSIDE_IN)}
    return sorted(theirs, key=lambda one: (order.get(one.partition("/")[0], 0), one))


def end(unit: Unit, stream: str) -> None:
    """End what this stream has under way, unless that has ended with something else."""
    unit.is_indivisible = True
    if unit.find_live(stream, chores.Chore):
        unit.emit(stream, chores.Ended())
    elif task := unit.find_live(stream, Task):
        record(unit, task, tasks.Cancelled())
        instances.disarm(unit, task, "erased")
    elif run := unit.find_live(stream, Run):
        run_end.stop(unit, run, None)
    elif tree := unit.find_live(stream, Tree):
        tree_control.cancel_all(unit, tree, unit.principal)
    elif job := unit.find_live(stream, Job):
        cancel_family(unit, job)
    elif place := unit.find_live(stream, Place):
        rates.free(unit, place)
    elif unit.find_live(stream, Budget):
        unit.emit(stream, BudgetRemoved())
    elif unit.find_live(stream, Rule):
        unit.emit(stream, PolicyRemoved())
    elif stream.startswith("replay/"):
        replay_turns.end(unit, known_tree(unit, stream.removeprefix("replay/")), "cancelled")


def mend_shared(unit: Unit, plan: Plan) -> None:
    """Give each stream that stays, and loses events, a last event that makes up for them."""
    for stream in sorted(plan.streams - plan.subjects):
        if stream.startswith("task/") and (task := unit.find(stream, Task)):
            record(unit, task, _restated(task, stream in plan.skips))
        elif stream.startswith("contacts/") and _has_survivors(unit, plan, stream):
            unit.emit(stream, contacts.Erased(), stream.removeprefix("contacts/"))
        elif stream.startswith("file/"):
            _mend_file(unit, plan, stream)
    if parked := unit.find_live(parking.STREAM, parking.Parking):
        for parked_id in [one for one in parked.entries if one in plan.positions]:
            unit.emit(parking.STREAM, parking.Unparked(parked_id=parked_id))


def _has_survivors(unit: Unit, plan: Plan, stream: str) -> bool:
    """Also takes in the earlier marks of a directory that goes whole."""
    events = unit.events_of(stream)
    staying = [one for one in events if one.position not in plan.positions]
    if any(not isinstance(one.body, contacts.Erased) for one in staying):
        return True
    for mark in staying:
        plan.add(mark)
    return False


def _mend_file(unit: Unit, plan: Plan, stream: str) -> None:
    """Register a file again without the tags, if other work needs it."""
    events = unit.events_of(stream)
    again = [one for one in events if one.position in plan.registered_again]
    staying = [one for one in events if not plan.has(one.position)]
    if not again and staying and staying[-1] is not events[-1]:
        # A stream's last event must stay, so that its next version is known.
        again = staying[-1:]
    for event in again:
        unit.emit(stream, event.body, event.owner, restriction=event.restriction)


def _restated(task: Task, lost_skip: bool) -> tasks.Restated:
    return tasks.Restated(
        status=task.status,
        revision=task.revision,
        instances=task.instances,
        started=task.started,
        last_slot=task.last_slot,
        late_runs=task.late_runs,
        is_armed=task.armed is not None,
        lost_skip=lost_skip or None,
    )
