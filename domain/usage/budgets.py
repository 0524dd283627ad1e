"""A budget: how many tokens or how much money some work may use, and how much it has used.

What running calls have reserved is not here. That is in their jobs, where it ends with the lease.
"""

from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Literal

from pydantic import BaseModel

from tasktrail.domain.log.events import Body, Event
from tasktrail.domain.log.restrictions import Restriction
from tasktrail.domain.wire import money, times
from tasktrail.domain.wire.canonical import fingerprint
from tasktrail.domain.wire.messages import Result

Measure = Literal["tokens", "cost"]
Period = Literal["day", "month", "total"]
OnExhausted = Literal["fail", "wait"]

EXHAUSTED = "budget_exhausted"
NO_PRICE = "no_price"
"""These two are the `reason` of a refused reservation."""


def stream(budget_id: str) -> str:
    return f"budget/{budget_id}"


class Coverage(BaseModel):
    """The work that a budget is for: a tree, or whatever has this owner and all these tags."""

    tree_id: str | None = None
    owner: str | None = None
    tags: dict[str, str] | None = None

    @property
    def breadth(self) -> int:
        """A lower number stands for a kind of budget that usually covers less."""
        if self.tree_id:
            return 0
        if self.tags:
            return 1 if self.owner else 2
        return 3

    def __str__(self) -> str:
        if self.tree_id:
            return f"tree {self.tree_id}"
        tags = ", ".join(f"{name}={value}" for name, value in (self.tags or {}).items())
        return " with ".join(filter(None, [self.owner, tags]))


def id_of(covers: Coverage, measure: Measure, per: Period, by_admin: bool) -> str:
    """An admin's budget and an owner's have different ids, so neither can replace the other."""
    return fingerprint([covers.model_dump(), measure, per, by_admin])


class BudgetSet(Body, event="budget.set"):
    """Begins a budget, or changes its `limit` or `on_exhausted`. What it has counted stays."""

    covers: Coverage
    measure: Measure
    per: Period
    by_admin: bool
    limit: int
    """Tokens, or billionths of a dollar."""
    on_exhausted: OnExhausted


class BudgetCharged(Body, event="budget.charged"):
    """Its cause is the call's `usage.recorded`, or the end of the lease that has lost it."""

    amount: int


class BudgetRemoved(Body, event="budget.removed"):
    pass


@dataclass(slots=True)
class Budget:
    version: int = 0
    id: str = ""
    owner: str | None = None
    """Who may see it. None for an admin's budget on everyone's tags."""
    restriction: Restriction | None = None
    covers: Coverage = field(default_factory=Coverage)
    measure: Measure = "tokens"
    per: Period = "total"
    by_admin: bool = False
    limit: int = 0
    on_exhausted: OnExhausted = "fail"
    is_set: bool = False
    counted_since: int = 0
    counted: int = 0
    """What was charged since then. That may be in a period that has ended."""

    @property
    def live(self) -> bool:
        return self.is_set

    def period(self, now: int) -> tuple[int, int | None]:
        """Since when it counts, and when it next starts from zero. Periods are in UTC."""
        if self.per == "total":
            return self.counted_since, None
        # A clock that is set back must not reopen an earlier period.
        moment = times.to_datetime(max(now, self.counted_since))
        start = moment.replace(hour=0, minute=0, second=0, microsecond=0)
        if self.per == "day":
            end = start + timedelta(days=1)
        else:
            start = start.replace(day=1)
            end = (start + timedelta(days=31)).replace(day=1)
        return max(times.from_datetime(start), self.counted_since), times.from_datetime(end)

    def spent(self, now: int) -> int:
        return self.counted if self.period(now)[0] == self.counted_since else 0

    def spell(self, amount: int) -> str:
        return money.spell(amount) if self.measure == "cost" else f"{amount:,} tokens"

    def apply(self, event: Event) -> None:
        self.version = event.version
        match body := event.body:
            case BudgetSet():
                if not self.is_set:
                    self.counted_since, self.counted = event.at, 0
                self.id, self.is_set = event.subject, True
                self.owner, self.restriction = event.owner, event.restriction
                self.covers, self.measure, self.per = body.covers, body.measure, body.per
                self.by_admin = body.by_admin
                self.limit, self.on_exhausted = body.limit, body.on_exhausted
            case BudgetCharged():
                self.counted = self.spent(event.at) + body.amount
                self.counted_since = self.period(event.at)[0]
            case BudgetRemoved():
                self.is_set = False


class BudgetInfo(Result):
    """A budget. Either `tokens` or `cost` is its limit, and the other figures are in that unit.

    `spent` counts from `since`, and starts from zero at `resets_at`. `reserved` is what the calls
    that are under way may still use. `waiting` is the number of calls that wait for room.
    """

    budget_id: str
    tree_id: str | None = None
    owner: str | None = None
    tags: dict[str, str] | None = None
    tokens: int | None = None
    cost: float | None = None
    per: Period
    on_exhausted: OnExhausted
    by_admin: bool
    spent: int | float
    reserved: int | float
    waiting: int
    since: datetime
    resets_at: datetime | None = None
