"""What a server has done since it became the writer, for metrics and service discovery."""

from collections import Counter
from dataclasses import dataclass, field

import orjson


@dataclass
class Counters:
    requests: Counter[str] = field(default_factory=Counter)
    errors: Counter[str] = field(default_factory=Counter)
    events: Counter[str] = field(default_factory=Counter)
    fed: int = 0

    def count_reply(self, reply: bytes) -> None:
        if reply.startswith(b'{"error"'):
            self.errors[orjson.loads(reply)["error"]["code"]] += 1
