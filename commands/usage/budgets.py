"""Setting, listing and removing budgets."""

from collections.abc import Iterator
from itertools import product
from typing import get_args

from tasktrail.commands.engine import declare
from tasktrail.commands.engine.requests import Reply
from tasktrail.commands.engine.unit import Unit
from tasktrail.commands.trees.guards import changeable_tree
from tasktrail.domain import limits
from tasktrail.domain.access.who import ANY_READER, Who
from tasktrail.domain.log.restrictions import Restriction
from tasktrail.domain.usage import budgets
from tasktrail.domain.usage.budgets import Budget, BudgetInfo, Coverage
from tasktrail.domain.wire import money, times
from tasktrail.domain.wire.errors import TasktrailError
from tasktrail.domain.wire.messages import (
    Command,
    Count,
    ListQuery,
    Message,
    Name,
    Page,
    Party,
    Result,
    Tags,
)
from tasktrail.domain.wire.paging import page

_SETTER = Who(description="An owner for its own work, or an admin", admits_strangers=True)
_REMOVER = Who(description="An admin, or the owner unless an admin has set the budget")


class _Work(Message):
    tree_id: Name | None = None
    owner: Party | None = None
    tags: Tags | None = None


class SetBudget(_Work, Command):
    """Limit the `tokens`, or the `cost` in US dollars, of a tree, an owner or some tags.

    `tags` cover the work of `owner`. Without one they cover the caller's work, or everyone's if the
    caller is an admin. A new budget counts from now. Setting it again, for the same work, unit and
    period, changes its limit and keeps what it has counted.
    """

    tokens: Count | None = None
    cost: money.Dollars | None = None
    per: budgets.Period = "total"
    on_exhausted: budgets.OnExhausted = "fail"


class RemoveBudget(_Work, Command):
    """Remove a budget by its id, or those that the caller can have set for this work."""

    budget_id: Name | None = None
    per: budgets.Period | None = None


class BudgetsRemoved(Result):
    budget_ids: list[str]


class ListBudgets(_Work, ListQuery):
    """The budgets that the caller may see, and how much of each is spent and reserved.

    The filters keep the budgets that name this tree, this owner and at least these tags.
    """


@declare.command("budget.set", who=_SETTER, returns=BudgetInfo)
def set_budget(unit: Unit, command: SetBudget) -> Reply:
    measure, limit = _limit_of(command)
    covers, owner, restriction = _find_work(unit, command)
    by_admin = unit.caller.has("admin")
    budget_id = budgets.id_of(covers, measure, command.per, by_admin)
    before = unit.find(budgets.stream(budget_id), Budget)
    if before and before.live:
        if (before.limit, before.on_exhausted) == (limit, command.on_exhausted):
            return _describe(unit, before)
    elif owner and not by_admin:
        _require_room(unit, owner)
    body = budgets.BudgetSet(
        covers=covers,
        measure=measure,
        per=command.per,
        by_admin=by_admin,
        limit=limit,
        on_exhausted=command.on_exhausted,
    )
    unit.emit(budgets.stream(budget_id), body, owner, restriction=restriction)
    return _describe(unit, unit.index.budgets.by_id[budget_id])


def _limit_of(command: SetBudget) -> tuple[budgets.Measure, int]:
    if command.tokens is not None and command.cost is None:
        return "tokens", command.tokens
    if command.cost is not None and command.tokens is None:
        return "cost", money.nanos(command.cost)
    message = "give either tokens or cost; to limit both, set two budgets"
    raise TasktrailError("invalid", message, "tokens")


def _find_work(unit: Unit, work: _Work) -> tuple[Coverage, str | None, Restriction | None]:
    """The work that the caller names and may budget, and the owner and readers of its budgets."""
    caller = unit.caller
    if work.tree_id:
        if work.owner or work.tags:
            raise TasktrailError("invalid", "give tree_id without owner or tags", "tree_id")
        tree = changeable_tree(unit, caller, work.tree_id)
        return Coverage(tree_id=tree.id), tree.owner, tree.restriction
    if not (work.owner or work.tags):
        raise TasktrailError("invalid", "name the budget's work: give tags, owner or tree_id")
    owner = work.owner or (None if caller.has("admin") else caller.name)
    if owner and not caller.may_change(owner):
        message = f"only {owner} or an admin may change the budgets of {owner}"
        raise TasktrailError("forbidden", message, "owner")
    return Coverage(owner=owner, tags=work.tags or None), owner, None


