"""The OpenAI Agents SDK: model calls and tool calls as steps, and a session in a thread."""
