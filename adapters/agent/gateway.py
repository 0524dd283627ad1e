"""One request to the model, through the `openai` SDK. A failure is returned, and not raised."""

import time
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any, Literal, TypedDict, cast
from urllib.parse import urlsplit

import openai

from tasktrail.adapters.worker.masking import masked, secrets_in_url
from tasktrail.adapters.worker.model import Model
from tasktrail.domain import limits
from tasktrail.domain.wire.errors import shorten

_FLUSH_S = 0.05
_LONGEST_WAIT_S = 24 * 3600
_TEMPORARY_STATUSES = (408, 409, 429)
_ADVICE = {
    401: "check TASKTRAIL_MODEL_KEY",
    402: "check the account's credit",
    403: "check what TASKTRAIL_MODEL_KEY may do",
    404: "check TASKTRAIL_MODEL and TASKTRAIL_MODEL_URL",
}


class ModelReply(TypedDict, total=False):
    """Either what the model has said, or a `problem` and its `remedy`. A step records it."""

    text: str
    calls: list[dict[str, str]]
    sources: list[dict[str, Any]]
    usage: dict[str, int]
    problem: str
    remedy: Literal["retry", "recover", "none"]
    retry_after_s: float | None


def client_options(model: Model) -> dict[str, Any]:
    # The SDK must not retry: its waits would occupy a worker, and be lost in a crash.
    return {"base_url": model.base_url, "api_key": model.api_key or "none", "max_retries": 0}


def scrubbed(model: Model, text: str) -> str:
    """Remove the model's secrets from a server's error text, which will go into the log."""
    return shorten(masked(text, [model.api_key, *secrets_in_url(model.base_url)]), 1000)


class Gateway:
    def __init__(self, model: Model) -> None:
        self.model = model
        self.client = openai.AsyncOpenAI(**client_options(model))

    def web_search_fields(self) -> dict[str, Any]:
        if urlsplit(self.model.base_url).hostname == "openrouter.ai":
            return {"plugins": [{"id": "web"}]}
        return {"web_search_options": {}}

    async def complete(self, body: bytes, on_text: Callable[[str], Awaitable[None]]) -> ModelReply:
        """Send the body byte for byte, so that the recorded digest is of what was really sent."""
        try:
            stream = await self.client.post(
                "/chat/completions",
                content=body,
                cast_to=object,
                stream=True,
                stream_cls=openai.AsyncStream[object],
            )
        except openai.APIStatusError as error:
            return self._refused(error)
        except openai.APIConnectionError as error:
            cause = type(error.__cause__ or error).__name__
            problem = f"the model's server did not answer ({cause}); check TASKTRAIL_MODEL_URL"
            return {"problem": problem, "remedy": "retry"}
        builder, flushed = _ReplyBuilder(), 0.0
        try:
            async with stream:
                async for chunk in stream:
                    builder.add(cast(dict[str, Any], chunk))
                    if builder.unsent and time.monotonic() - flushed > _FLUSH_S:
                        await on_text(builder.take_unsent())
                        flushed = time.monotonic()
        except (openai.APIError, AttributeError, KeyError, TypeError, ValueError) as error:
            failed = builder.failed(f"the reply broke off: {scrubbed(self.model, str(error))}")
            # OpenRouter reports a provider's status inside a stream that began with 200.
            code = str(getattr(error, "code", None))
            if code.isdecimal() and (int(code) in _TEMPORARY_STATUSES or int(code) >= 500):
                failed["remedy"] = "retry"
            return failed
        if builder.unsent:
            await on_text(builder.take_unsent())
        return builder.reply()

    def _refused(self, error: openai.APIStatusError) -> ModelReply:
        status = 402 if error.code == "insufficient_quota" else error.status_code
        problem = f"the model's server answered {error.status_code}"
        # The text of a 401 is dropped. It can quote part of the key, which masking would not find.
        if status != 401:
            said = error.body.get("message") if isinstance(error.body, dict) else None
            problem += f": {scrubbed(self.model, str(said or error.message))}"
        if status in _ADVICE:
            return {"problem": f"{problem}; {_ADVICE[status]}", "remedy": "none"}
        if status in _TEMPORARY_STATUSES or status >= 500:
            wait_s = _retry_after_s(error.response.headers)
            return {"problem": problem, "remedy": "retry", "retry_after_s": wait_s}
        return {"problem": problem, "remedy": "recover"}


def _retry_after_s(headers: Mapping[str, str]) -> float | None:
    readings: list[Callable[[], float]] = [
        lambda: float(headers["retry-after-ms"]) / 1000,
        lambda: float(headers["retry-after"]),
        lambda: parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time(),
    ]
    for read in readings:
        with suppress(KeyError, ValueError):
            if (seconds := read()) >= 0:
                return min(seconds, _LONGEST_WAIT_S)
    return None


class _ReplyBuilder:
    """Puts a reply together from the chunks of a stream."""

    def __init__(self) -> None:
        self.unsent = ""
        self._texts: list[str] = []
        self._calls: list[dict[str, str]] = []
        self._open: dict[Any, dict[str, str]] = {}
        self._sources: dict[str, dict[str, Any]] = {}
        self._usage: dict[str, int] = {}
        self._finish: str | None = None
        self._chars = 0

    def take_unsent(self) -> str:
        text, self.unsent = self.unsent, ""
        return text

    def add(self, chunk: dict[str, Any]) -> None:
        if usage := chunk.get("usage"):
            cached = (usage.get("prompt_tokens_details") or {}).get("cached_tokens")
            self._usage = {
                "input_tokens": int(usage.get("prompt_tokens") or 0),
                "output_tokens": int(usage.get("completion_tokens") or 0),
                "cached_tokens": int(cached or 0),
            }
        for choice in (chunk.get("choices") or ())[:1]:
            delta = choice.get("delta") or {}
            self._finish = choice.get("finish_reason") or self._finish
            if text := delta.get("content") or delta.get("refusal"):
                self.unsent += self._counted(text)
                self._texts.append(text)
            for part in delta.get("tool_calls") or ():
                self._add_to_call(part)
            for note in delta.get("annotations") or ():
                if cited := note.get("url_citation"):
                    self._sources[cited["url"]] = {"url": cited["url"], "title": cited.get("title")}

    def _counted(self, text: str) -> str:
        self._chars += len(text)
        if self._chars > limits.REPLY_CHARS:
            raise ValueError(f"it is longer than {limits.REPLY_CHARS:,} characters")
        return text

    def _add_to_call(self, part: dict[str, Any]) -> None:
        """Some servers give all calls the same index, or none, so a new id also starts a call."""
        call, id = self._open.get(part.get("index")), part.get("id")
        if call is None or (id and id != call["id"]):
            call = self._open[part.get("index")] = {"id": id or "", "name": "", "arguments": ""}
            self._calls.append(call)
        function = part.get("function") or {}
        call["name"] = call["name"] or function.get("name") or ""
        call["arguments"] += self._counted(function.get("arguments") or "")

    def failed(self, problem: str) -> ModelReply:
        return {"problem": problem, "remedy": "recover", "usage": self._usage}

    def reply(self) -> ModelReply:
        if self._finish is None:
            return self.failed("the reply broke off before its end")
        if self._finish in ("length", "content_filter", "error"):
            return self.failed(f"the reply was cut short, for the reason {self._finish!r}")
        return {
            "text": "".join(self._texts),
            "calls": [{"name": one["name"], "arguments": one["arguments"]} for one in self._calls],
            "sources": [{"type": "url", **source} for source in self._sources.values()],
            "usage": self._usage,
        }
