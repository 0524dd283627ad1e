"""Budgets and usage for the chat models that a graph's nodes call."""

import asyncio
import contextvars
from collections.abc import Coroutine
from typing import Any, TypeVar
from uuid import UUID

from langchain_core.callbacks import AsyncCallbackHandler
from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.outputs import ChatGeneration, LLMResult
from pydantic_core import to_json

from tasktrail.adapters.client.exceptions import BudgetExhausted
from tasktrail.adapters.frameworks.metering import ModelCall, Used
from tasktrail.adapters.worker.context.context import Context
from tasktrail.adapters.worker.context.model_calls import Room

T = TypeVar("T")


class Meter(AsyncCallbackHandler):
    """Make it inside the step that runs the graph."""

    raise_error = True

    def __init__(self, ctx: Context) -> None:
        self._ctx = ctx
        self._loop, self._context = asyncio.get_running_loop(), contextvars.copy_context()
        self._open: dict[UUID, tuple[ModelCall, Room]] = {}
        self.refused: ModelCall | None = None
        """The last call for which a budget had too little left."""

    async def _in_job(self, work: Coroutine[Any, Any, T]) -> T:
        """A node that is a plain function calls back from its thread, on a loop of its own."""
        if asyncio.get_running_loop() is self._loop:
            return await work
        started = self._context.copy().run(asyncio.run_coroutine_threadsafe, work, self._loop)
        return await asyncio.wrap_future(started)

    async def on_chat_model_start(
        self,
        serialized: dict[str, Any],
        messages: list[list[BaseMessage]],
        *,
        run_id: UUID,
        metadata: dict[str, Any] | None = None,
        **more: Any,
    ) -> None:
        about, settings = metadata or {}, more.get("invocation_params") or {}
        said = [[one.content, getattr(one, "tool_calls", None)] for one in messages[0]]
        size = len(to_json([said, settings], fallback=str, bytes_mode="base64"))
        model = about.get("ls_model_name") or settings.get("_type") or "unknown"
        call = ModelCall(model, size, about.get("ls_max_tokens"))
        try:
            self._open[run_id] = call, await self._in_job(self._ctx.take_room(call.reservation()))
        except BudgetExhausted:
            self.refused = call
            raise

    async def on_llm_end(self, response: LLMResult, *, run_id: UUID, **more: Any) -> None:
        if opened := self._open.pop(run_id, None):
            call, room = opened
            await self._in_job(call.record(self._ctx, _used(response), room))

    async def on_llm_error(self, error: BaseException, *, run_id: UUID, **more: Any) -> None:
        if (opened := self._open.pop(run_id, None)) and isinstance(error, Exception):
            await self._in_job(self._ctx.give_room_back(opened[1]))


def _used(response: LLMResult) -> Used:
    """Each choice of one response has the usage of them all."""
    first = next((one for choices in response.generations for one in choices), None)
    message = first.message if isinstance(first, ChatGeneration) else None
    usage = message.usage_metadata if isinstance(message, AIMessage) else None
    if usage is None:
        return Used(0, 0)
    of_input = usage.get("input_token_details", {})
    return Used(
        usage["input_tokens"],
        usage["output_tokens"],
        of_input.get("cache_read") or 0,
        of_input.get("cache_creation") or 0,
        usage.get("output_token_details", {}).get("reasoning") or 0,
    )
