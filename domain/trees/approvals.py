"""What an approver is asked, and how the answer is read. An approval is a wait for a signal."""

from typing import Any

import orjson

from tasktrail.domain import limits

KEY = "call-approval"
"""The key of the wait, in the job of the call."""
SIGNAL = "approval"

_SHOWN_BYTES = 16 * limits.KIB
"""Larger arguments are left out of the question, so that a list of many questions stays small."""

ANSWER = {
    "type": ["boolean", "object"],
    "properties": {
        "approved": {"type": "boolean"},
        "reason": {"type": "string", "maxLength": 2000},
    },
    "required": ["approved"],
    "additionalProperties": False,
}


def details(tool: str, arguments: bytes) -> dict[str, Any]:
    """What the approver sees. In place of large arguments it has their size, and never a part."""
    if len(arguments) > _SHOWN_BYTES:
        return {"tool": tool, "arguments_bytes": len(arguments)}
    return {"tool": tool, "arguments": orjson.loads(arguments)}


def verdict(answer: Any) -> tuple[bool, str | None]:
    """Return whether the answer is a yes, and its reason."""
    if isinstance(answer, dict):
        return answer.get("approved") is True, answer.get("reason")
    return answer is True, None
