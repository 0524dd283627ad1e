"""OpenAI's Responses API, which stores nothing here, so reasoning must come back encrypted."""

import json

from tests.support.providers.chat import refusal

__all__ = ["check", "events", "refusal"]


def check(request, thoughts):
    items = request["input"]
    calls = [item["call_id"] for item in items if item.get("type") == "function_call"]
    outputs = [item["call_id"] for item in items if item.get("type") == "function_call_output"]
    if calls != outputs:
        yield "each function_call needs one function_call_output"
    if request.get("store") is not False or request.get("previous_response_id"):
        yield "this account stores nothing"
    for before, item in zip([{}, *items], items, strict=False):
        if item.get("type") == "reasoning" and not item.get("encrypted_content"):
            yield "items are not stored, so reasoning needs its encrypted_content"
        thought = item.get("type") == "function_call" and thoughts.get(item["call_id"])
        if thought and before.get("encrypted_content") != thought:
            yield "a function_call was given without its reasoning item"


def events(request, reply, ids):
    number = len(request["input"])
    items = []
    if reply.thought:
        is_asked_for = "reasoning.encrypted_content" in request.get("include", ())
        secret = reply.thought if is_asked_for else None
        items.append(
            {"type": "reasoning", "id": f"rs_{number}", "summary": [], "encrypted_content": secret}
        )
    if reply.text:
        items.append({"type": "message", "id": f"msg_{number}", "role": "assistant", "content": []})
    for id, (name, arguments) in zip(ids, reply.calls, strict=True):
        call = {"call_id": id, "name": name, "arguments": json.dumps(arguments)}
        items.append({"type": "function_call", "id": f"fc_{id}", **call})
    head = {"id": f"resp_{number}", "object": "response", "created_at": 1, "output": []}
    head["model"] = request["model"]
    yield {"type": "response.created", "response": head | {"status": "in_progress"}}
    for index, item in enumerate(items):
        yield {"type": "response.output_item.added", "output_index": index, "item": item}
        if item["type"] == "message":
            place = {"item_id": item["id"], "output_index": index, "content_index": 0}
            yield {"type": "response.output_text.delta", "delta": reply.text, **place}
        yield {"type": "response.output_item.done", "output_index": index, "item": item}
    usage = {
        "input_tokens": reply.input_tokens,
        "output_tokens": reply.output_tokens,
        "total_tokens": reply.input_tokens + reply.output_tokens,
        "input_tokens_details": {"cached_tokens": reply.input_tokens // 2},
        "output_tokens_details": {"reasoning_tokens": 5 if reply.thought else 0},
    }
    status = "incomplete" if reply.is_cut else "completed"
    why = {"incomplete_details": {"reason": "max_output_tokens"}} if reply.is_cut else {}
    yield {
        "type": f"response.{status}",
        "response": head | why | {"status": status, "usage": usage},
    }


def whole(request, reply, ids):
    """The response to a request that is not streamed."""
    *before, last = events(request, reply, ids)
    items = [one["item"] for one in before if one["type"] == "response.output_item.done"]
    text = {"content": [{"type": "output_text", "text": reply.text, "annotations": []}]}
    output = [item | text if item["type"] == "message" else item for item in items]
    return last["response"] | {"output": output}
