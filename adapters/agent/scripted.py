"""A model server for tests. It speaks real HTTP on loopback, and gives the replies of a script."""

import json
import threading
import zlib
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from uuid import uuid4

from tasktrail.adapters.agent.request_checks import problems_in
from tasktrail.adapters.worker.model import Model

Request = dict[str, Any]

_KEY = "sk-scripted-0123456789"
_PIECE_CHARS = 8
_EMBEDDED_CHARS = 1000
_DIMENSIONS = 64


@dataclass(frozen=True)
class Reply:
    """One answer of a scripted model. Arguments that are a string are sent as they are."""

    text: str = ""
    calls: Sequence[tuple[str, Mapping[str, Any] | str]] = ()
    sources: Sequence[str] = ()
    status: int = 200
    """A status other than 200 is an error, with `text` as its message."""
    retry_after: str | None = None
    in_stream: bool = False
    """Whether the error comes inside a stream whose status is 200."""
    cut: bool = False
    """Whether the connection drops before the end."""
    finish_reason: str | None = None
    """For example `length`, for a reply that has reached its limit of tokens."""


Line = str | Reply | Callable[[Request], str | Reply]


class ScriptedModel:
    """Give `model` to an `App`, or `environment` to a worker's process."""

    def __init__(self, url: str, script: Sequence[Line]) -> None:
        self.model = Model("scripted", url, _KEY)
        self.environment: dict[str, str] = {
            "TASKTRAIL_MODEL": "scripted",
            "TASKTRAIL_MODEL_URL": url,
            "TASKTRAIL_MODEL_KEY": _KEY,
        }
        self.script: deque[Line] = deque(script)
        """The replies that are left. Each request takes the first."""
        self.otherwise: Line | None = None
        """The reply to give once the script is empty."""
        self.requests: list[Request] = []
        self.refused: list[str] = []
        """Why each refused request was refused. Unless the test clears this list, it fails at the
        end.
        """

    def _answer(self, request: Request) -> Reply:
        self.requests.append(request)
        try:
            if not (problem := next(problems_in(request), None)):
                line = self.script.popleft() if self.script else self.otherwise
                reply = line(request) if callable(line) else line
                if reply is not None:
                    return Reply(reply) if isinstance(reply, str) else reply
        except Exception as error:
            problem = repr(error)
        self.refused.append(problem or "the script has run out")
        return Reply(self.refused[-1], status=400)


def _deltas(reply: Reply) -> Iterator[Request]:
    def pieces(text: str) -> list[str]:
        return [text[at : at + _PIECE_CHARS] for at in range(0, len(text), _PIECE_CHARS)]

    yield {"role": "assistant", "content": ""}
    yield from ({"content": piece} for piece in pieces(reply.text))
    for index, (name, arguments) in enumerate(reply.calls):
        opening = {
            "id": f"call_{index}",
            "type": "function",
            "function": {"name": name, "arguments": ""},
        }
        yield {"tool_calls": [{"index": index, **opening}]}
        for piece in pieces(_as_text(arguments)):
            yield {"tool_calls": [{"index": index, "function": {"arguments": piece}}]}
    for url in reply.sources:
        cited = {"url": url, "title": url, "start_index": 0, "end_index": len(reply.text)}
        yield {"annotations": [{"type": "url_citation", "url_citation": cited}]}


def _chunks(request: Request, reply: Reply) -> Iterator[Request]:
    head = {
        "id": "chat",
        "object": "chat.completion.chunk",
        "created": 0,
        "model": request["model"],
    }
    if reply.in_stream:
        yield {"error": {"code": reply.status, "message": reply.text}}
        return
    yield from (head | {"choices": [{"index": 0, "delta": delta}]} for delta in _deltas(reply))
    if reply.cut:
        return
    finish = _finish_reason(reply)
    yield head | {"choices": [{"index": 0, "delta": {}, "finish_reason": finish}]}
    if request.get("stream_options", {}).get("include_usage"):
        yield head | {"choices": [], "usage": _usage(request, reply)}


