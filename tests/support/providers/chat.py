"""Chat completions, with reasoning as DeepSeek sends it and signatures as Gemini does.

A thought that begins with `sig` is a signature.
"""

import json

from tasktrail.adapters.agent.request_checks import problems_in

_OTHERS_FIELDS = ("usage", "reasoning", "provider", "top_k", "cache_control", "min_p")


def refusal(message):
    return {"error": {"message": message, "type": "invalid_request_error"}}


def _thought_of(message, call):
    signature = call.get("extra_content", {}).get("google", {}).get("thought_signature")
    return signature or message.get("reasoning_content")


def check(request, thoughts):
    yield from problems_in({k: v for k, v in request.items() if k not in _OTHERS_FIELDS})
    for message in request["messages"]:
        for call in message.get("tool_calls", ()):
            if call["id"] in thoughts and _thought_of(message, call) != thoughts[call["id"]]:
                yield "the reasoning has not come back as it was sent"


def events(request, reply, ids):
    is_signed = (reply.thought or "").startswith("sig")
    deltas = [{"reasoning_content": reply.thought}] if reply.thought and not is_signed else []
    deltas += [{"content": reply.text}] if reply.text else []
    for index, (id, (name, arguments)) in enumerate(zip(ids, reply.calls, strict=True)):
        text = arguments if isinstance(arguments, str) else json.dumps(arguments)
        call = {"id": id, "type": "function", "function": {"name": name, "arguments": text}}
        if is_signed and index == 0:
            call["extra_content"] = {"google": {"thought_signature": reply.thought}}
        # Gemini gives every call the same index.
        deltas.append({"tool_calls": [call | {"index": 0 if is_signed else index}]})
    head = {"id": "c", "object": "chat.completion.chunk", "created": 1, "model": request["model"]}
    for delta in deltas:
        yield head | {"choices": [{"index": 0, "delta": delta}]}
    finish = "length" if reply.is_cut else "tool_calls" if ids else "stop"
    usage = {
        "prompt_tokens": reply.input_tokens,
        "completion_tokens": reply.output_tokens,
        "total_tokens": reply.input_tokens + reply.output_tokens,
        "prompt_tokens_details": {"cached_tokens": reply.input_tokens // 2},
        "completion_tokens_details": {"reasoning_tokens": 5 if reply.thought else 0},
    }
    yield head | {"choices": [{"index": 0, "delta": {}, "finish_reason": finish}], "usage": usage}
