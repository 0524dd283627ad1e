"""Steps that wait for room in a budget.

Only a call that can go ahead is woken, and its room is reserved at that moment. So nobody can take
the room while the job is on its way to a worker, and the end of a call wakes no crowd.
"""

from collections.abc import Iterable

from tasktrail.commands.engine.index.joins import WaitId
from tasktrail.commands.engine.unit import Unit
from tasktrail.commands.jobs import lifecycle
from tasktrail.commands.usage import admission
from tasktrail.domain.jobs import events as e
from tasktrail.domain.jobs.job import Job, Wait
from tasktrail.domain.log.events import Event
from tasktrail.domain.usage.prices import PriceRemoved, PriceSet


def grant(
    unit: Unit, job: Job, key: str, version: str, demand: e.Demand, place: int, go: admission.Go
) -> Event:
    reserved = e.BudgetReserved(
        key=key, version=version, demand=demand, place=place, amounts=go.amounts
    )
    return unit.record(job, reserved)


def begin(unit: Unit, job: Job, key: str, version: str, stop: admission.Stop) -> None:
    started = e.WaitStarted(
        kind="budget",
        key=key,
        fingerprint=version,
        until=stop.until,
        prompt=stop.explanation,
        subject=stop.turn.budget_ids[-1],
        turn=stop.turn,
    )
    unit.record(job, started)


def reconsider(unit: Unit, job: Job, wait: Wait) -> None:
    """Decide a waiting call again. If it still waits for the same thing, nothing is recorded."""
    turn, key, version = wait.turn, wait.key, wait.fingerprint
    assert turn and key and version
    verdict = admission.decide(unit, job, turn.demand, turn.place, {})
    if isinstance(verdict, admission.Stop):
        if (verdict.turn, verdict.until) != (turn, wait.until):
            unit.record(job, lifecycle.resolution(wait, "reconsidered"))
            begin(unit, job, key, version, verdict)
        return
    # A job that cannot run now would only keep the room from others. It asks again when it runs,
    # and so does a job that is to be refused.
    can_run = not (job.paused or job.backing_off)
    if isinstance(verdict, admission.Go) and verdict.amounts and can_run:
        reserved = grant(unit, job, key, version, turn.demand, turn.place, verdict)
        lifecycle.resolve(unit, job, wait, "granted", cause=reserved)
    else:
        lifecycle.resolve(unit, job, wait, "reconsidered")


def take_back_unclaimed(unit: Unit, job: Job) -> None:
    """End the reservations of a job that no worker has come for. It asks again when one does."""
    for reservation in list((job.reservations or {}).values()):
        unit.cause = reservation.position
        unit.record(job, e.ReservationEnded(key=reservation.key, version=reservation.version))


# Reactions


def serve_budget_lines(unit: Unit, event: Event) -> None:
    """A reservation or a wait may have ended. Whoever leaves a line has it served again."""
    index = unit.index.budgets
    while index.unserved:
        budget_id, _ = index.unserved.popitem()
        if first := index.first_in_line(budget_id):
            _reconsider_all(unit, [first])


def reconsider_for_budget(unit: Unit, changed: Event) -> None:
    _reconsider_all(unit, unit.index.budgets.waiting_for(changed.subject))


def reconsider_for_price(unit: Unit, changed: Event) -> None:
    assert isinstance(changed.body, PriceSet | PriceRemoved)
    model, turns = changed.body.model, unit.index.budgets.turns
    _reconsider_all(unit, [one for one, turn in turns.items() if turn.demand.model == model])


def _reconsider_all(unit: Unit, waiters: Iterable[WaitId]) -> None:
    turns = unit.index.budgets.turns
    for job_id, asked in sorted(waiters, key=lambda one: turns[one].place):
        job = unit.known_job(job_id)
        reconsider(unit, job, job.waits[asked])
