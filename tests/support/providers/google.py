"""Google's generateContent API."""

import base64


def refusal(message):
    return {"error": {"code": 400, "message": message, "status": "INVALID_ARGUMENT"}}


def _named(content, kind):
    return [part[kind]["name"] for part in content["parts"] if kind in part]


def check(request, thoughts):
    contents = request["contents"]
    for content, following in zip(contents, [*contents[1:], {"parts": []}], strict=True):
        if _named(content, "functionCall") != _named(following, "functionResponse"):
            yield "the number of function response parts must equal that of function call parts"
        for part in content["parts"]:
            thought = thoughts.get(part.get("functionCall", {}).get("id"))
            signature = base64.urlsafe_b64decode(part.get("thoughtSignature", ""))
            if thought and signature != thought.encode():
                yield "Function call is missing a thought_signature in functionCall parts."


def events(request, reply, ids):
    parts = [{"text": reply.text}] if reply.text else []
    calls = [
        {"functionCall": {"id": id, "name": name, "args": arguments}}
        for id, (name, arguments) in zip(ids, reply.calls, strict=True)
    ]
    if reply.thought:
        (calls or parts)[0]["thoughtSignature"] = base64.b64encode(reply.thought.encode()).decode()
    thinking = 5 if reply.thought else 0
    usage = {
        "promptTokenCount": reply.input_tokens,
        "cachedContentTokenCount": reply.input_tokens // 2,
        "candidatesTokenCount": reply.output_tokens - thinking,
        "thoughtsTokenCount": thinking,
    }
    candidate = {"content": {"role": "model", "parts": parts + calls}}
    candidate["finishReason"] = "MAX_TOKENS" if reply.is_cut else "STOP"
    yield {"candidates": [candidate], "usageMetadata": usage, "responseId": "r"}
