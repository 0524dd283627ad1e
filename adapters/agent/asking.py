"""Asking until a model answers: with fallbacks, durable waits, budgets and usage."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import count
from typing import Any, NamedTuple

from pydantic_ai.usage import RequestUsage

from tasktrail.adapters.agent.context.window import Gauge, reply_tokens
from tasktrail.adapters.agent.errors import (
    ModelError,
    RequestRefused,
    RequestTooLong,
    SettingRefused,
)
from tasktrail.adapters.agent.models import prices
from tasktrail.adapters.agent.models.endpoints import Endpoint
from tasktrail.adapters.agent.models.exchange import Exchange, Outcome
from tasktrail.adapters.agent.models.questions import ModelReply, Question, Quirk
from tasktrail.adapters.client.exceptions import BudgetExhausted, Unrecoverable
from tasktrail.adapters.worker.context.attempts import Step
from tasktrail.adapters.worker.context.steps import Reservation
from tasktrail.adapters.worker.tools.tool_context import ToolContext
from tasktrail.domain import limits

_LONGEST_BACKOFF_S = 60
_CHANGES = 8
"""How often one model is asked again at once, each time in a way that it may accept."""
_ERRORS = {"refused": RequestRefused, "too_long": RequestTooLong, "bad_setting": SettingRefused}


@dataclass(eq=False)
class Trial:
    """One model, as one call has come to know it."""

    endpoint: Endpoint
    gauge: Gauge
    window: int | None = None
    learned: set[Quirk] = field(default_factory=set)
    has_overflowed: bool = False

    @property
    def quirks(self) -> set[Quirk]:
        return self.endpoint.quirks | self.learned


class Plan(NamedTuple):
    question: Question
    notes: dict[str, Any] | None = None
    """They come back in the reply."""


Planner = Callable[[Trial], Plan | ModelReply]
"""Writes the question for a model, or says why none is to be sent."""


@dataclass
class Asker:
    """Each attempt is a step, and only the steps' outputs decide what is done next.

    So a handler that runs again takes the same path, whatever its worker has learned or forgotten.
    """

    ctx: ToolContext
    trials: list[Trial]
    context_window: int | None
    like: Sequence[str]
    """The jobs whose requests are much like these."""

    async def ask(self, prefix: str, planner: Planner, *, streams: bool = False) -> ModelReply:
        """Return the model's reply, or the planner's. Raise if no model gives a usable one.

        `prefix` sets the keys of these steps apart from the call's others.
        """
        numbers, left = count(1), list(self.trials)
        failed: dict[Trial, ModelReply] = {}
        for attempt in range(1, limits.MODEL_ATTEMPTS + 1):
            for trial in list(left):
                for _ in range(_CHANGES):
                    number = next(numbers)
                    key = f"{prefix}reply {number}"
                    reply = await self._step(key, trial, planner, number if streams else None)
                    if reply.get("remedy") != "again":
                        break
                    trial.learned |= {reply["quirk"]} if "quirk" in reply else set()
                    trial.has_overflowed |= "quirk" not in reply
                if reply.get("remedy") in (None, "compact", "skip"):
                    return reply
                if reply["remedy"] == "recover":
                    raise ModelError(reply["problem"])
                failed[trial] = reply
                left = [one for one in left if one is not trial or reply["remedy"] == "retry"]
            if not left:
                # If any model has refused the request's content, later requests leave that out.
                remedies = {one["remedy"] for one in failed.values()}
                errors = (error for remedy, error in _ERRORS.items() if remedy in remedies)
                raise next(errors, Unrecoverable)(self._problems(failed))
            if attempt < limits.MODEL_ATTEMPTS:
                wait_s = min(_wait_s(failed[trial], attempt) for trial in left)
                if wait_s:
                    await self.ctx.sleep(f"{prefix}backoff {number}", wait_s)
        # This is unrecoverable, since the entry node could only ask the same servers again.
        raise Unrecoverable(f"after {attempt} attempts, {self._problems(failed)}")

    def _problems(self, failed: dict[Trial, ModelReply]) -> str:
        if len(self.trials) == 1:
            return failed[self.trials[0]]["problem"]
        return "; ".join(f"{one.endpoint.name}: {failed[one]['problem']}" for one in self.trials)

    async def _step(
        self, key: str, trial: Trial, planner: Planner, attempt: int | None
    ) -> ModelReply:
        known = await trial.endpoint.window()
        # The setting may be larger than the model's usual window, but not than its server's.
        bounds = [self.context_window or known, trial.endpoint.stated_window, trial.gauge.window]
        trial.window = min(filter(None, bounds), default=None)
        plan = planner(trial)
        if not isinstance(plan, Plan):
            decided: ModelReply = await self.ctx.step(key, lambda _: plan)
            return decided
        send = partial(self._send, key, trial, plan, attempt)
        try:
            reply: ModelReply = await self.ctx.step(key, send, reserve=_reservation(trial, plan))
        except BudgetExhausted as error:
            if trial is self.trials[0]:
                raise Unrecoverable(str(error)) from None
            # A fallback that the budget refuses must not end the retries of the models before it.
            return {"problem": str(error), "remedy": "none"}
        return reply

    async def _send(
        self, key: str, trial: Trial, plan: Plan, attempt: int | None, step: Step
    ) -> ModelReply:
        ctx, question = self.ctx, plan.question
        max_tokens = _most_output(trial, question) if step.is_budgeted else question.max_tokens
        record = partial(ctx.record_request, like=self.like)
        on_text = partial(ctx.stream, attempt=attempt) if attempt else None
        exchange = Exchange(trial.endpoint, question, trial.quirks, max_tokens, record, on_text)
        outcome = await exchange.run()
        if overflow := outcome.overflow:
            trial.endpoint.stated_window = overflow.window or trial.endpoint.stated_window
            trial.gauge.note_overflow(question.size, overflow.window, max_tokens)
        await self._count(key, trial, exchange, outcome)
        return outcome.reply | {"notes": plan.notes} if plan.notes else outcome.reply

    async def _count(self, key: str, trial: Trial, exchange: Exchange, outcome: Outcome) -> None:
        if (usage := outcome.usage) is None:
            return
        question, gauge = exchange.question, trial.gauge
        if usage.input_tokens and not question.websearch:
            gauge.note_usage(question.size, usage.input_tokens)
        if not (usage.input_tokens and "text" in outcome.reply):
            # The server has not counted, or not to the end. The tokens were spent all the same.
            written = min(gauge.tokens(exchange.chars), exchange.max_tokens or exchange.chars)
            usage = RequestUsage(
                input_tokens=usage.input_tokens or gauge.tokens(question.size),
                output_tokens=max(usage.output_tokens, written),
            )
        await self.ctx.record_usage(
            key,
            trial.endpoint.name,
            input_tokens=usage.input_tokens,
            output_tokens=usage.output_tokens,
            cached_tokens=usage.cache_read_tokens,
            cache_write_tokens=usage.cache_write_tokens,
            reasoning_tokens=usage.output_reasoning_tokens,
            cost=prices.cost(trial.endpoint.model(), usage),
            with_step=True,
        )


def _most_output(trial: Trial, question: Question) -> int:
    own = (trial.endpoint.model().settings or {}).get("max_tokens")
    return question.max_tokens or own or reply_tokens(trial.window)


def _reservation(trial: Trial, plan: Plan) -> Reservation:
    input_tokens, output_tokens = plan.question.most_tokens(), _most_output(trial, plan.question)
    # A server takes no more than its window, whatever the setting says.
    window = trial.endpoint.stated_window or trial.endpoint.model().context_window
    input_tokens = min(input_tokens, max(window, trial.window or 0)) if window else input_tokens
    return Reservation(
        model=trial.endpoint.name,
        input_tokens=input_tokens,
        output_tokens=output_tokens,
        cost=prices.highest_cost(trial.endpoint.model(), input_tokens, output_tokens),
    )


def _wait_s(reply: ModelReply, attempt: int) -> float:
    asked = reply.get("retry_after_s")
    if asked or (asked == 0 and attempt == 1):
        return asked
    return float(min(2 ** (attempt - 1), _LONGEST_BACKOFF_S))
