"""For testing handlers: the real engine on a temporary database, with a clock that you move."""

from tasktrail.adapters.sdk.testing import Engine, engine

__all__ = ["Engine", "engine"]
