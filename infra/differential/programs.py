"""A seed's handler, as a tree of constructs.

The outside world moves one thing at a time, and only when the handler is at rest. Every branch ends
in something that the world has to move. So a seed has one right result, however fast anything runs.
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


class _Writer:
    def __init__(self, seed: int) -> None:
        self._dice = Random(seed)
        self._numbers = count(1)

    def _part(self, kind: str, option: Any = None, *parts: Part) -> Part:
        return Part(kind, f"{kind}-{next(self._numbers)}", option, parts)

    def leaf(self) -> Part:
        dice = self._dice
        match dice.choice(["step"] * 4 + ["signal", *_WAITS, "asking step"]):
            case "step":
                return self._part("step", dice.choice(["ok"] * 4 + ["fails", "declines", "flaky"]))
            case "asking step":
                return self._part("step", "ok", self._part(dice.choice(_WAITS)))
            case "signal":
                return self._part("signal", dice.choice([None, None, None, "times out"]))
            case kind:
                return self._part(kind)

    def branch(self, depth: int) -> Part:
        dice = self._dice
        parts = []
        for _ in range(dice.choice([1, 1, 2])):
            if dice.random() < 0.25:
                parts.append(self._part(dice.choice(_AT_ONCE)))
            parts.append(
                self.construct(depth - 1) if depth and dice.random() < 0.6 else self.leaf()
            )
        return self._part("sequence", None, *parts)

    def construct(self, depth: int) -> Part:
        dice = self._dice
        branches = (self.branch(depth) for _ in range(dice.choice([2, 2, 3])))
        match dice.choice(["gather", "race", "race", "group", "in turn", "try", "long", "short"]):
            case "gather":
                return self._part("gather", dice.choice(["all", "raises", "limited"]), *branches)
            case "race":
                return self._part("race", dice.choice(["cancels", "cancels", "leaves"]), *branches)
            case "try":
                return self._part("try", None, self.branch(depth), self.leaf(), self.leaf())
            case "long":
                how = dice.choice(["timeout", "wait_for", "wait"])
                return self._part("long", how, self.branch(depth), self.leaf())
            case "short":
                how = dice.choice(["timeout", "wait_for", "wait", "timeout_s", "race"])
                slow = "step" if how == "timeout_s" else dice.choice(["step", "signal", "sleep"])
                late = self._part(slow, "never")
                if how != "timeout_s" and dice.random() < 0.3:
                    late = self._part("stall", None, self._part("send"))
                return self._part("short", how, late, self.leaf())
            case kind:
                return self._part(kind, None, *branches)


def generate(seed: int) -> Part:
    writer = _Writer(seed)
    caught = Part("try", "top", None, (writer.construct(seed % 3), writer.leaf(), writer.leaf()))
    return Part("sequence", "all", None, (caught, writer.branch(1)))
