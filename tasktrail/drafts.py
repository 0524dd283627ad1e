"""Builders of the drafts that `client.trees.append` and a tool's subtasks take."""

from tasktrail.adapters.client.trees.drafts import (
    attachments,
    chain_end,
    error,
    message,
    node_id,
    public_key,
    sign,
    structured,
    tool_call,
    tool_definition,
    tool_result,
)

__all__ = [
    "attachments",
    "chain_end",
    "error",
    "message",
    "node_id",
    "public_key",
    "sign",
    "structured",
    "tool_call",
    "tool_definition",
    "tool_result",
]
