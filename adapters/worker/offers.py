"""What a worker offers: an app's handlers and tools, its MCP servers, the agent, the sandbox."""

from collections.abc import AsyncIterator, Awaitable, Callable
from concurrent.futures import Executor
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from typing import Any

from tasktrail.adapters.client.connection import Fields, validated
from tasktrail.adapters.worker.app import App, JobHandler, McpServer
from tasktrail.adapters.worker.context.context import Context, by_alias
from tasktrail.adapters.worker.model import Model, from_environment
from tasktrail.adapters.worker.replay.lease import Lease
from tasktrail.adapters.worker.replay.replay import Replay
from tasktrail.adapters.worker.threads import invoke
from tasktrail.adapters.worker.tools import tool_jobs
from tasktrail.adapters.worker.tools.tools import Tool, from_function
from tasktrail.commands.trees.tools import RegisterTool
from tasktrail.domain.trees.tools import SANDBOX, handler_of
from tasktrail.domain.wire.errors import TasktrailError
from tasktrail.domain.wire.values import checked


@dataclass(frozen=True)
class Offer:
    command: str
    registration: Fields
    run: Callable[[Replay, Executor], Awaitable[Any]]
    report: Callable[[Lease, Any], tuple[str, Fields]]
    """The lease command that ends the job with what `run` has returned."""
    may_be_held: bool = True
    """False if an invocation ties up something scarce, which a suspension must give back."""


@asynccontextmanager
async def offers_of(app: App, client_id: str | None = None) -> AsyncIterator[list[Offer]]:
    """With `client_id`, only the tools, as a client's own under that worker id."""
    async with AsyncExitStack() as stack:
        tools = [from_function(*declared) for declared in app._tools.values()]
        for server in app._mcp_servers:
            tools += await _mcp_tools(stack, server)
        names = [tool.options["name"] for tool in tools]
        if twice := [name for name in set(names) if names.count(name) > 1]:
            message = f"two tools are named {twice[0]!r}; give the MCP server a prefix"
            raise TasktrailError("conflict", message, "prefix")
        handlers = app._handlers
        if client_id is None and (model := app.model or from_environment()):
            built_in, standard = await _agent(stack, model)
            # The app's own take the place of those with their names.
            tools += [tool for tool in built_in if tool.options["name"] not in names]
            handlers = standard | handlers
        offers = [_tool(tool, tool.options | {"worker_id": client_id}) for tool in tools]
        if client_id is None:
            offers += map(_job, handlers.values())
        # Last, so that no stored tool runs in the place of one that is about to be registered.
        if client_id is None and app._sandbox and find_spec("pydantic_monty"):
            from tasktrail.adapters.worker.sandbox.runner import Sandbox

            sandbox = Sandbox()
            stack.push_async_callback(sandbox.close)
            offers.append(_tool(sandbox, {"name": SANDBOX}))
        yield offers


def own_offers(app: App) -> dict[str, Offer]:
    """The handlers and tools that are the app's own functions, by their jobs' handler name."""
    tools = [from_function(*declared) for declared in app._tools.values()]
    offers = {handler_of(tool.options["name"]): _tool(tool, tool.options) for tool in tools}
    return {name: _job(handler) for name, handler in app._handlers.items()} | offers


async def _agent(stack: AsyncExitStack, model: Model) -> tuple[list[Tool], dict[str, JobHandler]]:
    if not find_spec("openai"):
        raise TasktrailError("invalid", "a worker with a model needs the extra: tasktrail[agent]")
    from tasktrail.adapters.agent.offers import offered

    return await stack.enter_async_context(offered(model))


async def _mcp_tools(stack: AsyncExitStack, server: McpServer) -> list[Tool]:
    if not find_spec("mcp"):
        raise TasktrailError("invalid", "an MCP server's tools need the extra: tasktrail[mcp]")
    from tasktrail.adapters.worker.mcp.tools import offered_tools

    tools = await stack.enter_async_context(offered_tools(server.address, **server.connecting))
    return [Tool(tool.options | server.options, tool.run) for tool in tools]


def _tool(tool: Any, options: Fields) -> Offer:
    registration = validated(RegisterTool, options)
    run = partial(tool_jobs.run, tool)
    return Offer("tool.register", registration, run, tool_jobs.report, options["name"] != SANDBOX)


def _job(handler: JobHandler) -> Offer:
    async def run(replay: Replay, threads: Executor) -> Any:
        lease, joined = replay.lease, replay.lease.claim["joined"]
        context = Context(replay, threads, by_alias(await lease.results(joined)) if joined else {})
        arguments = handler.arguments((await lease.filled_in(lease.claim))["input"])
        replay.branches.handler_is(handler.function)
        return await invoke(threads, handler.function, context, *arguments)

    def report(lease: Lease, returned: Any) -> tuple[str, Fields]:
        return "succeed", {"output": handler.output(returned)}

    return Offer("handler.register", handler.registration(), run, report)


def report_output(lease: Lease, returned: Any) -> tuple[str, Fields]:
    return "succeed", {"output": checked(returned, "output")}
