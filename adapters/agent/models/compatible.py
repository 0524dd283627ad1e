"""OpenAI's chat completions, as other servers really speak it."""

from collections.abc import AsyncIterator
from typing import Any

from openai.types.chat import ChatCompletionChunk
from pydantic_ai.models.openai import OpenAIChatModel, OpenAIStreamedResponse


class _Stream(OpenAIStreamedResponse):
    async def validate_chunks(self) -> AsyncIterator[ChatCompletionChunk]:
        calls: dict[Any, tuple[str | None, int]] = {}
        count = 0
        async for chunk in super().validate_chunks():
            delta = chunk.choices[0].delta if chunk.choices else None
            # Some servers give all calls the same index, or none, so a new id also starts a call.
            for call in (delta and delta.tool_calls) or ():
                if call.index not in calls or (call.id and call.id != calls[call.index][0]):
                    calls[call.index], count = (call.id, count), count + 1
                call.index = calls[call.index][1]
            yield chunk


class CompatibleModel(OpenAIChatModel):
    @property
    def streamed_response_cls(self) -> type[OpenAIStreamedResponse]:
        return _Stream
