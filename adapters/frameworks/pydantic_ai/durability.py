"""The capability that makes a Pydantic AI agent durable."""

import asyncio
from collections.abc import AsyncIterable, AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextvars import ContextVar
from datetime import timedelta
from functools import partial
from typing import Any, ClassVar
from uuid import UUID

from pydantic import JsonValue
from pydantic_ai import AgentRunResult, RunContext
from pydantic_ai.agent import EventStreamHandler
from pydantic_ai.capabilities import ValidatedToolArgs, WrapRunHandler, WrapToolExecuteHandler
from pydantic_ai.durable_exec import (
    JSON_CODEC,
    BaseDurabilityCapability,
    DurabilityEngineSpec,
    DurableOperationBackend,
    ExternalEventError,
    ExternalEventWaiter,
    conversation_id_from_run_id,
)
from pydantic_ai.messages import (
    AgentStreamEvent,
    PartDeltaEvent,
    PartStartEvent,
    TextPart,
    TextPartDelta,
    ToolCallPart,
)
from pydantic_ai.models import Model
from pydantic_ai.tools import (
    AgentDepsT,
    DeferredToolRequests,
    DeferredToolResults,
    ToolDefinition,
    ToolDenied,
)

from tasktrail.adapters.client.exceptions import NonRetryable, SignalTimeout
from tasktrail.adapters.frameworks import steps
from tasktrail.adapters.frameworks.pydantic_ai.operations import KEYS, Steps
from tasktrail.adapters.worker.context.context import Context
from tasktrail.domain.jobs.retry import Retry
from tasktrail.domain.wire.canonical import fingerprint

_NAME = "TasktrailDurability"
_calling: ContextVar[str] = ContextVar("calling", default="")
"""Names the tool call that is running, for an agent that the tool runs."""


def _not_storable(error: Exception) -> BaseException:
    return NonRetryable(
        f"a result cannot be stored as JSON ({error}); have the tool return plain data or a "
        "pydantic model, or an id by which to find the object"
    )


class TasktrailDurability(BaseDurabilityCapability[AgentDepsT]):
    """Makes an agent's model calls and tool calls steps of the job that runs it.

    A call that needs approval waits for the signal `approval` from one of `approvers`, or else from
    the job's owner. With `stream`, the model's text goes to `client.jobs.stream` as it arrives.
    `retry` applies to each model call.
    """

    engine_spec: ClassVar[DurabilityEngineSpec] = DurabilityEngineSpec(
        engine_name="Tasktrail",
        durable_unit_noun="step",
        durable_container_noun="job",
        codec=JSON_CODEC,
        serialization_failure=_not_storable,
    )

    def __init__(
        self,
        *,
        approvers: Sequence[str] | None = None,
        stream: bool = False,
        retry: Retry | None = None,
        models: Mapping[str, Model] | None = None,
        event_stream_handler: EventStreamHandler[AgentDepsT] | None = None,
        name: str | None = None,
    ) -> None:
        handler = partial(_stream, event_stream_handler) if stream else event_stream_handler
        super().__init__(models=models, event_stream_handler=handler, name=name)
        self._approvers = steps.approver_list(approvers)
        self._retry = retry
        self._records_events = event_stream_handler is not None

    def for_agent(self, agent: Any) -> Any:
        """Keys come from the place in the handler, so an agent needs no name of its own."""
        if self.name or agent.name:
            return super().for_agent(agent)
        self.name = "agent"
        try:
            return super().for_agent(agent)
        finally:
            self.name = ""

    @property
    def in_durable_context(self) -> bool:
        return Context.current() is not None

    def get_durable_operation_backend(self) -> DurableOperationBackend[Any]:
        return Steps(self.name, self.default_model_id, self._records_events, self._retry)

    def get_default_run_id(self) -> str | None:
        if (ctx := Context.current()) is None:
            return None
        key = ctx.new_key(f"run of {self.name}{_calling.get()}")
        return str(UUID(fingerprint([ctx.job_id, key])[:32], version=4))

    def get_default_conversation_id(self, run_id: str) -> str | None:
        return conversation_id_from_run_id(run_id) if self.in_durable_context else None

    async def wrap_run(
        self, ctx: RunContext[AgentDepsT], *, handler: WrapRunHandler
    ) -> AgentRunResult[Any]:
        job = steps.current_job(f"an agent with {_NAME}")
        token = KEYS.set(steps.Keys(job.new_key(self.name + _calling.get())))
        try:
            return await super().wrap_run(ctx, handler=handler)
        finally:
            KEYS.reset(token)

    async def wrap_tool_execute(
        self,
        ctx: RunContext[AgentDepsT],
        *,
        call: ToolCallPart,
        tool_def: ToolDefinition,
        args: ValidatedToolArgs,
        handler: WrapToolExecuteHandler,
    ) -> Any:
        token = _calling.set(f" for {fingerprint([KEYS.get().run, call.tool_call_id])[:12]}")
        try:
            return await super().wrap_tool_execute(
                ctx, call=call, tool_def=tool_def, args=args, handler=handler
            )
        finally:
            _calling.reset(token)

    async def handle_deferred_tool_calls(
        self, ctx: RunContext[AgentDepsT], *, requests: DeferredToolRequests
    ) -> DeferredToolResults | None:
        job = steps.current_job(_NAME)
        # A step starts again after a wait, and its model might then ask for other arguments.
        if job.in_step or not requests.approvals:
            return None
        verdicts = await asyncio.gather(*(self._ask(job, call) for call in requests.approvals))
        ids = (call.tool_call_id for call in requests.approvals)
        return DeferredToolResults(approvals=dict(zip(ids, verdicts, strict=True)))

    async def _ask(self, job: Context, call: ToolCallPart) -> bool | ToolDenied:
        key = KEYS.get().next(f"approval {call.tool_call_id}")
        is_approved, reason = await steps.ask_approval(
            job, key, call.tool_name, call.args_as_dict(), self._approvers
        )
        return is_approved or (ToolDenied(reason) if reason else ToolDenied())

    async def durable_sleep(self, seconds: float) -> None:
        await steps.current_job(_NAME).sleep(KEYS.get().next("sleep"), max(seconds, 0))

    def external_event_waiter(self) -> ExternalEventWaiter | None:
        return _Signals()


class _Signals(ExternalEventWaiter):
    """A token is a job's id, a space, and the name of the signal that resolves it."""

    async def wait(
        self, name: str, *, ask: Callable[[str], Awaitable[JsonValue]], timeout: timedelta | None
    ) -> JsonValue:
        job = steps.current_job(_NAME)
        key = KEYS.get().next(f"event {name}")
        answer = await steps.run_once(job, key, partial(ask, f"{job.job_id} {key}"))
        if answer is not None:
            return answer
        timeout_s = timeout.total_seconds() if timeout else None
        try:
            payload: JsonValue = (await job.wait_for_signal(key, key, timeout_s)).payload
        except SignalTimeout as error:
            raise ExternalEventError(str(error)) from None
        return payload


async def _stream(
    handler: EventStreamHandler[Any] | None,
    run: RunContext[Any],
    events: AsyncIterable[AgentStreamEvent],
) -> None:
    job = steps.current_job(_NAME)

    async def passed_on() -> AsyncIterator[AgentStreamEvent]:
        async for event in events:
            match event:
                case (
                    PartStartEvent(part=TextPart(content=text))
                    | PartDeltaEvent(delta=TextPartDelta(content_delta=text))
                ):
                    await job.stream(text)
            yield event

    passing = passed_on()
    if handler:
        await handler(run, passing)
    async for _ in passing:
        pass
