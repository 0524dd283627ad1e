"""Charging budgets for a model call that was sent, and whose usage will never be recorded."""

from tasktrail.commands.engine.unit import Unit
from tasktrail.domain.log.events import Event, StatelessAggregate
from tasktrail.domain.usage import budgets, requests


def charge_lost_calls(unit: Unit, lease_ended: Event) -> None:
    """The provider may bill the whole of such a call, so it is charged all that it has reserved.

    A request is recorded before it is sent. So a reservation with none after it has cost nothing,
    unless it has said that its request would go unrecorded.
    """
    live_budgets = unit.index.budgets.by_id
    if not live_budgets:
        return
    job = unit.known_job(lease_ended.subject)
    if not job.unsettled or job.unsettled_version != lease_ended.version:
        return
    sent = unit.find(requests.stream(job.id), StatelessAggregate)
    last_request = unit.event(requests.stream(job.id), sent.version).position if sent else 0
    for held in job.unsettled:
        was_sent = held.demand.unrecorded or held.position < last_request
        for budget_id, amount in held.amounts.items():
            if amount and was_sent and budget_id in live_budgets:
                unit.emit(budgets.stream(budget_id), budgets.BudgetCharged(amount=amount))
