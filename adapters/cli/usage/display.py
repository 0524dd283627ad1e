"""Showing budgets, prices and usage to people."""

from typing import Any

from tasktrail.adapters.cli import output
from tasktrail.domain.usage.budgets import Coverage
from tasktrail.domain.wire import money

Item = dict[str, Any]

_RATES = ("input", "output", "cached", "cache_write")
_COUNTS = {
    "calls": "calls",
    "input": "input_tokens",
    "cached": "cached_tokens",
    "cache write": "cache_write_tokens",
    "output": "output_tokens",
    "reasoning": "reasoning_tokens",
}


def _dollars(amount: float) -> str:
    return money.spell(money.nanos(amount))


def _budget_row(budget: Item) -> tuple[Any, ...]:
    is_cost = budget["cost"] is not None
    spell = _dollars if is_cost else "{:,}".format
    return (
        budget["budget_id"],
        Coverage.model_validate(budget),
        _dollars(budget["cost"]) if is_cost else f"{budget['tokens']:,} tokens",
        budget["per"],
        spell(budget["spent"]),
        spell(budget["reserved"]),
        budget["waiting"] or None,
        budget["on_exhausted"],
        "admin" if budget["by_admin"] else "owner",
        output.timestamp(budget["resets_at"]),
    )


def print_budgets(budgets: list[Item]) -> None:
    headings = ("budget", "for", "limit", "per", "spent", "reserved", "waiting", "then")
    rows = [_budget_row(budget) for budget in budgets]
    spare = ["resets", "set by", "then", "reserved"]
    output.print_table((*headings, "set by", "resets"), rows, spare=spare)


def print_prices(prices: list[Item]) -> None:
    rows = [(one["model"], *(_dollars(one[kind]) for kind in _RATES)) for one in prices]
    output.print_table(("model", *(kind.replace("_", " ") for kind in _RATES)), rows)


def print_usage(groups: list[Item], group_by: list[str]) -> None:
    rows = [
        (
            *(one["group"][name] for name in group_by),
            *(f"{one[field]:,}" for field in _COUNTS.values()),
            _dollars(one["cost"]),
            f"{one['unpriced_calls']:,}",
        )
        for one in groups
    ]
    names = [output.escape("cost of one" if name == "cost" else name) for name in group_by]
    headings = (*names, *_COUNTS, "cost", "unpriced")
    output.print_table(headings, rows, spare=["cache write", "reasoning", "cached"])
