"""Reading a provider's error: what it says, and what can be done about it."""

import re
from contextlib import suppress
from typing import Any, NamedTuple

import orjson
from pydantic_ai import exceptions as e

from tasktrail.adapters.agent.models.questions import ModelReply, Question, Quirk

_LONGEST_WAIT_S = 24 * 3600
_TEMPORARY_STATUSES = (408, 409, 429)
_ADVICE = {
    401: "check TASKTRAIL_MODEL_KEY",
    402: "check the account's credit",
    403: "check what TASKTRAIL_MODEL_KEY may do",
    404: "check TASKTRAIL_MODEL and TASKTRAIL_MODEL_URL",
}
_OVERFLOW = re.compile(
    r"exceed\w*[ _](the )?(available |model's |max\w* )?context|context (length|size|window)"
    r"|(prompt|input) is too long|too many (input )?tokens",
    re.IGNORECASE,
)
_WINDOW = re.compile(
    r"(?:context (?:length|size|window)(?: is| of)? \(?|tokens > |tokens allowed \(?|limit of )"
    r"(\d[\d,]{2,})",
    re.IGNORECASE,
)
_BAD_REPLY = re.compile(
    r"tool_use_failed|json_validate_failed|(failed to parse|error parsing) tool call", re.IGNORECASE
)
"""A server that parses the model's reply reports the model's mistake as an error of its own."""
_BAD_REQUEST = "invalid_request_error"
_SPELLINGS = {
    "max_tokens": r"max_?(completion_|output_?)?tokens",
    "reasoning_effort": r"(reasoning|output_config).?effort|thinking.?(level|budget)",
    "stop_sequences": r"stop_?sequences|'stop'",
}
"""What providers call the settings that they do not call by our name."""
_ALWAYS = re.compile(r"support|unavailable|unknown|unrecognized|not permitted", re.IGNORECASE)
_EVENT_START = re.compile(rb"^data:", re.MULTILINE)
_RETRY_DELAY = re.compile(r"'retryDelay': '(\d+(?:\.\d+)?)s'")


class Overflow(NamedTuple):
    window: int | None


def _inner(body: Any) -> Any:
    """The error object of a body, which may be wrapped in a list, in an object, or in both."""
    if isinstance(body, list) and body:
        body = body[0]
    return body.get("error", body) if isinstance(body, dict) else body


def behind(error: Exception, tail: bytes) -> Exception:
    """If an SDK could not read a response that ends like this, the error that the response holds.

    That may be an event of the stream, or the whole body.
    """
    if getattr(error, "status_code", None):
        return error
    for text in reversed(_EVENT_START.split(tail)):
        with suppress(ValueError):
            body = orjson.loads(text)
            first = body[0] if isinstance(body, list) and body else body
            if isinstance(first, dict) and (inner := first.get("error")):
                code = str(inner.get("code")) if isinstance(inner, dict) else ""
                if code.isdecimal() and 400 <= int(code) < 600:
                    return e.ModelHTTPError(int(code), "", inner)
                if isinstance(inner, dict) and inner.get("type") == _BAD_REQUEST:
                    return e.ModelHTTPError(400, "", inner)
                is_read = isinstance(error, e.ModelAPIError) and error.in_stream
                return error if is_read else e.ModelAPIError("", "", body=inner, in_stream=True)
    return error


def unsent(error: Exception, question: Question) -> Exception:
    """For an error from before anything was sent. If the request cannot be written, none can."""
    if not isinstance(error, LookupError | TypeError | ValueError):
        return error
    said = f"unknown value {error}" if isinstance(error, KeyError) else str(error)
    names = " and ".join(_settings_of(question))
    return e.UserError(f"{said}; check {names}" if names else said)


def _settings_of(question: Question) -> list[str]:
    """The names of the settings that the question has."""
    names = [name for name in question.settings if name != "extra_body"]
    names += question.settings.get("extra_body", ())
    return [*names, "max_tokens"] if question.max_tokens else names


def _blamed_setting(error: Exception, question: Question) -> str | None:
    for name in _settings_of(question):
        spelled = _SPELLINGS.get(name, re.escape(name))
        if re.search(rf"(?<!\w)({spelled})(?!\w)", _all_text(error), re.IGNORECASE):
            return name
    return None


def _said(error: Exception) -> str:
    inner = _inner(getattr(error, "body", None))
    said = inner.get("message") if isinstance(inner, dict) else inner
    return str(said or getattr(error, "message", None) or error)


def _all_text(error: Exception) -> str:
    return f"{_said(error)} {getattr(error, 'body', None) or ''}"


