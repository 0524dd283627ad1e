"""Trees: immutable nodes, the tool calls among them, and the tools."""
