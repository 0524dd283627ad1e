"""What a model is asked, and what comes of asking."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, NamedTuple, TypedDict

import orjson

from tasktrail.adapters.agent.context.blocks import Block

Quirk = Literal[
    "responses",
    "completion_tokens",
    "unforced",
    "schema_in_prompt",
    "no_images",
    "reasoned_calls",
    "signed_calls",
]
"""A rule of a provider that only its refusal can tell.

- `responses`: it must be asked at `/v1/responses`.
- `completion_tokens`: its name for `max_tokens` is `max_completion_tokens`.
- `unforced`, `schema_in_prompt`, `no_images`: it takes no forced tool, schema or image.
- `reasoned_calls`, `signed_calls`: each call needs reasoning or a signature, even one that it did
  not make.
"""
Remedy = Literal[
    "again", "retry", "recover", "refused", "too_long", "bad_setting", "none", "compact", "skip"
]
"""What to do about a problem.

- `again`: ask at once, since what was learned changes the request.
- `retry`: ask again after a wait.
- `recover`: let the model see the error.
- `refused`, `too_long`, `bad_setting`, `none`: this model cannot answer.
- `compact`, `skip`: nothing was sent. Summarize first, or do without this request.
"""

_TOOLS_TOKENS = 700
"""The most that a provider's own prompt about tools adds."""
_IMAGE_TOKENS = 5_000
_DOCUMENT_BYTES_PER_TOKEN = 20


class Function(NamedTuple):
    name: str
    description: str
    parameters: dict[str, Any]


@dataclass
class Question:
    before: str
    blocks: Sequence[Block]
    after: str = ""
    functions: Sequence[Function] = ()
    choice: Literal["auto", "none", "required"] = "auto"
    forced: str | None = None
    """The one function that must be called."""
    schema: dict[str, Any] | None = None
    websearch: bool = False
    max_tokens: int | None = None
    settings: Mapping[str, Any] = field(default_factory=dict)
    """The temperature, the reasoning effort and the provider's options."""

    @cached_property
    def fixed_size(self) -> int:
        """The bytes that are sent whatever the conversation holds."""
        schemas = [self.schema, *map(list, self.functions)]
        return len(self.before.encode()) + len(self.after.encode()) + len(orjson.dumps(schemas))

    @cached_property
    def size(self) -> int:
        return self.fixed_size + sum(block.size() for block in self.blocks)

    def most_tokens(self) -> int:
        """A bound on the input for budgets. No token of text is shorter than a byte."""
        media = (
            _IMAGE_TOKENS
            + (0 if one.type.startswith("image/") else len(one.data) // _DOCUMENT_BYTES_PER_TOKEN)
            for block in self.blocks
            for one in block.media()
        )
        return self.size + sum(media) + (_TOOLS_TOKENS if self.functions or self.schema else 0)


class ModelReply(TypedDict, total=False):
    """Either what the model has said, or a `problem` and its `remedy`. A step records it."""

    text: str
    calls: list[dict[str, str]]
    sources: list[dict[str, Any]]
    is_cut: bool
    model_state: dict[str, Any]
    notes: dict[str, Any]
    """What the asker needs to know again about the question that was answered."""
    problem: str
    remedy: Remedy
    retry_after_s: float | None
    quirk: Quirk