def _require_room(unit: Unit, owner: str) -> None:
    if unit.index.budgets.by_owner.size(owner) >= limits.BUDGETS_OF_ONE_OWNER:
        message = f"{owner} has {limits.BUDGETS_OF_ONE_OWNER:,} budgets; remove some first"
        raise TasktrailError("too_large", message)


@declare.command("budget.remove", who=_REMOVER, returns=BudgetsRemoved)
def remove_budget(unit: Unit, command: RemoveBudget) -> Reply:
    found = _named_by(unit, command)
    for budget in found:
        if budget.by_admin and not unit.caller.has("admin"):
            message = f"an admin has set budget {budget.id}, so only an admin may remove it"
            raise TasktrailError("forbidden", message)
        if not unit.caller.may_change(budget.owner or "", budget.restriction):
            message = f"only {budget.owner} or an admin may remove budget {budget.id}"
            raise TasktrailError("forbidden", message)
    for budget in found:
        removed, name = budgets.BudgetRemoved(), budgets.stream(budget.id)
        unit.emit(name, removed, budget.owner, restriction=budget.restriction)
    return {"budget_ids": [budget.id for budget in found]}


def _named_by(unit: Unit, command: RemoveBudget) -> list[Budget]:
    known = unit.index.budgets.by_id
    if command.budget_id:
        if command.tree_id or command.owner or command.tags or command.per:
            raise TasktrailError("invalid", "give budget_id alone, or leave it out", "budget_id")
        budget = known.get(command.budget_id)
        if budget is None or not unit.caller.may_read(budget.owner, budget.restriction):
            message = f"there is no budget {command.budget_id!r}"
            raise TasktrailError("not_found", message, "budget_id")
        return [budget]

    covers, _, _ = _find_work(unit, command)
    periods = [command.per] if command.per else get_args(budgets.Period)
    is_admin = unit.caller.has("admin")
    # The caller's own kind goes first, so that an admin and an owner each undo what they have set.
    for by_admin in (is_admin, not is_admin):
        kinds = product(get_args(budgets.Measure), periods)
        ids = [budgets.id_of(covers, measure, per, by_admin) for measure, per in kinds]
        if found := [known[budget_id] for budget_id in ids if budget_id in known]:
            return found
    raise TasktrailError("not_found", f"there is no such budget for {covers}")


@declare.query("budget.list", who=ANY_READER, returns=Page[BudgetInfo])
def list_budgets(unit: Unit, query: ListBudgets) -> Reply:
    items = ((budget.id, _describe(unit, budget)) for budget in _listed(unit, query))
    return page(items, query.limit)


def _listed(unit: Unit, query: ListBudgets) -> Iterator[Budget]:
    caller, index = unit.caller, unit.index.budgets
    if caller.has("auditor"):
        ids = list(index.by_id)
    else:
        ids = [budget_id for party in caller.parties for budget_id in index.by_owner.of(party)]
    for budget_id in sorted(one for one in ids if one > (query.cursor or "")):
        budget = index.by_id[budget_id]
        covers = budget.covers
        if (
            query.tree_id in (None, covers.tree_id)
            and query.owner in (None, covers.owner)
            and (query.tags or {}).items() <= (covers.tags or {}).items()
            and caller.may_read(budget.owner, budget.restriction)
        ):
            yield budget


def _describe(unit: Unit, budget: Budget) -> Reply:
    index = unit.index.budgets
    shown = money.dollars if budget.measure == "cost" else int
    since, resets_at = budget.period(unit.now)
    return {
        "budget_id": budget.id,
        **budget.covers.model_dump(),
        "tokens": None,
        "cost": None,
        budget.measure: shown(budget.limit),
        "per": budget.per,
        "on_exhausted": budget.on_exhausted,
        "by_admin": budget.by_admin,
        "spent": shown(budget.spent(unit.now)),
        "reserved": shown(index.reserved[budget.id]),
        "waiting": len(index.waiting_for(budget.id)),
        "since": times.rfc3339(since),
        "resets_at": times.rfc3339(resets_at),
    }
