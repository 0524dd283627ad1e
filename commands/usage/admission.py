"""Deciding whether a model call may go ahead, has to wait, or is refused.

A call takes its budgets in one order, the narrowest first, as one would take locks. It stands in
the line of each budget up to the first that has no room for it. Lines are ordered by when a call
first waited. So the oldest call waits only for calls that are under way, a large call is not
overtaken for ever, and one customer's backlog does not stand in the line of a wider budget.

A call for which a budget has too little left, even without reservations, stands in no line. It must
not hold up smaller calls until the period ends.
"""

import shlex
from dataclasses import dataclass

from tasktrail.commands.engine.unit import Unit
from tasktrail.commands.usage.coverage import budgets_of
from tasktrail.domain.jobs.events import BudgetTurn, Demand
from tasktrail.domain.jobs.job import Job
from tasktrail.domain.usage.budgets import EXHAUSTED, NO_PRICE, Budget
from tasktrail.domain.wire import times
from tasktrail.domain.wire.errors import TasktrailError


@dataclass(frozen=True)
class Go:
    amounts: dict[str, int]
    """What to reserve in each budget. It is empty if no budget applies."""


@dataclass(frozen=True)
class Stop:
    turn: BudgetTurn
    explanation: str
    until: int | None = None


def decide(
    unit: Unit, job: Job, demand: Demand, place: int, held: dict[str, int]
) -> Go | Stop | TasktrailError:
    """`place` is the call's place in every line, and `held` what it has reserved already."""
    budgets = budgets_of(unit, job)
    needs: dict[str, int] = {}
    for budget in budgets:
        if (need := _need(unit, budget, demand)) is None:
            return _no_price(budget, demand.model)
        needs[budget.id] = need

    exhausted = [one for one in budgets if one.spent(unit.now) + needs[one.id] > one.limit]
    if failing := next((one for one in exhausted if one.on_exhausted == "fail"), None):
        return _refusal(unit, failing, needs[failing.id])
    if exhausted:
        budget = exhausted[0]
        turn = BudgetTurn(demand=demand, place=place, budget_ids=[budget.id], exhausted=True)
        return _wait_for_more(unit, budget, needs[budget.id], turn)

    lines = []
    for budget in budgets:
        lines.append(budget.id)
        if _is_held_up(unit, budget, needs[budget.id], place, held):
            turn = BudgetTurn(demand=demand, place=place, budget_ids=lines, exhausted=False)
            return Stop(turn, f"other calls have reserved what is left of {_named(budget)}")
    return Go(needs)


def _need(unit: Unit, budget: Budget, demand: Demand) -> int | None:
    if budget.measure == "tokens":
        return demand.input_tokens + demand.output_tokens
    return highest_cost(unit, demand)


def highest_cost(unit: Unit, demand: Demand) -> int | None:
    if rates := unit.index.budgets.prices.get(demand.model):
        return rates.highest_cost(demand.input_tokens, demand.output_tokens)
    return demand.cost_nanos


def _is_held_up(unit: Unit, budget: Budget, need: int, place: int, held: dict[str, int]) -> bool:
    index = unit.index.budgets
    by_others = index.reserved[budget.id] - held.get(budget.id, 0)
    if budget.spent(unit.now) + by_others + need > budget.limit:
        return True
    first = index.first_in_line(budget.id)
    return first is not None and index.turns[first].place < place and budget.id not in held


def _named(budget: Budget) -> str:
    period = {"day": "daily ", "month": "monthly ", "total": ""}[budget.per]
    measure = "token" if budget.measure == "tokens" else "cost"
    return f"the {period}{measure} budget for {budget.covers} ({budget.id})"


def _room_at(unit: Unit, budget: Budget, need: int) -> int | None:
    """When the next period begins, if the call would fit then."""
    return budget.period(unit.now)[1] if need <= budget.limit else None


def _remedy(budget: Budget, room_at: int | None) -> str:
    who = "an admin" if budget.by_admin else budget.owner
    raising = f"{who} can raise it with `tasktrail budget set`"
    if room_at is None:
        return raising
    return f"it starts again at {times.to_datetime(room_at):%Y-%m-%d %H:%M} UTC, or {raising}"


def _wait_for_more(unit: Unit, budget: Budget, need: int, turn: BudgetTurn) -> Stop:
    # The text stays for as long as the wait, so it has no figure that may change meanwhile.
    room_at = _room_at(unit, budget, need)
    problem = f"{_named(budget)} has too little left for this call"
    return Stop(turn, f"{problem}; {_remedy(budget, room_at)}", room_at)


def _refusal(unit: Unit, budget: Budget, need: int) -> TasktrailError:
    message = (
        f"{_named(budget)} is exhausted: it has used {budget.spell(budget.spent(unit.now))} of "
        f"{budget.spell(budget.limit)}, and this call needs up to {budget.spell(need)}; "
        f"{_remedy(budget, _room_at(unit, budget, need))}"
    )
    return TasktrailError("conflict", message, reason=EXHAUSTED)


def _no_price(budget: Budget, model: str) -> TasktrailError:
    message = (
        f"model {model!r} has no price, so {_named(budget)} cannot count its calls; an admin sets "
        f"one with `tasktrail price set {shlex.quote(model)} --input USD --output USD`"
    )
    return TasktrailError("conflict", message, reason=NO_PRICE)
