"""The HTTP API, and the console that runs on it."""
