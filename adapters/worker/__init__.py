"""Running handlers and tools: claiming jobs, replaying them, and the `ctx` that they are given."""
