"""What a provider wants back with its own reply: reasoning, signatures and ids.

It is kept as the `model_state` of the reply's first node. Only the same model is sent it again.
"""

from collections.abc import Collection
from datetime import datetime
from typing import Any, NamedTuple

from pydantic_ai import messages as m

from tasktrail.adapters.agent.context.blocks import Block, PartState
from tasktrail.adapters.agent.models.questions import Quirk

State = dict[str, Any]

_KEPT_DETAILS = "input_transformations"
"""Where Anthropic has dropped stale reasoning once, each later request must allow that too."""
_NO_REASONING: PartState = {"kind": "thinking", "id": "reasoning_content", "content": " "}
_NO_SIGNATURE = {
    "extra_content": {"google": {"thought_signature": "skip_thought_signature_validator"}}
}
"""What Gemini takes for a call that it has not made."""


class Source(NamedTuple):
    provider: str
    model: str


def of(response: m.ModelResponse, source: Source) -> State | None:
    parts = [_described(part) for part in response.parts]
    details = {k: v for k, v in (response.provider_details or {}).items() if k == _KEPT_DETAILS}
    is_needed = details or any(p and (p["kind"] == "thinking" or "details" in p) for p in parts)
    # A provider's own tools, such as its web search, are not sent back. Their reasoning would then
    # be refused, for want of what followed it.
    if not is_needed or None in parts:
        return None
    return {**source._asdict(), "parts": parts, **({"details": details} if details else {})}


def _described(part: m.ModelResponsePart) -> State | None:
    own: State
    match part:
        case m.ThinkingPart():
            own = {"kind": "thinking", "content": part.content, "signature": part.signature}
        case m.TextPart() if not part.citations:
            own = {"kind": "text", "chars": len(part.content)}
        case m.ToolCallPart():
            own = {"kind": "call", "call_id": part.tool_call_id}
        case _:
            return None
    fields = own | {"id": part.id, "details": part.provider_details or None}
    return {name: value for name, value in fields.items() if value is not None}


def _made_up(block: Block, quirks: Collection[Quirk]) -> list[PartState]:
    """The parts of a reply that this model has not made, or whose state is lost."""
    needs_reasoning = block.calls and "reasoned_calls" in quirks
    call = PartState(kind="call")
    if "signed_calls" in quirks:
        call["details"] = _NO_SIGNATURE
    reasoning = [_NO_REASONING] if needs_reasoning else []
    text = [PartState(kind="text")] if block.parts else []
    return reasoning + text + [call] * len(block.calls)


def response(
    block: Block, source: Source, quirks: Collection[Quirk], used_ids: set[str], at: datetime
) -> m.ModelResponse:
    """A block of the assistant's as a reply. `used_ids` gains the ids of its calls."""
    text, state = "".join(map(str, block.parts)), block.model_state or {}
    described = state.get("parts", [])
    kinds = [part["kind"] for part in described]
    is_whole = kinds.count("call") == len(block.calls) and (not text or "text" in kinds)
    if not (is_whole and (state.get("provider"), state.get("model")) == source):
        state, described = {}, _made_up(block, quirks)
    provider = source.provider if state or {"reasoned_calls", "signed_calls"} & {*quirks} else None
    calls, texts_left = iter(block.calls), sum(part["kind"] == "text" for part in described)
    parts: list[m.ModelResponsePart] = []
    for part in described:
        own: State = {"id": part.get("id"), "provider_details": part.get("details")}
        own["provider_name"] = provider
        if part["kind"] == "thinking":
            signature = part.get("signature")
            parts.append(m.ThinkingPart(part.get("content", ""), signature=signature, **own))
        elif part["kind"] == "text":
            texts_left -= 1
            end = part.get("chars", 0) if texts_left else len(text)
            parts.append(m.TextPart(text[:end], **own))
            text = text[end:]
        else:
            call = next(calls)
            # Some servers number the calls of each reply from zero.
            id = part.get("call_id") or call.id
            id = call.id if id in used_ids else id
            used_ids.add(id)
            parts.append(m.ToolCallPart(call.name, call.arguments, id, **own))
    return m.ModelResponse(
        parts,
        timestamp=at,
        model_name=source.model if state else None,
        provider_name=provider,
        provider_details=state.get("details"),
    )