def _usage(request: Request, reply: Reply) -> Request:
    """A message counts ten tokens, and a delta one."""
    used = {
        "prompt_tokens": 10 * len(request["messages"]),
        "completion_tokens": len(list(_deltas(reply))),
    }
    return used | {"total_tokens": sum(used.values())}


def _finish_reason(reply: Reply) -> str:
    return reply.finish_reason or ("tool_calls" if reply.calls else "stop")


def _completion(request: Request, reply: Reply) -> Request:
    """A reply that is not streamed. Its calls have ids that no other reply of the run has."""
    calls = [
        {
            "id": f"call_{len(request['messages'])}_{index}",
            "type": "function",
            "function": {"name": name, "arguments": _as_text(arguments)},
        }
        for index, (name, arguments) in enumerate(reply.calls)
    ]
    message = {"role": "assistant", "content": reply.text or None, "tool_calls": calls or None}
    return {
        "id": f"chat-{uuid4()}",
        "object": "chat.completion",
        "created": 1,
        "model": request["model"],
        "choices": [{"index": 0, "message": message, "finish_reason": _finish_reason(reply)}],
        "usage": _usage(request, reply),
    }


def _as_text(arguments: Mapping[str, Any] | str) -> str:
    return arguments if isinstance(arguments, str) else json.dumps(arguments)


def _embedding(text: str) -> list[float]:
    """A vector of word counts, so texts that share words are near each other."""
    places = [zlib.crc32(word.encode()) % _DIMENSIONS for word in text.lower().split()]
    return [float(places.count(place)) for place in range(_DIMENSIONS)]


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    scripted: ScriptedModel

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        key = self.headers.get("Authorization", "").removeprefix("Bearer ")
        if key != _KEY:
            reply = Reply(f"Incorrect API key provided: {key}", status=401)
        elif self.path == "/v1/embeddings" and max(map(len, request["input"])) > _EMBEDDED_CHARS:
            reply = Reply("the input is too long for this model", status=400)
        elif self.path == "/v1/embeddings":
            data = [{"embedding": _embedding(text)} for text in request["input"]]
            return self._send(200, json.dumps({"data": data}))
        elif self.path != "/v1/chat/completions":
            reply = Reply("only chat completions and embeddings are served", status=404)
        elif self.headers.get("Content-Type") != "application/json":
            reply = Reply("the body must be JSON", status=415)
        else:
            reply = self.scripted._answer(request)
        if reply.status != 200 and not reply.in_stream:
            return self._send(reply.status, json.dumps({"error": {"message": reply.text}}), reply)
        if not request.get("stream"):
            return self._send(200, json.dumps(_completion(request, reply)), reply)
        events = [*map(json.dumps, _chunks(request, reply)), *([] if reply.cut else ["[DONE]"])]
        return self._send(
            200, "".join(f"data: {one}\n\n" for one in events), reply, "text/event-stream"
        )

    def _send(
        self, status: int, text: str, reply: Reply | None = None, kind: str = "application/json"
    ) -> None:
        body, self.close_connection = text.encode(), bool(reply and reply.cut)
        with suppress(ConnectionError):  # The caller was cancelled or killed.
            self.send_response(status)
            self.send_header("Content-Type", kind)
            self.send_header("Content-Length", str(len(body) + self.close_connection))
            if reply and reply.retry_after:
                self.send_header("Retry-After", reply.retry_after)
            self.end_headers()
            self.wfile.write(body)

    def handle(self) -> None:
        with suppress(ConnectionError):
            super().handle()

    def log_message(self, format: str, *arguments: Any) -> None:
        pass


@contextmanager
def scripted_model(*script: Line) -> Iterator[ScriptedModel]:
    """Serve these replies in order. A line is text, a `Reply`, or a function of the request."""
    handler = type("Handler", (_Handler,), {})
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        scripted = ScriptedModel(f"http://127.0.0.1:{server.server_port}/v1", script)
        handler.scripted = scripted  # type: ignore[attr-defined]
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield scripted
        finally:
            server.shutdown()
    if scripted.refused:
        raise AssertionError(f"the scripted model has refused a request: {scripted.refused[0]}")
