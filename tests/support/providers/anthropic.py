"""Anthropic's Messages API."""

import json


def refusal(message):
    return {"type": "error", "error": {"type": "invalid_request_error", "message": message}}


def _blocks(message, kind):
    content = message["content"]
    return [] if isinstance(content, str) else [one for one in content if one["type"] == kind]


def check(request, thoughts):
    messages = [one for one in request["messages"] if one["role"] != "system"]
    if "max_tokens" not in request:
        yield "max_tokens: Field required"
    if (messages[0]["role"], messages[-1]["role"]) != ("user", "user"):
        yield "the conversation must begin and end with a user message"
    for message, following in zip(messages, [*messages[1:], {"content": ""}], strict=True):
        calls = [one["id"] for one in _blocks(message, "tool_use")]
        if calls != [one["tool_use_id"] for one in _blocks(following, "tool_result")]:
            yield "tool_use ids were found without tool_result blocks immediately after"
        thought = calls and thoughts.get(calls[0])
        if thought and message["content"][0].get("signature") != f"signed {thought}":
            yield "an assistant message must start with its thinking block, unchanged"


def events(request, reply, ids):
    blocks = []
    if reply.thought:
        thinking = {"type": "thinking_delta", "thinking": reply.thought}
        signature = {"type": "signature_delta", "signature": f"signed {reply.thought}"}
        blocks.append(({"type": "thinking", "thinking": "", "signature": ""}, thinking, signature))
    if reply.text:
        blocks.append(({"type": "text", "text": ""}, {"type": "text_delta", "text": reply.text}))
    for id, (name, arguments) in zip(ids, reply.calls, strict=True):
        delta = {"type": "input_json_delta", "partial_json": json.dumps(arguments)}
        blocks.append(({"type": "tool_use", "id": id, "name": name, "input": {}}, delta))
    # Anthropic caches only on request, and does not count cached tokens among its input tokens.
    cached = reply.input_tokens // 2 if "cache_control" in json.dumps(request) else 0
    usage = {"input_tokens": reply.input_tokens - cached, "cache_read_input_tokens": cached}
    message = {"id": "m", "type": "message", "role": "assistant", "model": request["model"]}
    started = message | {"content": [], "usage": usage | {"output_tokens": 1}}
    yield {"type": "message_start", "message": started}
    for index, (block, *deltas) in enumerate(blocks):
        yield {"type": "content_block_start", "index": index, "content_block": block}
        for delta in deltas:
            yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    reason = "max_tokens" if reply.is_cut else "tool_use" if ids else "end_turn"
    spent = {"output_tokens": reply.output_tokens}
    yield {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": spent}
    yield {"type": "message_stop"}
