"""A model that answers at once: it asks for the tool `add`, and repeats the result's last word.

If it may call no tool, as for a summary, it repeats the request's last word.
`python -m infra.benchmark.instant_model` prints its URL, and serves until it is killed.
"""

import asyncio
from itertools import count
from typing import Any

import orjson

_NUMBERS = count()
_BYTES_OF_A_TOKEN = 4


def _completion(request: dict[str, Any], tokens: int) -> dict[str, Any]:
    last, number = request["messages"][-1], next(_NUMBERS)
    add = {"name": "add", "arguments": '{"a": 1, "b": 10}'}
    message: dict[str, Any] = {"role": "assistant", "content": last["content"].split()[-1]}
    if last["role"] != "tool" and request.get("tools") and request.get("tool_choice") != "none":
        calls = [{"id": f"call_{number}", "type": "function", "function": add}]
        message |= {"content": None, "tool_calls": calls}
    reason = "tool_calls" if "tool_calls" in message else "stop"
    return {
        "id": f"chat-{number}",
        "object": "chat.completion",
        "created": 1,
        "model": request["model"],
        "choices": [{"index": 0, "message": message, "finish_reason": reason}],
        "usage": {"prompt_tokens": tokens, "completion_tokens": 8, "total_tokens": tokens + 8},
    }


def _events(completion: dict[str, Any]) -> bytes:
    """The completion as a stream: one chunk with all of the message, and one with the usage."""
    [choice] = completion["choices"]
    delta = choice.pop("message")
    for call in delta.get("tool_calls", ()):
        call["index"] = 0
    chunk = completion | {"object": "chat.completion.chunk"}
    chunks = [
        chunk | {"choices": [choice | {"delta": delta}], "usage": None},
        chunk | {"choices": []},
    ]
    return b"".join(b"data: %b\n\n" % data for data in (*map(orjson.dumps, chunks), b"[DONE]"))


def _response(text: bytes) -> bytes:
    request, kind, encode = orjson.loads(text), b"application/json", orjson.dumps
    if request.get("stream"):
        kind, encode = b"text/event-stream", _events
    body = encode(_completion(request, len(text) // _BYTES_OF_A_TOKEN))
    head = b"HTTP/1.1 200 OK\r\nContent-Type: %b\r\nContent-Length: %d" % (kind, len(body))
    return head + b"\r\n\r\n" + body


async def _serve(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    length = 0
    while line := await reader.readline():
        name, _, value = line.partition(b":")
        if name.lower() == b"content-length":
            length = int(value)
        elif line == b"\r\n":
            writer.write(_response(await reader.readexactly(length)))
    writer.close()


async def main() -> None:
    async with await asyncio.start_server(_serve, "127.0.0.1", 0) as server:
        print(f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/v1", flush=True)
        await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(main())
