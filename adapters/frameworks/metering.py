"""A framework's calls to a model, within budgets and with their usage on record."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

from genai_prices import Usage, calc_price

from tasktrail.adapters.frameworks.steps import run_step
from tasktrail.adapters.worker.context.attempts import Step
from tasktrail.adapters.worker.context.context import Context
from tasktrail.adapters.worker.context.model_calls import Room
from tasktrail.adapters.worker.context.steps import Reservation
from tasktrail.domain.jobs.retry import Retry

REPLY_TOKENS = 4096
"""What is reserved for a reply that has no limit of its own."""
_FRAMING_TOKENS = 500
"""Providers add text of their own to a request, such as on how to call tools."""


class Used(NamedTuple):
    input_tokens: int
    output_tokens: int
    cached_tokens: int = 0
    cache_write_tokens: int = 0
    reasoning_tokens: int = 0


@dataclass(frozen=True)
class ModelCall:
    model: str
    size: int
    """The bytes of its request. No token is shorter than a byte."""
    max_tokens: int | None

    def reservation(self, *, unrecorded: bool = True) -> Reservation:
        tokens = (self.size + _FRAMING_TOKENS, self.max_tokens or REPLY_TOKENS)
        costs = [_cost(self.model, Used(*tokens, 0, written)) for written in (0, tokens[0])]
        highest = max((one for one in costs if one is not None), default=None)
        return Reservation(self.model, *tokens, cost=highest, unrecorded=unrecorded)

    async def record(
        self, ctx: Context, used: Used, room: Room | None, *, with_step: bool = False
    ) -> None:
        cost = _cost(self.model, used)
        await ctx.record_usage(
            "call", self.model, **used._asdict(), cost=cost, room=room, with_step=with_step
        )


Send = Callable[[int | None], Awaitable[tuple[Any, Used]]]
"""Makes the call, and returns its JSON result. If given a number, the reply must keep to that."""


async def call_model(
    ctx: Context, key: str, call: ModelCall, send: Send, retry: Retry | None
) -> Any:
    """Make the call as a step, or within the step that is running."""
    reservation = call.reservation()

    async def send_and_record(is_budgeted: bool, room: Room | None) -> Any:
        result, used = await send(reservation.output_tokens if is_budgeted else None)
        await call.record(ctx, used, room, with_step=room is None)
        return result

    async def callback(step: Step) -> Any:
        return await send_and_record(step.is_budgeted, None)

    if not ctx.in_step:
        return await run_step(ctx, key, callback, reservation, retry)
    room = await ctx.take_room(reservation)
    try:
        return await send_and_record(room.is_budgeted, room)
    except Exception:
        await ctx.give_room_back(room)
        raise


@cache
def _has_price(model: str) -> bool:
    """Looking for a model that is not listed takes long."""
    try:
        calc_price(Usage(input_tokens=1), model)
    except (LookupError, ValueError):
        return False
    return True


def _cost(model: str, used: Used) -> float | None:
    if not _has_price(model):
        return None
    usage = Usage(
        input_tokens=used.input_tokens,
        output_tokens=used.output_tokens,
        cache_read_tokens=used.cached_tokens,
        cache_write_tokens=used.cache_write_tokens,
    )
    try:
        return float(calc_price(usage, model).total_price)
    except ValueError:
        return None  # The provider's figures contradict each other.
