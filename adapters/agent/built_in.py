"""How the agent declares one of its tools."""

from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple

from tasktrail.adapters.agent import schemas as s
from tasktrail.adapters.worker.tools.tool_context import ToolContext
from tasktrail.domain.trees.drafts import Audience

Arguments = dict[str, Any]


class BuiltIn(NamedTuple):
    """A tool whose schema is written by hand, because every word of it goes to the model."""

    description: str
    parameters: s.Schema
    run: Callable[[ToolContext, Arguments], Awaitable[Any]]
    hide_from: tuple[Audience, ...] = ()
