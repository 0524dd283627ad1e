"""A block is what the model is shown as one message, in a form that no provider has shaped yet.

A call and its result are in the same block. So no cut, cancellation or odd tree can leave one
without the other.
"""

import hashlib
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, Required

from typing_extensions import TypedDict

_NAME_CHARS = 64
_MESSAGE_BYTES = 16
"""What a provider's template adds to each message and call."""
_MEDIA_BYTES = 4_500
"""The text that takes about as many tokens as an image."""


class Media(NamedTuple):
    name: str
    type: str
    data: bytes


Part = str | Media


class PartState(TypedDict, total=False):
    kind: Required[Literal["thinking", "text", "call"]]
    id: str
    details: dict[str, Any]
    content: str
    signature: str
    chars: int
    call_id: str


class ModelState(TypedDict, total=False):
    """A reply's parts in order, without the text and the arguments, which its nodes hold."""

    provider: str
    model: str
    parts: list[PartState]
    details: dict[str, Any]


class Call(NamedTuple):
    id: str
    name: str
    arguments: str
    result: str
    images: list[Media]


@dataclass
class Block:
    role: Literal["system", "user", "assistant"]
    start: int
    """The place of the block's first node in the context."""
    parts: list[Part] = field(default_factory=list)
    calls: list[Call] = field(default_factory=list)
    model_state: ModelState | None = None
    """What the provider has asked to be sent back with this reply of its own."""
    begins_turn: bool = False

    def media(self) -> list[Media]:
        attached = [part for part in self.parts if isinstance(part, Media)]
        return attached + [image for call in self.calls for image in call.images]

    def size(self) -> int:
        """The block's size in bytes of text, from which its tokens are estimated."""
        texts = [part for part in self.parts if isinstance(part, str)]
        texts += [text for call in self.calls for text in (call.name, call.arguments, call.result)]
        texts += [part.get("content", "") for part in (self.model_state or {}).get("parts", ())]
        overhead = _MESSAGE_BYTES * (1 + 4 * len(self.calls)) + _MEDIA_BYTES * len(self.media())
        return overhead + sum(len(text.encode()) for text in texts)


def function_name(tool: str) -> str:
    """The tool's name for the model. Providers allow 64 characters, so a longer one is cut."""
    if len(tool) <= _NAME_CHARS:
        return tool
    return f"{tool[: _NAME_CHARS - 9]}_{hashlib.sha256(tool.encode()).hexdigest()[:8]}"


def cut(text: str, most: int) -> str:
    if len(text) <= most:
        return text
    return f"{text[:most]}\n[Cut here: {len(text) - most:,} more characters follow.]"
