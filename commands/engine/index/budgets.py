"""The index of budgets: which ones there are, what is reserved in each, and who waits for it."""

from collections import defaultdict
from collections.abc import Iterator

from tasktrail.commands.engine.index.counts import Counts
from tasktrail.commands.engine.index.groups import Groups
from tasktrail.commands.engine.index.joins import WaitId
from tasktrail.commands.engine.index.keyed_heap import KeyedHeap
from tasktrail.domain.jobs.events import BudgetTurn
from tasktrail.domain.jobs.job import Job
from tasktrail.domain.usage.budgets import Budget, Coverage
from tasktrail.domain.usage.lineage import Lineage
from tasktrail.domain.usage.prices import Price, Rates


def _anchor(covers: Coverage) -> str:
    """One thing that all work under a budget has. The budget is filed under it."""
    if covers.tree_id:
        return f"tree\0{covers.tree_id}"
    return "\0".join([covers.owner or "", *min((covers.tags or {}).items(), default=())])


def _anchors(level: Lineage) -> Iterator[str]:
    if level.tree_id:
        yield f"tree\0{level.tree_id}"
    yield level.owner
    for name, value in level.tags.items():
        yield f"{level.owner}\0{name}\0{value}"
        yield f"\0{name}\0{value}"


def _name(wait_id: WaitId) -> str:
    return f"{wait_id.job_id}#{wait_id.asked}"


class Budgets:
    def __init__(self) -> None:
        self.by_id: dict[str, Budget] = {}
        self.by_owner: Groups[str] = Groups()
        self._by_anchor: Groups[str] = Groups()
        self.prices: dict[str, Rates] = {}
        self.reserved = Counts()
        self.holders: dict[str, dict[str, dict[str, int]]] = {}
        """The amount that is reserved, by job, step and budget."""
        self.turns: dict[WaitId, BudgetTurn] = {}
        self._waiters: dict[str, set[WaitId]] = defaultdict(set)
        self._lines: dict[str, KeyedHeap] = defaultdict(KeyedHeap)
        self.unserved: dict[str, None] = {}
        """The budgets whose line may be able to move. A reaction empties it in the same unit."""

    def track_budget(self, budget: Budget) -> None:
        if budget.live:
            self.by_id[budget.id] = budget
        else:
            self.by_id.pop(budget.id, None)
        self.by_owner.place(budget.id, budget.owner if budget.live else None)
        self._by_anchor.place(budget.id, _anchor(budget.covers) if budget.live else None)

    def track_price(self, price: Price) -> None:
        if price.rates:
            self.prices[price.model] = price.rates
        else:
            self.prices.pop(price.model, None)

    def covering(self, lineage: Lineage) -> list[Budget]:
        """The budgets that apply to a job, the narrowest first."""
        found = {
            budget_id: self.by_id[budget_id]
            for level in lineage.levels()
            for anchor in _anchors(level)
            for budget_id in self._by_anchor.of(anchor)
            if level.is_within(self.by_id[budget_id].covers)
        }
        return sorted(found.values(), key=lambda budget: (budget.covers.breadth, budget.id))

    # Reservations

    def track_reservations(self, job: Job, step: str | None = None) -> None:
        """Track the reservation of one step, or all that the job has or had."""
        before, now = self.holders.setdefault(job.id, {}), job.reservations or {}
        for one in [step] if step else [*before, *now]:
            amounts = now[one].amounts if one in now else {}
            if amounts == before.get(one):
                continue
            for budget_id, amount in before.pop(one, {}).items():
                self.reserved.change(budget_id, -amount)
                self._may_move(budget_id)
            for budget_id, amount in amounts.items():
                self.reserved.change(budget_id, amount)
            if amounts:
                before[one] = amounts
        if not before:
            del self.holders[job.id]

    # Waiting

    def track_wait(self, wait_id: WaitId, turn: BudgetTurn | None) -> None:
        if former := self.turns.pop(wait_id, None):
            for budget_id in former.budget_ids:
                self._leave(budget_id, wait_id)
        if turn:
            self.turns[wait_id] = turn
            for budget_id in turn.budget_ids:
                self._waiters[budget_id].add(wait_id)
                if not turn.exhausted:
                    self._lines[budget_id].set(_name(wait_id), (turn.place, 0))

    def _leave(self, budget_id: str, wait_id: WaitId) -> None:
        self._waiters[budget_id].remove(wait_id)
        if not self._waiters[budget_id]:
            del self._waiters[budget_id]
        self._lines[budget_id].discard(_name(wait_id))
        if not self._lines[budget_id]:
            del self._lines[budget_id]
        self._may_move(budget_id)

    def _may_move(self, budget_id: str) -> None:
        if budget_id in self._lines:
            self.unserved[budget_id] = None

    def first_in_line(self, budget_id: str) -> WaitId | None:
        first = self._lines[budget_id].first() if budget_id in self._lines else None
        if first is None:
            return None
        job_id, _, asked = first[1].partition("#")
        return WaitId(job_id, int(asked))

    def waiting_for(self, budget_id: str) -> set[WaitId]:
        """Those in the budget's line, and those for which it has too little left."""
        return self._waiters.get(budget_id, set())
