"""Turning the tools that an MCP server lists into ours: their names, calls and results."""

import asyncio
import re
from collections.abc import AsyncIterator, Collection, Mapping, Sequence
from contextlib import asynccontextmanager
from functools import partial
from typing import Any

import orjson
from mcp import Client, MCPError, types

from tasktrail.adapters.client.exceptions import NonRetryable
from tasktrail.adapters.worker.mcp import parameters
from tasktrail.adapters.worker.mcp.sessions import Sessions
from tasktrail.adapters.worker.mcp.transports import Address
from tasktrail.adapters.worker.tools.tool_context import ToolContext
from tasktrail.adapters.worker.tools.tools import Tool
from tasktrail.domain import limits
from tasktrail.domain.wire.errors import TasktrailError, shorten

LISTING_S = 30.0
_NAME_CHARS = 128


class McpToolError(NonRetryable):
    """The server has refused a call, or its tool has reported an error."""


@asynccontextmanager
async def offered_tools(
    server: str | Sequence[str],
    *,
    env: Mapping[str, str] | None = None,
    headers: Mapping[str, str] | None = None,
    prefix: str = "",
    only: Collection[str] | None = None,
) -> AsyncIterator[list[Tool]]:
    """`server` is a URL or a command. `only` holds names as the server spells them."""
    address = Address(server, env, headers)
    sessions = Sessions(address)
    try:
        listed = await sessions.ask(partial(_list, address))
        named = _named(address, _chosen(address, listed, only), prefix)
        yield [
            Tool(_options(name, tool), partial(_call, address, sessions, tool.name))
            for name, tool in named.items()
        ]
    finally:
        await sessions.close()


async def _list(address: Address, client: Client) -> list[types.Tool]:
    try:
        async with asyncio.timeout(LISTING_S):
            page = await client.list_tools()
            tools = list(page.tools)
            while page.next_cursor:
                page = await client.list_tools(cursor=page.next_cursor)
                tools += page.tools
            return tools
    except TimeoutError:
        problem = f"it had not finished after {LISTING_S:g} s"
    except (MCPError, ValueError) as error:
        problem = shorten(address.masked(str(error)))
    raise TasktrailError("unavailable", f"{address} did not list its tools: {problem}")


def _chosen(
    address: Address, listed: list[types.Tool], only: Collection[str] | None
) -> list[types.Tool]:
    if only is None:
        return listed
    names = [tool.name for tool in listed]
    for name in only:
        if name not in names:
            offered = shorten(", ".join(names), 1000) or "none"
            message = f"{address} has no tool {name!r}; it has: {offered}"
            raise TasktrailError("invalid", message, "only")
    return [tool for tool in listed if tool.name in only]


def _named(address: Address, tools: list[types.Tool], prefix: str) -> dict[str, types.Tool]:
    named: dict[str, types.Tool] = {}
    for tool in tools:
        name = re.sub(r"[^a-zA-Z0-9_-]", "_", prefix + tool.name)[:_NAME_CHARS]
        if name in named:
            message = (
                f"the tools {named[name].name!r} and {tool.name!r} of {address} would both be "
                f"named {name!r}; choose one with `only`"
            )
            raise TasktrailError("conflict", message, "only")
        named[name] = tool
    return named


def _options(name: str, tool: types.Tool) -> dict[str, Any]:
    description = shorten(tool.description or tool.title or "", limits.TEXT_CHARS)
    schema = parameters.usable(name, tool.input_schema)
    return {"name": name, "description": description, "parameters": schema}


async def _call(
    address: Address, sessions: Sessions, name: str, ctx: ToolContext, arguments: dict[str, Any]
) -> Any:
    try:
        result = await sessions.ask(lambda client: client.call_tool(name, arguments))
    except MCPError as error:
        raise McpToolError(
            f"the server refused the call: {address.masked(error.message)}"
        ) from None
    return _value(address, result)


def _value(address: Address, result: types.CallToolResult) -> Any:
    texts = [block.text for block in result.content if isinstance(block, types.TextContent)]
    if result.is_error:
        raise McpToolError(
            address.masked("\n".join(texts)) or "the tool failed, and gave no reason"
        )
    has_image = any(isinstance(block, types.ImageContent) for block in result.content)
    if result.structured_content is not None and not has_image:
        return result.structured_content
    if len(texts) == len(result.content):
        return "\n".join(texts) if texts else None
    blocks = list(result.content)
    if result.structured_content is not None and not texts:
        blocks.append(types.TextContent(text=orjson.dumps(result.structured_content).decode()))
    return [block.model_dump(mode="json", by_alias=True, exclude_none=True) for block in blocks]
