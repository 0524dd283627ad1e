"""Durable runs of the OpenAI Agents SDK."""

from tasktrail.adapters.frameworks import extras

extras.require("agents", "openai-agents")

from tasktrail.adapters.frameworks.openai_agents.models import TasktrailProvider
from tasktrail.adapters.frameworks.openai_agents.running import run
from tasktrail.adapters.frameworks.openai_agents.session import TasktrailSession
from tasktrail.adapters.frameworks.openai_agents.tools import durable_tool

__all__ = ["TasktrailProvider", "TasktrailSession", "durable_tool", "run"]
