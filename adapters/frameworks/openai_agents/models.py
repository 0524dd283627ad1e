"""A model of the Agents SDK whose calls are steps."""

from collections.abc import AsyncIterator
from dataclasses import replace
from itertools import count
from typing import Any

from agents import Model, ModelProvider, ModelResponse, ModelSettings, MultiProvider, Usage
from agents.items import TResponseStreamEvent
from openai.types.responses import (
    Response,
    ResponseCompletedEvent,
    ResponseCreatedEvent,
    ResponseOutputItemDoneEvent,
    ResponseTextDeltaEvent,
)
from pydantic import BaseModel, TypeAdapter
from pydantic_core import to_json

from tasktrail.adapters.client.exceptions import NonRetryable
from tasktrail.adapters.frameworks.metering import ModelCall, Used, call_model
from tasktrail.adapters.frameworks.openai_agents.keys import next_key
from tasktrail.adapters.frameworks.steps import current_job
from tasktrail.domain.jobs.retry import Retry

_USAGE = TypeAdapter(Usage)
_ARGUMENTS = (
    "system_instructions",
    "input",
    "model_settings",
    "tools",
    "output_schema",
    "handoffs",
    "tracing",
)


class TasktrailProvider(ModelProvider):
    """Gives the models of `provider`, by default the SDK's own, with each call made a step.

    With `stream`, their text goes to `client.jobs.stream` as it arrives. `retry` applies to each
    call.
    """

    def __init__(
        self,
        provider: ModelProvider | None = None,
        *,
        stream: bool = False,
        retry: Retry | None = None,
    ) -> None:
        self._provider = provider or MultiProvider()
        self._streams, self._retry = stream, retry

    def get_model(self, model_name: str | None) -> Model:
        return self.durable(self._provider.get_model(model_name), model_name)

    def durable(self, model: Model, name: str | None = None) -> Model:
        """Use this for an agent whose `model` is an object, which the runner takes as it is."""
        if isinstance(model, _DurableModel):
            return model
        return _DurableModel(model, name, self._streams, self._retry)

    async def aclose(self) -> None:
        await self._provider.aclose()


class _DurableModel(Model):
    def __init__(self, inner: Model, name: str | None, streams: bool, retry: Retry | None) -> None:
        self._inner, self._streams, self._retry = inner, streams, retry
        self.model = str(getattr(inner, "model", None) or name or type(inner).__name__)

    def get_default_model_settings(self) -> ModelSettings | None:
        return self._inner.get_default_model_settings()

    def get_retry_advice(self, request: Any) -> Any:
        return self._inner.get_retry_advice(request)

    async def close(self) -> None:
        await self._inner.close()

    async def get_response(self, *given: Any, **named: Any) -> ModelResponse:
        recorded = await self._call(given, named, self._streams)
        return ModelResponse(
            output=_response(recorded).output,
            usage=_USAGE.validate_python(recorded["usage"]),
            **recorded["about"],
        )

    async def stream_response(
        self, *given: Any, **named: Any
    ) -> AsyncIterator[TResponseStreamEvent]:
        """The events come once the step has ended, as they do on a re-entry."""
        response, numbers = _response(await self._call(given, named, True)), count()
        yield ResponseCreatedEvent.model_construct(
            type="response.created", response=response, sequence_number=next(numbers)
        )
        for index, item in enumerate(response.output):
            for place, part in enumerate(item.content if item.type == "message" else ()):
                if part.type == "output_text":
                    yield ResponseTextDeltaEvent(
                        type="response.output_text.delta",
                        item_id=item.id or "",
                        output_index=index,
                        content_index=place,
                        delta=part.text,
                        logprobs=[],
                        sequence_number=next(numbers),
                    )
            yield ResponseOutputItemDoneEvent.model_construct(
                type="response.output_item.done",
                item=item,
                output_index=index,
                sequence_number=next(numbers),
            )
        yield ResponseCompletedEvent.model_construct(
            type="response.completed", response=response, sequence_number=next(numbers)
        )

    async def _call(self, given: tuple[Any, ...], named: dict[str, Any], streams: bool) -> Any:
        ctx = current_job("a model of TasktrailProvider")
        request = dict(zip(_ARGUMENTS, given, strict=False)) | named
        settings: ModelSettings = request["model_settings"]

        async def send(max_tokens: int | None) -> tuple[Any, Used]:
            # Most servers but OpenAI's tell a stream's usage only when asked to.
            include_usage = settings.include_usage is not False if streams else None
            limit = max_tokens or settings.max_tokens
            limited = replace(settings, max_tokens=limit, include_usage=include_usage)
            sent: dict[str, Any] = request | {"model_settings": limited}
            if streams:
                recorded = await self._streamed(sent)
            else:
                recorded = _recorded(await self._inner.get_response(**sent))
            return recorded, _used(_USAGE.validate_python(recorded["usage"]))

        call = ModelCall(self.model, _size(request), settings.max_tokens)
        return await call_model(ctx, next_key(ctx, "model"), call, send, self._retry)

    async def _streamed(self, request: dict[str, Any]) -> Any:
        ctx = current_job("a model of TasktrailProvider")
        done, finished = [], None
        async for event in self._inner.stream_response(**request):
            if event.type == "response.output_text.delta":
                await ctx.stream(event.delta)
            elif event.type == "response.output_item.done":
                done.append(event.item)
            elif event.type == "response.completed":
                finished = event.response
        if finished is None:
            raise ConnectionError(f"the reply of {self.model} ended before it was complete")
        figures = finished.usage.model_dump(mode="json", warnings=False) if finished.usage else {}
        known = {name: one for name, one in figures.items() if name in vars(Usage()) and one}
        usage = _USAGE.validate_python({"requests": 1, **known})
        return _recorded(ModelResponse(finished.output or done, usage, finished.id))


def _recorded(response: ModelResponse) -> dict[str, Any]:
    if not all(isinstance(item, BaseModel) for item in response.output):
        raise NonRetryable("a model's output must be items of the openai package, to be stored")
    about = ("response_id", "request_id", "raw_usage", "checkpoint_reason", "end_turn")
    return {
        "output": [
            item.model_dump(mode="json", by_alias=True, exclude_unset=True, warnings=False)
            for item in response.output
        ],
        "usage": _USAGE.dump_python(response.usage, mode="json", warnings=False),
        "about": {name: getattr(response, name) for name in about},
    }


def _response(recorded: dict[str, Any]) -> Response:
    """Like the SDK, this builds the items without validating them."""
    return Response.model_construct(
        id=recorded["about"]["response_id"],
        status="completed",
        output=recorded["output"],
        usage=recorded["usage"],
    )


def _size(request: dict[str, Any]) -> int:
    described = (
        "name",
        "description",
        "params_json_schema",
        "tool_description",
        "input_json_schema",
    )
    offered = (*request["tools"], *request["handoffs"])
    schema = request["output_schema"]
    parts = [
        request["system_instructions"],
        request["input"],
        [[getattr(one, name, None) for name in described] for one in offered],
        schema.json_schema() if schema and not schema.is_plain_text() else None,
    ]
    return len(to_json(parts, fallback=str, bytes_mode="base64"))


def _used(usage: Usage) -> Used:
    return Used(
        usage.input_tokens,
        usage.output_tokens,
        usage.input_tokens_details.cached_tokens,
        getattr(usage.input_tokens_details, "cache_write_tokens", None) or 0,
        usage.output_tokens_details.reasoning_tokens,
    )
