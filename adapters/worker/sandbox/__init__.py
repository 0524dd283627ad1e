"""Stored tools: their Python code runs in pydantic-monty, in processes apart from the worker."""
