"""The rules by which the scripted server refuses a request, as OpenAI's API would."""

import re
from collections.abc import Iterator
from typing import Any

_FIELDS = frozenset(
    """model messages stream stream_options tools tool_choice parallel_tool_calls response_format
    reasoning_effort web_search_options temperature top_p max_tokens max_completion_tokens stop seed
    n user metadata frequency_penalty presence_penalty""".split()  # noqa: SIM905
)
_PARTS = {
    "system": {"text"},
    "developer": {"text"},
    "user": {"text", "image_url", "input_audio", "file"},
    "assistant": {"text", "refusal"},
    "tool": {"text"},
}
_NAME = re.compile("[a-zA-Z0-9_-]{1,64}")
_LONGEST_LIST = 128
_ID_CHARS = 40


def problems_in(request: dict[str, Any]) -> Iterator[str]:
    for name in request.keys() - _FIELDS:
        yield f"unknown field {name}"
    if not request.get("model") or not request.get("messages"):
        yield "model and messages are required"
    if "stream_options" in request and not request.get("stream"):
        yield "stream_options needs stream"
    yield from _of_tools(request)
    yield from _of_messages(request.get("messages") or ())
    shape = request.get("response_format", {}).get("json_schema")
    if shape and not (_NAME.fullmatch(shape["name"]) and shape["schema"].get("type") == "object"):
        yield "response_format needs a plain name, and the schema of an object"


def _of_tools(request: dict[str, Any]) -> Iterator[str]:
    functions = [tool["function"] for tool in request.get("tools", ())]
    if "tools" in request and not 0 < len(functions) <= _LONGEST_LIST:
        yield f"tools must have 1 to {_LONGEST_LIST} items"
    for function in functions:
        if not _NAME.fullmatch(function["name"]):
            yield f"{function['name']!r} is not a valid name for a tool"
        if function.get("parameters", {"type": "object"}).get("type") != "object":
            yield f"the parameters of {function['name']} must be the schema of an object"
    choice = request.get("tool_choice")
    if choice and not functions:
        yield "tool_choice needs tools"
    if isinstance(choice, dict) and all(
        one["name"] != choice["function"]["name"] for one in functions
    ):
        yield "tool_choice names a tool that is not among the tools"


def _of_messages(messages: Any) -> Iterator[str]:
    unanswered: list[str] = []
    for number, message in enumerate(messages):
        where, role, content = f"messages[{number}]", message["role"], message.get("content")
        calls = message.get("tool_calls", ())
        if role not in _PARTS:
            yield f"{where} has the unknown role {role!r}"
        elif isinstance(content, list):
            if not content or not {part["type"] for part in content} <= _PARTS[role]:
                yield f"{where} has no parts, or one that its role cannot have"
        elif not isinstance(content, str) and not (content is None and calls):
            yield f"{where} needs content"
        if role == "tool" and message["tool_call_id"] in unanswered:
            unanswered.remove(message["tool_call_id"])
        elif role == "tool":
            yield f"{where} is a result that answers no open tool call"
        elif unanswered:
            yield f"tool call {unanswered[0]} has no result before {where}"
        if "tool_calls" in message:
            unanswered = [call["id"] for call in calls]
            if role != "assistant" or not 0 < len(set(unanswered)) == len(calls) <= _LONGEST_LIST:
                yield f"{where} must be the assistant's, with 1 to {_LONGEST_LIST} distinct calls"
        for call in calls:
            if len(call["id"]) > _ID_CHARS or not _NAME.fullmatch(call["function"]["name"]):
                yield f"{where} has a tool call with a bad id or name"
            if not isinstance(call["function"]["arguments"], str):
                yield f"{where} has arguments that are not a string"
    if unanswered:
        yield f"tool call {unanswered[0]} has no result"
