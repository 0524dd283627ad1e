"""Running one named step, or answering it from the journal."""

import asyncio
import time
from dataclasses import dataclass
from decimal import Decimal
from functools import partial
from operator import itemgetter
from typing import Annotated, Any

import orjson

from tasktrail.adapters.client import tracing
from tasktrail.adapters.client.connection import Fields
from tasktrail.adapters.client.exceptions import BudgetExhausted, StepFailed
from tasktrail.adapters.worker.context.attempts import Attempts, Callback, Step, read, require_match
from tasktrail.adapters.worker.context.causes import cause_of
from tasktrail.adapters.worker.replay.calls import Call
from tasktrail.adapters.worker.replay.replay import Replay
from tasktrail.commands.usage.reserving import PlannedCall
from tasktrail.domain.jobs.job import derived_id
from tasktrail.domain.jobs.retry import RetryField
from tasktrail.domain.jobs.views import ErrorInfo
from tasktrail.domain.usage import budgets
from tasktrail.domain.wire import times
from tasktrail.domain.wire.annotations import Codec
from tasktrail.domain.wire.canonical import fingerprint
from tasktrail.domain.wire.errors import TasktrailError
from tasktrail.domain.wire.messages import Message, Name, Nested, Schema, Timeout, Value


@dataclass(frozen=True)
class Reservation:
    """The most that a step's model call may use. It is held in the job's budgets while it runs."""

    model: str
    input_tokens: int = 0
    output_tokens: int = 0
    cost: float | Decimal | None = None
    """US dollars by the worker's price list, or None if it knows no price."""
    unrecorded: bool = False
    """Set this if you do not call `ctx.record_request`, so that a lost call is charged too."""


def cost_field(cost: float | Decimal | None) -> float | None:
    return float(cost) if isinstance(cost, Decimal) else cost


def reservation_fields(reserve: Reservation) -> Fields:
    if not isinstance(reserve, Reservation):
        message = f"reserve must be a Reservation, not a {type(reserve).__name__}"
        raise TasktrailError("invalid", message, "reserve")
    return vars(reserve) | {"cost": cost_field(reserve.cost)}


class StepCall(Message):
    key: Name
    version: Name
    input: Value = None
    input_schema: Schema = None
    output_schema: Schema = None
    retry: RetryField | None = None
    timeout_s: Timeout | None = None
    record_input: bool = False
    reserve: Annotated[PlannedCall, Nested] | None = None


class Steps:
    def __init__(self, replay: Replay, attempts: Attempts) -> None:
        self._replay = replay
        self._lease = replay.lease
        self._attempts = attempts

    async def run(self, step: StepCall, callback: Callback, codec: Codec | None) -> Any:
        replay, call_id = self._replay, ("step", step.key, step.version)
        if outer := replay.region.step:
            message = (
                f"step {step.key!r} was started while step {outer[1]!r} is active, inside its "
                "callback; start it from the handler, or use ctx.spawn for work that has steps"
            )
            raise TasktrailError("conflict", message, "key")
        replay.use_once(call_id, "step")
        retry = None
        if step.retry:
            retry = step.model_dump(include={"retry"}, exclude_defaults=True)["retry"]
        identity = fingerprint([step.input, step.input_schema, step.output_schema, retry])
        if step.input_schema is not None and call_id not in self._lease.journal.outcomes:
            require_match(step.input_schema, step.input, "input")

        if step.reserve:
            replay.reserving_steps.add(call_id)
        try:
            call = await replay.call(
                call_id, identity, partial(self._attempt, step, callback, codec, retry)
            )
        except TasktrailError as refusal:
            if refusal.reason in (budgets.EXHAUSTED, budgets.NO_PRICE):
                raise BudgetExhausted(step.key, refusal.message, refusal.reason) from None
            raise
        finally:
            replay.reserving_steps.discard(call_id)
        replay.latest_step = call_id
        if "error" not in call.fields:
            return read(call, codec)
        replay.note_failure(call)
        error = ErrorInfo(**call.fields["error"])
        raise StepFailed(step.key, call.fields["attempt"], error) from cause_of(error, callback)

    async def _attempt(
        self,
        step: StepCall,
        callback: Callback,
        codec: Codec | None,
        retry: Fields | None,
        call: Call,
    ) -> None:
        lease, named = self._lease, {"key": step.key, "version": step.version}
        past = lease.journal.outcomes.get(call.id)
        attempt = past.fields["attempt"] + 1 if past else 1
        is_budgeted = False
        if step.reserve and lease.needs_reserving:
            demand = named | step.reserve.model_dump(exclude_none=True)
            room = await self._replay.send_wait(call, "reserve", demand, itemgetter("suspended"))
            if room["waiting"]:
                return  # When the wait has closed, the call is new again and comes back here.
            is_budgeted = room["budgeted"]
        if step.record_input:
            await lease.command("record_input", named | {"input": step.input})
        first_id = lease.claim["first_id"] or lease.job_id
        # A callback may change its input in place, so each attempt gets a copy.
        input = orjson.loads(orjson.dumps(step.input)) if retry else step.input
        idempotency_key = derived_id("step", first_id, step.key, step.version)
        given = Step(input, attempt, idempotency_key, is_budgeted)
        began = time.monotonic()
        with tracing.step(lease.claim, step.key, attempt):
            try:
                outcome = await self._attempts.run(
                    call, callback, given, codec, step.output_schema, step.timeout_s
                )
                report: Fields = named | {"fingerprint": call.fingerprint}
                if self._replay.sequencer.has_started:
                    # Only parallel steps need this. A step that is alone began at the job's
                    # previous event.
                    report["ran_us"] = times.span(time.monotonic() - began)
                if "output" in outcome:
                    await self._complete(call, report, outcome["output"])
                    return
            except (asyncio.CancelledError, TasktrailError):
                await self._send_usage(call)
                raise
            await self._send_usage(call)
            tracing.failed(outcome["error"]["code"])
        failure = report | outcome | {"attempt": attempt, "retry": retry}
        recorded = await self._replay.send_wait(call, "fail_step", failure, itemgetter("suspended"))
        if not recorded["suspended"]:
            lease.paused = recorded["paused"]

    async def _complete(self, call: Call, report: Fields, output: Any) -> None:
        lease, waiting = self._lease, self._replay.step_usage
        name, fields = "complete_step", report | {"output": output}
        if call.id in waiting:
            name, fields["usage"] = "complete_model_step", waiting[call.id]
        entry = {"kind": "step", **report, "value": output}
        recorded = await lease.record(name, fields, lambda _: entry)
        waiting.pop(call.id, None)
        lease.paused = recorded["paused"]
        lease.note_budgets(recorded)

    async def _send_usage(self, call: Call) -> None:
        """Send the usage that a callback has left for an output that was not recorded."""
        if usage := self._replay.step_usage.pop(call.id, None):
            await self._lease.command("record_usage", usage)
