"""Asking a provider, through Pydantic AI's model layer. Only a worker with a model imports it."""
