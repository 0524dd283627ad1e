"""A stand-in for any provider, on loopback. It refuses what breaks the rules that it is given.

Each module beside this one speaks one API. It has `check`, which yields the ways in which a request
breaks that API's own rules, and `events`, which streams a reply.
"""

import json
import threading
from collections import deque
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tasktrail import Model
from tests.support.providers import anthropic, chat, google, responses

KEY = "sk-stand-in-0123456789"
_APIS = {
    "/v1/chat/completions": chat,
    "/v1/responses": responses,
    "/v1/messages": anthropic,
    "/v1beta/models/": google,
}


@dataclass
class Say:
    """A reply. With `thought`, it has reasoning or a signature, which must then come back."""

    text: str = ""
    calls: list = field(default_factory=list)
    thought: str | None = None
    is_cut: bool = False
    input_tokens: int = 100
    output_tokens: int = 20


@dataclass
class Raw:
    """A response that is sent as it is. A tuple as the body is a stream of events."""

    status: int
    body: object


def refusal(message, status=400, **fields):
    return Raw(status, {"error": {"message": message, "type": "invalid_request_error", **fields}})


class StandIn:
    def __init__(self, url, rules):
        self.url = url
        self.rules = list(rules)
        """Each is a function of the path and the request, which may return a `Raw` refusal."""
        self.script = deque()
        self.otherwise = None
        self.bodies, self.paths, self.headers, self.refused = [], [], [], []
        self.thoughts = {}
        """What was thought before each call, by the call's id."""

    @property
    def requests(self):
        return list(map(json.loads, self.bodies))

    def model(self, name="a-name-that-nobody-knows"):
        is_at_root = name.startswith(("anthropic:", "google:"))
        return Model(name, self.url if is_at_root else f"{self.url}/v1", KEY)

    def answer(self, path, headers, body):
        self.bodies.append(body)
        self.paths.append(path)
        self.headers.append(headers)
        request = json.loads(body)
        api = next((api for start, api in _APIS.items() if path.startswith(start)), None)
        if api is None:
            return refusal("no such path", 404)
        if not any(KEY in value for value in headers.values()):
            return refusal("bad key", 401)
        broken = [rule(path, request) for rule in self.rules]
        broken += map(api.refusal, api.check(request, self.thoughts))
        if found := next(filter(None, broken), None):
            self.refused.append(found)
            return found if isinstance(found, Raw) else Raw(400, found)
        reply = self.script.popleft() if self.script else self.otherwise
        reply = reply(request) if callable(reply) else reply
        if isinstance(reply, Raw):
            return reply
        reply = Say(reply) if isinstance(reply, str) else reply
        ids = [f"call_{len(self.bodies)}_{number}" for number in range(len(reply.calls))]
        if reply.thought and ids:
            self.thoughts[ids[0]] = reply.thought
        if api is responses and not request.get("stream"):
            return Raw(200, responses.whole(request, reply, ids))
        return Raw(200, tuple(api.events(request, reply, ids)))


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        raw = self.server.stand_in.answer(self.path, dict(self.headers), body)
        is_stream = isinstance(raw.body, tuple)
        text = "".join(map(_event, raw.body)) if is_stream else json.dumps(raw.body)
        with suppress(ConnectionError):
            self.send_response(raw.status)
            self.send_header(
                "Content-Type", "text/event-stream" if is_stream else "application/json"
            )
            self.send_header("Content-Length", str(len(text.encode())))
            self.end_headers()
            self.wfile.write(text.encode())

    def log_message(self, *_):
        pass


def _event(data):
    name = f"event: {data['type']}\n" if isinstance(data, dict) and "type" in data else ""
    return f"{name}data: {json.dumps(data)}\n\n"


class _Server(ThreadingHTTPServer):
    request_queue_size = 128


@contextmanager
def stand_in(*rules):
    with _Server(("127.0.0.1", 0), _Handler) as server:
        server.stand_in = StandIn(f"http://127.0.0.1:{server.server_port}", rules)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server.stand_in
        finally:
            server.shutdown()
