"""Pydantic AI: model calls and tool calls as steps, and approvals as signals."""
