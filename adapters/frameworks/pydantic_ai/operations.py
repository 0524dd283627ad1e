"""Running each of Pydantic AI's durable operations as a step of the current job."""

from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from pydantic_ai.durable_exec import (
    BoundDurableOperation,
    CacheIdentity,
    DurableOperation,
    DurableOperationId,
    EventStreamHandlerId,
    JournalCallableOperationBackend,
    ModelCompactMessagesId,
    ModelCompactMessagesParams,
    ModelRequestId,
    ModelRequestParams,
    RoleBasedOperationConfig,
    ToolsetCallToolId,
)
from pydantic_ai.messages import ModelMessagesTypeAdapter
from pydantic_ai.usage import RequestUsage
from pydantic_core import to_json

from tasktrail.adapters.frameworks.metering import ModelCall, Used, call_model
from tasktrail.adapters.frameworks.steps import Keys, current_job, run_once
from tasktrail.domain.jobs.retry import Retry

P = TypeVar("P")
W = TypeVar("W")
R = TypeVar("R")

KEYS: ContextVar[Keys] = ContextVar("keys")
"""Those of the agent's run that this code is a part of."""


@dataclass
class _Request:
    """What passes between a model call's step and the operation that runs inside it."""

    max_tokens: int | None
    usage: RequestUsage


_request: ContextVar[_Request] = ContextVar("request")


class _Parameters(CacheIdentity[Any]):
    """Hands `execute` an operation's parameters as they are."""

    def project(self, params: Any) -> tuple[object, ...]:
        return (params,)


class Steps(JournalCallableOperationBackend[Any]):
    def __init__(
        self,
        agent_name: str,
        default_model_id: str | None,
        records_events: bool,
        retry: Retry | None,
    ) -> None:
        config = RoleBasedOperationConfig[Any](model={}, event={}, capability={}, tool={})
        super().__init__(agent_name=agent_name, default_model_id=default_model_id, config=config)
        self._prefix = f"{agent_name}__"
        self._records_events = records_events
        self._retry = retry

    def bind(self, operation: DurableOperation[P, W, R]) -> BoundDurableOperation[P, W, R]:
        handler = operation.handler
        if isinstance(operation.operation_id, ModelRequestId | ModelCompactMessagesId):
            handler = _metered(handler)
        return super().bind(replace(operation, handler=handler, cache_identity=_Parameters()))

    async def execute(
        self,
        *,
        operation_id: DurableOperationId,
        name: str,
        body: Callable[[], Awaitable[object]],
        cache_key: tuple[object, ...],
        config: Any,
    ) -> object:
        if isinstance(operation_id, EventStreamHandlerId) and not self._records_events:
            return await body()
        ctx = current_job("TasktrailDurability")
        params: Any = cache_key[0]
        key = (KEYS.get(None) or Keys(ctx.new_key(self._prefix))).next(
            self._label(operation_id, name, params)
        )
        if not isinstance(operation_id, ModelRequestId | ModelCompactMessagesId):
            return await run_once(ctx, key, body)

        async def send(max_tokens: int | None) -> tuple[object, Used]:
            request = _Request(max_tokens, RequestUsage())
            token = _request.set(request)
            try:
                return await body(), _used(request.usage)
            finally:
                _request.reset(token)

        return await call_model(ctx, key, _call(operation_id.model_name, params), send, self._retry)

    def _label(self, operation_id: DurableOperationId, name: str, params: Any) -> str:
        """What runs for a tool call has that call's id, so its order among others is no matter."""
        label = name.removeprefix(self._prefix)
        if isinstance(operation_id, ToolsetCallToolId):
            label = f"tool {params.name}"
        run = getattr(params, "ctx", None) or getattr(params, "run_context", None)
        return f"{label} {run.tool_call_id}" if run and run.tool_call_id else label


def _metered(handler: Callable[[Any], Awaitable[R]]) -> Callable[[Any], Awaitable[R]]:
    async def handle(params: Any) -> R:
        request = _request.get()
        if request.max_tokens and isinstance(params, ModelRequestParams):
            settings = params.model_settings or {}
            params = replace(params, model_settings={**settings, "max_tokens": request.max_tokens})
        result: Any = await handler(params)
        # A streamed response may come wrapped, with its output mode.
        request.usage = getattr(result, "response", result).usage
        return result  # type: ignore[no-any-return]

    return handle


def _call(model: str, params: ModelRequestParams | ModelCompactMessagesParams) -> ModelCall:
    request = params if isinstance(params, ModelRequestParams) else params.request_context
    offered = request.model_request_parameters
    schemas = [
        [tool.name, tool.description, tool.parameters_json_schema]
        for tool in (*offered.function_tools, *offered.output_tools)
    ]
    size = len(ModelMessagesTypeAdapter.dump_json(request.messages, fallback=str, warnings=False))
    size += len(to_json([schemas, offered.output_object], fallback=str))
    own = getattr(params.run_context.model, "settings", None) or {}
    max_tokens = (request.model_settings or {}).get("max_tokens") or own.get("max_tokens")
    return ModelCall(model, size, max_tokens)


def _used(usage: RequestUsage) -> Used:
    return Used(
        usage.input_tokens,
        usage.output_tokens,
        usage.cache_read_tokens,
        usage.cache_write_tokens,
        usage.output_reasoning_tokens,
    )