def _status(error: Exception) -> int | None:
    """The HTTP status that stands for the error's kind. Providers do not agree on these."""
    status: int | None = getattr(error, "status_code", None)
    if isinstance(error, e.ModelQuotaExceededError):
        return 402
    return 401 if isinstance(error, e.ModelAuthenticationError) and status != 403 else status


def overflow_in(error: Exception) -> Overflow | None:
    text, status = _all_text(error), _status(error)
    is_known = isinstance(error, e.ModelContextWindowExceededError) or status == 413
    if not (is_known or (status in (None, 400, 422, 500) and _OVERFLOW.search(text))):
        return None
    found = _WINDOW.search(text)
    return Overflow(int(found[1].replace(",", "")) if found else None)


def quirks_in(error: Exception, question: Question) -> list[tuple[Quirk, bool]]:
    """The rules that may have caused a refusal, each with whether it holds for every request."""
    is_local = isinstance(error, e.UserError)
    if not (is_local or _status(error) in (400, 404, 422, 500)):
        return []
    text = _all_text(error).lower()
    always = bool(_ALWAYS.search(text))
    has_images = any(call.images for block in question.blocks for call in block.calls)
    is_forced = question.choice == "required"
    names_schema = is_local or bool(re.search("response_format|json.schema|grammar|output", text))
    found: list[tuple[Quirk, Any, bool]] = [
        ("responses", "v1/responses" in text, True),
        ("completion_tokens", "max_completion_tokens" in text and "max_tokens" in text, True),
        ("unforced", is_forced and re.search("tool.?choice|forc", text), True),
        ("schema_in_prompt", question.schema and names_schema, always and not is_local),
        ("reasoned_calls", "reasoning_content" in text and "passed back" in text, True),
        ("signed_calls", "thought_signature" in text, True),
        ("no_images", has_images and re.search("image|vision|multimodal", text), always),
    ]
    return [(quirk, holds) for quirk, applies, holds in found if applies]


def describe(error: Exception, question: Question) -> ModelReply:
    """The problem and its remedy. The text may still hold secrets."""
    status = _status(error)
    if _BAD_REPLY.search(_all_text(error)):
        return {"problem": f"the reply could not be read: {_said(error)}", "remedy": "recover"}
    if status is None:
        return _without_status(error)
    problem = f"the model's server answered {getattr(error, 'status_code', status)}"
    # The text of a 401 is dropped. It can quote part of the key, which masking would not find.
    if status != 401:
        problem += f": {_said(error)}"
    if status in _ADVICE:
        return {"problem": f"{problem}; {_ADVICE[status]}", "remedy": "none"}
    if status in _TEMPORARY_STATUSES or status >= 500:
        return {"problem": problem, "remedy": "retry", "retry_after_s": _retry_after_s(error)}
    if setting := _blamed_setting(error, question):
        # The conversation is not at fault, so later requests must leave nothing out.
        return {"problem": f"{problem}; change the setting {setting}", "remedy": "bad_setting"}
    return {"problem": problem, "remedy": "refused"}


def _without_status(error: Exception) -> ModelReply:
    if isinstance(error, e.ModelConnectionError) and error.phase in ("pool", "connect"):
        cause: BaseException = error
        while cause.__cause__ and type(cause).__module__.partition(".")[0] != "httpx2":
            cause = cause.__cause__
        problem = f"the model's server did not answer ({type(cause).__name__})"
        return {"problem": f"{problem}; check TASKTRAIL_MODEL_URL", "remedy": "retry"}
    if isinstance(error, e.ModelRequestRejectedError | e.ContentFilterError):
        return {"problem": f"the model cannot take this: {_said(error)}", "remedy": "refused"}
    if isinstance(error, e.UserError):
        return {"problem": f"the model cannot be asked this way: {error}", "remedy": "none"}
    if isinstance(error, e.ModelAPIError) and error.body and error.in_stream:
        problem = f"the model's server reported an error: {_said(error)}"
        return {"problem": problem, "remedy": "retry", "retry_after_s": _retry_after_s(error)}
    # A connection that has dropped is usually there again at once.
    return {"problem": f"the reply broke off: {error}", "remedy": "retry", "retry_after_s": 0}


def _retry_after_s(error: Exception) -> float | None:
    seconds: float | None = getattr(error, "retry_after", None)
    if seconds is None and (in_body := _RETRY_DELAY.search(_all_text(error))):
        seconds = float(in_body[1])
    return min(seconds, _LONGEST_WAIT_S) if seconds else None
