"""Generates a seed's program: a tree of asyncio constructs, with calls of `ctx` as its leaves.

A script ends the open calls one at a time, and only while the handler is idle. Every branch ends in
a call that waits for the script. So a seed has one right result, however fast anything runs.
"""

from dataclasses import dataclass
from itertools import count
from random import Random
from typing import Any


@dataclass(frozen=True)
class Part:
    kind: str
    key: str
    option: Any = None
    parts: tuple["Part", ...] = ()


_WAITS = ("signal", "sleep", "child")
_AT_ONCE = ("now", "send", "patched", "pause", "refused")


class _Generator:
    def __init__(self, seed: int) -> None:
        self._rng = Random(seed)
        self._numbers = count(1)

    def _part(self, kind: str, option: Any = None, *parts: Part) -> Part:
        return Part(kind, f"{kind}-{next(self._numbers)}", option, parts)

    def leaf(self) -> Part:
        rng = self._rng
        match rng.choice(["step"] * 4 + ["signal", *_WAITS, "asking step"]):
            case "step":
                return self._part("step", rng.choice(["ok"] * 4 + ["fails", "declines", "flaky"]))
            case "asking step":
                return self._part("step", "ok", self._part(rng.choice(_WAITS)))
            case "signal":
                return self._part("signal", rng.choice([None, None, None, "times out"]))
            case kind:
                return self._part(kind)

    def branch(self, depth: int) -> Part:
        rng = self._rng
        parts = []
        for _ in range(rng.choice([1, 1, 2])):
            if rng.random() < 0.25:
                parts.append(self._part(rng.choice(_AT_ONCE)))
            parts.append(self.construct(depth - 1) if depth and rng.random() < 0.6 else self.leaf())
        return self._part("sequence", None, *parts)

    def construct(self, depth: int) -> Part:
        rng = self._rng
        branches = (self.branch(depth) for _ in range(rng.choice([2, 2, 3])))
        match rng.choice(["gather", "race", "race", "group", "in turn", "try", "long", "short"]):
            case "gather":
                return self._part("gather", rng.choice(["all", "raises", "limited"]), *branches)
            case "race":
                return self._part("race", rng.choice(["cancels", "cancels", "leaves"]), *branches)
            case "try":
                return self._part("try", None, self.branch(depth), self.leaf(), self.leaf())
            case "long":
                how = rng.choice(["timeout", "wait_for", "wait"])
                return self._part("long", how, self.branch(depth), self.leaf())
            case "short":
                how = rng.choice(["timeout", "wait_for", "wait", "timeout_s", "race"])
                slow = "step" if how == "timeout_s" else rng.choice(["step", "signal", "sleep"])
                late = self._part(slow, "never")
                if how != "timeout_s" and rng.random() < 0.3:
                    late = self._part("stall", None, self._part("send"))
                return self._part("short", how, late, self.leaf())
            case kind:
                return self._part(kind, None, *branches)


def generate(seed: int) -> Part:
    generator = _Generator(seed)
    caught = Part(
        "try", "top", None, (generator.construct(seed % 3), generator.leaf(), generator.leaf())
    )
    return Part("sequence", "all", None, (caught, generator.branch(1)))
