"""The Python SDK: the client, and the worker that runs handlers."""
