"""The tools of an MCP server, offered by a worker as its own."""
