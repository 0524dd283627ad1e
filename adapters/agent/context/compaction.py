"""Choosing the older part of a conversation, and writing the request for its summary."""

from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

from tasktrail.adapters.agent import prompts
from tasktrail.adapters.agent.context.blocks import Block, Media, cut
from tasktrail.adapters.agent.context.history import Summary
from tasktrail.adapters.agent.context.transcript import newest_input
from tasktrail.adapters.agent.context.window import Gauge

_KEPT_SHARE = 1 / 3
"""How much of the room in a request the recent turns may keep."""
_SUMMARY_SHARE = 1 / 8
_SUMMARY_TOKENS = 4_096
_SUMMARY_WORDS = 1_500
_CHARS_PER_TOKEN = 4


class SummaryRequest(NamedTuple):
    instruction: str
    text: str
    max_tokens: int
    covered: int
    """How many of the blocks it covers."""


def older_part(blocks: list[Block], room: int) -> int:
    """How many of the oldest blocks to summarize, if a request has `room` bytes for blocks.

    The newest input is always kept. Where it can, the cut falls before a user's turn.
    """
    newest = newest_input(blocks)
    sizes_to_end = [*accumulate(block.size() for block in reversed(blocks))][::-1]
    fitting = [index for index in range(newest) if sizes_to_end[index] <= room * _KEPT_SHARE]
    turns = (index for index in [*fitting, newest] if blocks[index].begins_turn)
    return next(turns, fitting[0] if fitting else newest) if blocks else 0


def request(
    earlier: Summary | None, older: Sequence[Block], window: int, gauge: Gauge
) -> SummaryRequest:
    """Ask for a summary of as many of the blocks as fit the window, and at least of one.

    Any that are left get a summary of their own afterwards, which takes this one in.
    """
    max_tokens = max(1, min(_SUMMARY_TOKENS, int(window * _SUMMARY_SHARE)))
    instruction = prompts.COMPACT.format(words=max(20, min(_SUMMARY_WORDS, max_tokens // 2)))
    room = gauge.size(0.85 * window - max_tokens) - len(instruction) - len(prompts.COMPACT_NOW)
    lines = [f"{prompts.SUMMARY}\n{_clipped(earlier.text, room // 2)}"] if earlier else []
    room -= sum(len(line.encode()) for line in lines)
    covered = 0
    for block in older:
        text = _as_text(block)
        if len(text.encode()) > room:
            if covered:
                break
            text = _clipped(text, room)
        lines.append(text)
        room -= len(text.encode()) + 2
        covered += 1
    text = "\n\n".join([*lines, prompts.COMPACT_NOW])
    return SummaryRequest(instruction, text, max_tokens, covered)


def bounded(summary: str, max_tokens: int) -> str:
    """Cut a summary from a server that ignores `max_tokens`, so that compacting always helps."""
    return cut(summary.strip(), 2 * _CHARS_PER_TOKEN * max_tokens)


def _clipped(text: str, size: int) -> str:
    return cut(text, len(text.encode()[: max(size, 0)].decode(errors="ignore")))


def _as_text(block: Block) -> str:
    parts = [f"[File {part.name}]" if isinstance(part, Media) else part for part in block.parts]
    calls = [f"Called {call.name} {call.arguments}, got: {call.result}" for call in block.calls]
    return f"{block.role.capitalize()}: " + "\n".join([*parts, *calls])
