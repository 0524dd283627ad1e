"""For tests: the real engine with a clock that you move, and a language model that you script."""

from tasktrail.adapters.agent.scripted import Reply, ScriptedModel, scripted_model
from tasktrail.adapters.sdk.testing import Engine, engine

__all__ = ["Engine", "Reply", "ScriptedModel", "engine", "scripted_model"]
