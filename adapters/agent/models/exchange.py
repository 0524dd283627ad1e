"""One request to one model. A failure is returned, and not raised."""

import time
from collections.abc import Awaitable, Callable, Collection
from dataclasses import dataclass, replace
from typing import Any

import orjson
from pydantic_ai import messages as m
from pydantic_ai.direct import model_request_stream
from pydantic_ai.models import ModelRequestParameters, StreamedResponse
from pydantic_ai.usage import RequestUsage

from tasktrail.adapters.agent.models import failures, model_state, options, wiretap
from tasktrail.adapters.agent.models.endpoints import Endpoint
from tasktrail.adapters.agent.models.failures import Overflow
from tasktrail.adapters.agent.models.messages import messages
from tasktrail.adapters.agent.models.questions import ModelReply, Question, Quirk
from tasktrail.adapters.worker.masking import masked, secrets_in_url
from tasktrail.domain import limits
from tasktrail.domain.wire.errors import shorten

_FLUSH_S = 0.05
_MADE_BY_US: tuple[Quirk, ...] = ("responses", "completion_tokens")
"""The quirks that need another model object, which we cannot make in place of a user's own."""


class _TooMuchText(Exception):
    pass


@dataclass
class Outcome:
    reply: ModelReply
    usage: RequestUsage | None = None
    """None if the server has produced nothing."""
    overflow: Overflow | None = None


@dataclass
class Exchange:
    endpoint: Endpoint
    question: Question
    quirks: Collection[Quirk]
    max_tokens: int | None
    record: Callable[[bytes], Awaitable[None]]
    on_text: Callable[[str], Awaitable[None]] | None
    chars: int = 0
    """How much the model has written so far."""

    async def run(self) -> Outcome:
        model, question = self.endpoint.model(self.quirks), self.question
        source = model_state.Source(model.system, self.endpoint.name)
        sent = messages(question, source, self.quirks)
        parameters = options.parameters(model, question, self.quirks)
        settings = options.settings(model, question, self.quirks, self.max_tokens)
        is_tapped = wiretap.attach(model)
        if not is_tapped:
            await self.record(_as_handed_over(sent, parameters))
        stream = None
        with wiretap.listening(model, self.record) as tap:
            try:
                # This moves each late system prompt to where the model takes one, which a direct
                # request would not do.
                sent = model.prepare_messages(sent, parameters)
                async with model_request_stream(
                    model, sent, model_settings=settings, model_request_parameters=parameters
                ) as stream:
                    await self._read(stream)
                outcome = Outcome(_reply(stream.get(), source))
            except Exception as error:
                if tap.failure:
                    raise tap.failure from None
                if is_tapped and not tap.has_sent:
                    outcome = self._failed(failures.unsent(error, question), tap)
                else:
                    outcome = self._failed(failures.behind(error, tap.tail), tap)
        outcome.usage = stream.usage if stream and (self.chars or "text" in outcome.reply) else None
        return outcome

    async def _read(self, stream: StreamedResponse) -> None:
        unsent, flushed = "", 0.0
        async for event in stream:
            text, other = _written(event)
            self.chars += len(text) + other
            if self.chars > limits.REPLY_CHARS:
                raise _TooMuchText
            unsent += text
            if self.on_text and unsent and time.monotonic() - flushed > _FLUSH_S:
                await self.on_text(unsent)
                unsent, flushed = "", time.monotonic()
        if self.on_text and unsent:
            await self.on_text(unsent)

    def _failed(self, error: Exception, tap: wiretap.Tap) -> Outcome:
        if isinstance(error, _TooMuchText):
            problem = f"the reply is longer than {limits.REPLY_CHARS:,} characters"
            return Outcome({"problem": f"{problem}; set max_tokens", "remedy": "none"})
        as_sent = replace(self.question, max_tokens=self.max_tokens)
        location, reply = self.endpoint.location, failures.describe(error, as_sent)
        own = [location.key, *secrets_in_url(location.url)] if location else []
        reply["problem"] = shorten(masked(reply["problem"], [*own, *tap.secrets]), 1000)
        if overflow := failures.overflow_in(error):
            return Outcome(reply | {"remedy": "again"}, overflow=overflow)
        for quirk, always in failures.quirks_in(error, self.question):
            if quirk not in self.quirks and (location or quirk not in _MADE_BY_US):
                self.endpoint.quirks |= {quirk} if always else set()
                return Outcome(reply | {"remedy": "again", "quirk": quirk})
        return Outcome(reply)


def _as_handed_over(sent: list[m.ModelMessage], parameters: ModelRequestParameters) -> bytes:
    """What to record for a model whose own request cannot be seen."""
    tools = [
        {"name": one.name, "description": one.description, "parameters": one.parameters_json_schema}
        for one in parameters.function_tools
    ]
    written = orjson.Fragment(m.ModelMessagesTypeAdapter.dump_json(sent, exclude_none=True))
    return orjson.dumps({"pydantic_ai_messages": written, "tools": tools})


def _written(event: m.ModelResponseStreamEvent) -> tuple[str, int]:
    """The answer's text in an event, and the length of its reasoning or arguments."""
    match event:
        case m.PartStartEvent(part=m.TextPart(content=text)):
            return text, 0
        case m.PartDeltaEvent(delta=m.TextPartDelta(content_delta=text)):
            return text, 0
        case (
            m.PartStartEvent(part=m.ThinkingPart(content=other) | m.ToolCallPart(args=other))
            | m.PartDeltaEvent(
                delta=m.ThinkingPartDelta(content_delta=other)
                | m.ToolCallPartDelta(args_delta=other)
            )
        ):
            return "", len(str(other or ""))
    return "", 0


def _reply(response: m.ModelResponse, source: model_state.Source) -> ModelReply:
    texts = [part for part in response.parts if isinstance(part, m.TextPart)]
    details = response.provider_details or {}
    text = "".join(part.content for part in texts)
    if response.finish_reason == "content_filter":
        if not isinstance(refusal := details.get("refusal"), str):
            reason = details.get("finish_reason") or details.get("block_reason")
            problem = f"the provider's filter has stopped the reply ({reason})"
            return {"problem": problem, "remedy": "refused", "text": text}
        return {"text": refusal, "calls": [], "sources": []}
    if response.finish_reason == "error":
        problem = f"the reply ended in an error ({details.get('finish_reason')})"
        return {"problem": problem, "remedy": "recover", "text": text}
    if response.finish_reason is None and "finish_reason" not in details and response.provider_url:
        problem = "the reply broke off before its end"
        return {"problem": problem, "remedy": "retry", "retry_after_s": 0}
    reply: ModelReply = {
        "text": text,
        "calls": [
            {"name": call.tool_name, "arguments": _arguments(call)} for call in response.tool_calls
        ],
        "sources": _sources(texts),
    }
    if response.finish_reason == "length":
        reply["is_cut"] = True
    elif state := model_state.of(response, source):
        reply["model_state"] = state
    return reply


def _arguments(call: m.ToolCallPart) -> str:
    """The arguments as the model wrote them, even if they are not valid JSON."""
    return call.args if isinstance(call.args, str) else orjson.dumps(call.args or {}).decode()


def _sources(texts: list[m.TextPart]) -> list[dict[str, Any]]:
    cited = (one for text in texts for citation in text.citations or () for one in citation.sources)
    pages = {one.url: one.title for one in cited if isinstance(one, m.WebCitationSource)}
    return [{"type": "url", "url": url, "title": title} for url, title in pages.items()]
