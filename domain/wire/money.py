"""Inside the engine, money is whole billionths of a dollar. On the wire it is dollars."""

from decimal import Decimal
from typing import Annotated

from pydantic import Field

DOLLAR = 1_000_000_000

Dollars = Annotated[float, Field(ge=0, le=1_000_000_000)]
"""The bound keeps an amount within 64 bits."""


def nanos(dollars: float) -> int:
    """Convert the decimal number that was written, and not the float that is nearest to it."""
    return round(Decimal(repr(dollars)) * DOLLAR)


def dollars(amount: int) -> float:
    return amount / DOLLAR


def spell(amount: int) -> str:
    """Write an amount exactly, with at least two decimals."""
    whole, fraction = divmod(amount, DOLLAR)
    return f"${whole:,}.{f'{fraction:09}'.rstrip('0'):0<2}"
