"""`client.budgets` and `client.prices`: limiting what model calls may use."""

from collections.abc import Mapping

from tasktrail.adapters.client import fetching
from tasktrail.adapters.client.connection import Connection
from tasktrail.domain.usage.budgets import BudgetInfo, OnExhausted, Period
from tasktrail.domain.usage.prices import PriceInfo
from tasktrail.domain.wire.messages import Page


class Budgets:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    async def set(
        self,
        *,
        tags: Mapping[str, str] | None = None,
        owner: str | None = None,
        tree_id: str | None = None,
        tokens: int | None = None,
        cost: float | None = None,
        per: Period = "total",
        on_exhausted: OnExhausted = "fail",
    ) -> BudgetInfo:
        """Limit the `tokens`, or the `cost` in US dollars, of some work and all that it starts.

        A new budget counts from now. Setting it again changes its limit, and keeps its count.
        """
        work = {"tags": tags, "owner": owner, "tree_id": tree_id}
        terms = {"tokens": tokens, "cost": cost, "per": per, "on_exhausted": on_exhausted}
        return BudgetInfo(**await self._connection.command("budget.set", **work, **terms))

    async def remove(self, budget_id: str) -> None:
        """Remove a budget. The calls that wait for it go on."""
        await self._connection.command("budget.remove", budget_id=budget_id)

    async def list(
        self,
        *,
        tags: Mapping[str, str] | None = None,
        owner: str | None = None,
        tree_id: str | None = None,
        cursor: str | None = None,
        limit: int | None = None,
    ) -> Page[BudgetInfo]:
        """The budgets that the caller may see, with what is spent and reserved."""
        work = {"tags": tags, "owner": owner, "tree_id": tree_id}
        return await fetching.page(
            self._connection, Page[BudgetInfo], "budget.list", **work, cursor=cursor, limit=limit
        )


class Prices:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    async def set(
        self,
        model: str,
        *,
        input: float,
        output: float,
        cached: float | None = None,
        cache_write: float | None = None,
    ) -> PriceInfo:
        """Set US dollars for a million tokens, as an admin. The last two default to `input`."""
        rates = {"input": input, "output": output, "cached": cached, "cache_write": cache_write}
        return PriceInfo(**await self._connection.command("price.set", model=model, **rates))

    async def remove(self, model: str) -> None:
        await self._connection.command("price.remove", model=model)

    async def list(self, *, cursor: str | None = None, limit: int | None = None) -> Page[PriceInfo]:
        return await fetching.page(
            self._connection, Page[PriceInfo], "price.list", cursor=cursor, limit=limit
        )
