"""Estimating tokens, to tell whether a request fits a model's window.

No provider's tokenizer is at hand. So a request is measured in bytes, and the provider's own counts
say how many tokens a byte of this conversation takes.
"""

import math
from dataclasses import dataclass

_FEWEST_PER_BYTE, _MOST_PER_BYTE = 1 / 6, 1.0
_PLAIN_ENGLISH = 1 / 4
_FULL = 0.8
"""The share of the window at which a conversation is compacted."""
_REPLY_TOKENS = 4_096


@dataclass
class Gauge:
    """What a worker has learned about one conversation on one model."""

    tokens_per_byte: float = 1 / 3
    window: int | None = None
    """A guess, after an overflow that did not state the window."""

    def tokens(self, size: int) -> int:
        return math.ceil(size * self.tokens_per_byte)

    def fewest_tokens(self, size: int) -> int:
        """A low estimate, for refusing a message without asking the provider."""
        return math.floor(size * min(self.tokens_per_byte, _PLAIN_ENGLISH))

    def size(self, tokens: float) -> int:
        return math.floor(tokens / self.tokens_per_byte)

    def note_usage(self, size: int, input_tokens: int) -> None:
        self.tokens_per_byte = min(max(input_tokens / size, _FEWEST_PER_BYTE), _MOST_PER_BYTE)

    def note_overflow(self, size: int, window: int | None, max_tokens: int | None) -> None:
        """Change the estimates, so that the refused request no longer seems to fit."""
        if window is None:
            self.window = math.floor(0.9 * (self.tokens(size) + (max_tokens or 0)))
        else:
            at_least = window - (max_tokens or 0) + 1
            self.tokens_per_byte = max(self.tokens_per_byte, 1.1 * at_least / size)


def reply_tokens(window: int | None) -> int:
    """The room that is kept for a reply, and its limit under a budget, without `max_tokens`."""
    return min(_REPLY_TOKENS, window // 4) if window else _REPLY_TOKENS


def input_tokens(window: int, max_tokens: int | None) -> int:
    """How long a request can be before its conversation is compacted."""
    return min(math.floor(_FULL * window), window - (max_tokens or reply_tokens(window)))
