"""Deciding what a worker offers for an app: its own code, MCP tools, the agent and the sandbox.

The last three need extras that are slow to import, so each is imported only when it is used.
"""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from importlib.util import find_spec

from tasktrail.adapters.client.connection import Fields
from tasktrail.adapters.worker.app import App, JobHandler, McpServer
from tasktrail.adapters.worker.model import Models, from_environment
from tasktrail.adapters.worker.offers import Offer, job_offer, sandbox_offer, tool_offer
from tasktrail.adapters.worker.tools.tools import Tool, from_function
from tasktrail.domain.trees.drafts import render_options
from tasktrail.domain.wire.errors import TasktrailError


@asynccontextmanager
async def offers_of(app: App) -> AsyncIterator[list[Offer]]:
    """Everything that a worker offers for the app."""
    async with AsyncExitStack() as stack:
        tools = await _app_tools(stack, app)
        handlers = app._handlers
        model = from_environment() if app.model is None else app.model
        if model is not None:
            agent_tools, agent_handlers = await _agent(stack, model)
            # An app's own tool or handler replaces the agent's of the same name.
            taken = {tool.options["name"] for tool in tools}
            tools += [tool for tool in agent_tools if tool.options["name"] not in taken]
            handlers = agent_handlers | handlers

        offers = [*map(tool_offer, tools), *map(job_offer, handlers.values())]
        # The sandbox is registered last. Otherwise a stored tool could run in the place of a tool
        # of the same name that is about to be registered.
        if app._sandbox and find_spec("pydantic_monty"):
            offers.append(_sandbox(stack))
        yield offers


@asynccontextmanager
async def tools_of(app: App) -> AsyncIterator[list[Offer]]:
    """Only the app's tools, for a client that runs them itself."""
    async with AsyncExitStack() as stack:
        yield [tool_offer(tool) for tool in await _app_tools(stack, app)]


async def _app_tools(stack: AsyncExitStack, app: App) -> list[Tool]:
    tools = [from_function(*declared) for declared in app._tools.values()]
    for server in app._mcp_servers:
        tools += await _mcp_tools(stack, server)
    names = [tool.options["name"] for tool in tools]
    if twice := [name for name in set(names) if names.count(name) > 1]:
        message = f"two tools are named {twice[0]!r}; give the MCP server a prefix"
        raise TasktrailError("conflict", message, "prefix")
    return tools


async def _mcp_tools(stack: AsyncExitStack, server: McpServer) -> list[Tool]:
    if not find_spec("mcp"):
        raise TasktrailError("invalid", "an MCP server's tools need the extra: tasktrail[mcp]")
    from tasktrail.adapters.worker.mcp.tools import offered_tools

    tools = await stack.enter_async_context(offered_tools(server.address, **server.connecting))
    return [Tool(tool.options | server.options, tool.run) for tool in tools]


async def _agent(stack: AsyncExitStack, model: Models) -> tuple[list[Tool], dict[str, JobHandler]]:
    if not find_spec("pydantic_ai"):
        raise TasktrailError("invalid", "a worker with a model needs the extra: tasktrail[agent]")
    from tasktrail.adapters.agent import catalog

    tools = []
    for name, built_in in (await stack.enter_async_context(catalog.tools(model))).items():
        options: Fields = {
            "name": name,
            "description": built_in.description,
            "parameters": built_in.parameters,
        }
        if built_in.hide_from:
            options["render_options"] = render_options(built_in.hide_from)
        tools.append(Tool(options, built_in.run))
    return tools, catalog.handlers()._handlers


def _sandbox(stack: AsyncExitStack) -> Offer:
    from tasktrail.adapters.worker.sandbox.runner import Sandbox

    sandbox = Sandbox()
    stack.push_async_callback(sandbox.close)
    return sandbox_offer(sandbox)
