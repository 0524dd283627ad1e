"""What a handler's context offers for calls to a model: usage, budgets and the request."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal

from tasktrail.adapters.client.connection import Fields, new_command_id, validated
from tasktrail.adapters.client.exceptions import BudgetExhausted
from tasktrail.adapters.worker.context import model_requests
from tasktrail.adapters.worker.context.journaled_calls import JournaledCalls
from tasktrail.adapters.worker.context.steps import Reservation, cost_field, reservation_fields
from tasktrail.adapters.worker.replay.awaiting import must_be_awaited
from tasktrail.commands.usage import inner_calls
from tasktrail.commands.usage.usage import UsageReport
from tasktrail.domain.usage import budgets
from tasktrail.domain.wire.errors import TasktrailError

_FIRST_PAUSE_S, _LONGEST_PAUSE_S = 0.05, 2


@dataclass(frozen=True)
class Room:
    """What `ctx.take_room` has reserved."""

    key: str
    is_budgeted: bool


class ModelCalls(JournaledCalls):
    @must_be_awaited
    async def record_usage(
        self,
        key: str,
        model: str,
        *,
        input_tokens: int = 0,
        output_tokens: int = 0,
        cached_tokens: int = 0,
        cache_write_tokens: int = 0,
        reasoning_tokens: int = 0,
        cost: float | Decimal | None = None,
        room: Room | None = None,
        with_step: bool = False,
    ) -> None:
        """Record what one model call has used, and charge it to the job's budgets.

        Inside a step it counts each time that the callback runs, and ends the step's reservation.
        After a step it counts once for this key, unless a retry of the job runs that step again.
        `cost` is in US dollars. A price that an admin has set wins over it. With `room`, it ends
        that reservation in place of the step's.

        As the last act of a step's callback, pass `with_step`. The usage is then recorded together
        with the step's outcome, which saves a round trip.
        """
        fields: Fields = {
            "key": key,
            "model": model,
            "input_tokens": input_tokens,
            "output_tokens": output_tokens,
            "cached_tokens": cached_tokens,
            "cache_write_tokens": cache_write_tokens,
            "reasoning_tokens": reasoning_tokens,
            "cost": cost_field(cost),
        }
        region = self._replay.region
        if room:
            inner = {"step_version": inner_calls.VERSION, "step_run": room.key}
            fields |= {"step_key": room.key, **inner}
        elif step := region.step or self._replay.latest_step:
            fields |= {"step_key": step[1], "step_version": step[2], "step_run": region.step_run}
        usage, waiting = validated(UsageReport, fields), self._replay.step_usage
        if with_step and region.step and region.step not in waiting:
            waiting[region.step] = usage
        else:
            await self._lease.command("record_usage", usage)

    @must_be_awaited
    async def record_request(self, body: bytes, *, like: Sequence[str] = ()) -> None:
        """Record the UTF-8 body of a request to a model, for `audit.request`. Then send it.

        Only what is new is stored: new against this job's last request, and the last requests of
        the jobs whose ids are in `like`.
        """
        await model_requests.record(self._lease, body, like)

    @must_be_awaited
    async def take_room(self, reserve: Reservation) -> Room:
        """Reserve for a model call inside a step that makes several.

        It waits on the worker for room that others have reserved, and raises `BudgetExhausted` if
        too little is left. Pass the result to `record_usage`, or else to `give_room_back`.
        """
        key, pause_s = new_command_id(), _FIRST_PAUSE_S
        fields = reservation_fields(reserve) | {"key": key} | self._lease.credentials
        while True:
            try:
                taken = await self._lease.command(
                    "take_room", validated(inner_calls.TakeRoom, fields)
                )
            except TasktrailError as refusal:
                if refusal.reason not in (budgets.EXHAUSTED, budgets.NO_PRICE):
                    raise
                step = self._replay.region.step
                raise BudgetExhausted(
                    step[1] if step else key, refusal.message, refusal.reason
                ) from None
            if taken["granted"]:
                return Room(key, taken["budgeted"])
            await asyncio.sleep(pause_s)
            pause_s = min(2 * pause_s, _LONGEST_PAUSE_S)

    @must_be_awaited
    async def give_room_back(self, room: Room) -> None:
        if room.is_budgeted:
            await self._lease.command("give_room_back", {"key": room.key})
