"""Durable runs of Pydantic AI agents."""

from tasktrail.adapters.frameworks import extras

extras.require("pydantic_ai", "pydantic-ai")

from tasktrail.adapters.frameworks.pydantic_ai.durability import TasktrailDurability

__all__ = ["TasktrailDurability"]
