"""Tasktrail as an MCP server: the registry's queries and commands, as tools for an assistant.

For the tools of other MCP servers, which a worker offers, see `adapters/worker/mcp/`.
"""
