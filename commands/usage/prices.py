"""Setting, listing and removing the prices of models."""

from typing import Annotated

from pydantic import Field

from tasktrail.commands.engine import declare
from tasktrail.commands.engine.requests import Reply
from tasktrail.commands.engine.unit import Unit
from tasktrail.domain.access.who import ADMIN, ANY_READER
from tasktrail.domain.usage import prices
from tasktrail.domain.wire import money
from tasktrail.domain.wire.errors import TasktrailError
from tasktrail.domain.wire.messages import Command, Done, ListQuery, Name, Page
from tasktrail.domain.wire.paging import page

_PerMillion = Annotated[float, Field(ge=0, le=10_000)]


class SetPrice(Command):
    """Set a model's price, in US dollars for a million tokens. It wins over a worker's own.

    `cached` and `cache_write` default to `input`. Usage that is already recorded keeps its cost.
    """

    model: Name
    input: _PerMillion
    output: _PerMillion
    cached: _PerMillion | None = None
    cache_write: _PerMillion | None = None


class RemovePrice(Command):
    """Remove a model's price, so that the cost that a worker reports counts again."""

    model: Name


class ListPrices(ListQuery):
    """The prices that were set, by model."""


@declare.command("price.set", who=ADMIN, returns=prices.PriceInfo)
def set_price(unit: Unit, command: SetPrice) -> Reply:
    given = command.model_dump(include=set(prices.Rates.model_fields), exclude_none=True)
    amounts = {kind: given.get(kind, command.input) for kind in prices.Rates.model_fields}
    rates = prices.Rates(**{kind: money.nanos(amount) for kind, amount in amounts.items()})
    before = unit.find(prices.stream(command.model), prices.Price)
    if before is None or before.rates != rates:
        unit.emit(prices.stream(command.model), prices.PriceSet(model=command.model, rates=rates))
    return _describe(command.model, rates)


@declare.command("price.remove", who=ADMIN, returns=Done)
def remove_price(unit: Unit, command: RemovePrice) -> Reply:
    if command.model not in unit.index.budgets.prices:
        raise TasktrailError("not_found", f"no price is set for {command.model!r}", "model")
    unit.emit(prices.stream(command.model), prices.PriceRemoved(model=command.model))
    return {}


@declare.query("price.list", who=ANY_READER, returns=Page[prices.PriceInfo])
def list_prices(unit: Unit, query: ListPrices) -> Reply:
    known = unit.index.budgets.prices
    models = sorted(model for model in known if model > (query.cursor or ""))
    return page(((model, _describe(model, known[model])) for model in models), query.limit)


def _describe(model: str, rates: prices.Rates) -> Reply:
    return {"model": model} | {kind: money.dollars(amount) for kind, amount in rates}
