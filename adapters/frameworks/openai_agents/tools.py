"""A tool of the Agents SDK whose calls are steps."""

import copy
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from agents import (
    ApplyPatchTool,
    ComputerTool,
    CustomTool,
    FunctionTool,
    LocalShellTool,
    ShellTool,
    Tool,
    ToolOriginType,
    ToolOutputFileContent,
    ToolOutputImage,
    ToolOutputText,
)
from agents.tool import get_function_tool_origin
from agents.tool_context import ToolContext
from pydantic_core import PydanticSerializationError, to_jsonable_python

from tasktrail.adapters.client.exceptions import NonRetryable
from tasktrail.adapters.frameworks.openai_agents.keys import next_key
from tasktrail.adapters.frameworks.steps import current_job, run_once
from tasktrail.domain.wire.errors import TasktrailError

_RUN_LOCALLY = (ApplyPatchTool, ComputerTool, CustomTool, LocalShellTool)
_CONTENT = (ToolOutputText, ToolOutputImage, ToolOutputFileContent)


@dataclass(frozen=True)
class _AsStep:
    invoke: Callable[[ToolContext[Any], str], Awaitable[Any]]
    is_agent: bool

    async def __call__(self, call: ToolContext[Any], arguments: str) -> Any:
        ctx = current_job("a durable_tool")

        async def work() -> Any:
            result = await self.invoke(call, arguments)
            if self.is_agent and result is None:
                raise NonRetryable(
                    f"the agent behind the tool {call.tool_name} needs an approval, which a step "
                    "cannot wait for; hand off to that agent instead"
                )
            return _stored(call.tool_name, result)

        return await run_once(
            ctx, next_key(ctx, f"tool {call.tool_name} {call.tool_call_id}"), work
        )


def _stored(name: str, result: Any) -> Any:
    """The SDK takes a content's JSON form as it takes the content, but needs no nulls in it."""
    items = result if isinstance(result, list | tuple) else [result]
    is_content = all(isinstance(one, _CONTENT) for one in items)
    try:
        return to_jsonable_python(result, exclude_none=is_content)
    except (PydanticSerializationError, ValueError) as error:
        raise NonRetryable(
            f"the result of the tool {name} cannot be stored as JSON ({error}); have it return "
            "text, plain data or a pydantic model"
        ) from None


def durable_tool(tool: FunctionTool) -> FunctionTool:
    """A copy of the tool, each of whose calls is a step of the current job."""
    if not isinstance(tool, FunctionTool):
        raise TypeError("durable_tool takes what @function_tool returns; put it above that")
    if isinstance(tool.on_invoke_tool, _AsStep):
        return tool
    origin, durable = get_function_tool_origin(tool), copy.copy(tool)
    is_agent = origin is not None and origin.type is ToolOriginType.AGENT_AS_TOOL
    durable.on_invoke_tool = _AsStep(tool.on_invoke_tool, is_agent)
    return durable


def durable_or_hosted(tool: Tool) -> Tool:
    """A hosted tool runs at the provider, inside the model's call."""
    if isinstance(tool, FunctionTool):
        return durable_tool(tool)
    if isinstance(tool, _RUN_LOCALLY) or (isinstance(tool, ShellTool) and tool.executor):
        message = (
            f"a {type(tool).__name__} would run again after each wait or crash; offer it as a "
            "@function_tool"
        )
        raise TasktrailError("invalid", message)
    return tool
