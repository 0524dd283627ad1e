"""Reserving for a model call inside a step that is already running, and so cannot suspend."""

from tasktrail.commands.engine import declare
from tasktrail.commands.engine.requests import Reply
from tasktrail.commands.engine.unit import Unit
from tasktrail.commands.jobs.guards import LEASE_HOLDER, LeaseCommand
from tasktrail.commands.usage import admission, waiting
from tasktrail.commands.usage.reserving import PlannedCall
from tasktrail.domain.jobs.events import ReservationEnded
from tasktrail.domain.jobs.job import Job, call_key
from tasktrail.domain.usage.budgets import EXHAUSTED
from tasktrail.domain.wire.errors import TasktrailError
from tasktrail.domain.wire.messages import Done, Name, Result

VERSION = "inner"
"""In place of a step's version, for a reservation that is not a step's."""


class TakeRoom(PlannedCall, LeaseCommand):
    """Reserve in the job's budgets if there is room now. `key` is any name that is new.

    It never waits, and an exhausted budget refuses it whatever its `on_exhausted`. To settle it,
    send `lease.record_usage` with this key as `step_key` and `step_run`, and the `step_version`
    `inner`.
    """

    key: Name


class RoomTaken(Result):
    """If `granted` is false, other calls have reserved the room. Ask again shortly."""

    granted: bool
    budgeted: bool


class GiveRoomBack(LeaseCommand):
    """End a reservation of `lease.take_room` for a call that has used nothing."""

    key: Name


@declare.command("lease.take_room", who=LEASE_HOLDER, returns=RoomTaken)
def take_room(unit: Unit, command: TakeRoom, job: Job) -> Reply:
    if job.reservation(call_key("step", command.key, VERSION)):
        return {"granted": True, "budgeted": True}
    demand, place = command.demand(), unit.position + 1
    verdict = admission.decide(unit, job, demand, place, {})
    if isinstance(verdict, TasktrailError):
        raise verdict
    if isinstance(verdict, admission.Stop):
        if verdict.turn.exhausted:
            raise TasktrailError("conflict", verdict.explanation, reason=EXHAUSTED)
        return {"granted": False, "budgeted": True}
    if verdict.amounts:
        waiting.grant(unit, job, command.key, VERSION, demand, place, verdict)
    return {"granted": True, "budgeted": bool(verdict.amounts)}


@declare.command("lease.give_room_back", who=LEASE_HOLDER, returns=Done)
def give_room_back(unit: Unit, command: GiveRoomBack, job: Job) -> Reply:
    if job.reservation(call_key("step", command.key, VERSION)):
        unit.record(job, ReservationEnded(key=command.key, version=VERSION))
    return {}
