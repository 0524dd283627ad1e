"""An offer is a handler or a tool as a worker sees it: how to register it, and how to run it."""

from collections.abc import Awaitable, Callable
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import partial
from typing import Any

from tasktrail.adapters.client.connection import Fields, validated
from tasktrail.adapters.worker.app import App, JobHandler
from tasktrail.adapters.worker.context.context import Context, by_alias
from tasktrail.adapters.worker.replay.lease import Lease
from tasktrail.adapters.worker.replay.replay import Replay
from tasktrail.adapters.worker.threads import invoke
from tasktrail.adapters.worker.tools import tool_jobs
from tasktrail.adapters.worker.tools.tools import Tool, from_function
from tasktrail.commands.trees.tools import RegisterTool
from tasktrail.domain.trees.tools import SANDBOX, handler_of


@dataclass(frozen=True)
class Offer:
    command: str
    registration: Fields
    run: Callable[[Replay, Executor], Awaitable[Any]]
    report: Callable[[Lease, Any], tuple[str, Fields]]
    """Turns what `run` has returned into the lease command that ends the job."""
    may_be_held: bool = True
    """False if an invocation uses something scarce, which it must free when its job suspends."""


def own_offers(app: App) -> dict[str, Offer]:
    """The handlers and tools that are the app's own functions, by their jobs' handler name."""
    tools = [from_function(*declared) for declared in app._tools.values()]
    offers = {handler_of(tool.options["name"]): tool_offer(tool) for tool in tools}
    return {name: job_offer(handler) for name, handler in app._handlers.items()} | offers


def tool_offer(tool: Tool) -> Offer:
    options = {name: value for name, value in tool.options.items() if name != "approval"}
    registration = validated(RegisterTool, options)
    return Offer("tool.register", registration, partial(tool_jobs.run, tool), tool_jobs.report)


def sandbox_offer(sandbox: tool_jobs.CodeRunner) -> Offer:
    """The offer to run stored tools. A suspended one must give its sandbox process back."""
    registration = validated(RegisterTool, {"name": SANDBOX})
    run = partial(tool_jobs.run, sandbox)
    return Offer("tool.register", registration, run, tool_jobs.report, may_be_held=False)


def job_offer(handler: JobHandler) -> Offer:
    async def run(replay: Replay, threads: Executor) -> Any:
        lease, joined = replay.lease, replay.lease.claim["joined"]
        context = Context(replay, threads, by_alias(await lease.results(joined)) if joined else {})
        arguments = handler.arguments((await lease.filled_in(lease.claim))["input"])
        replay.branches.set_handler(handler.function)
        return await invoke(threads, handler.function, context, *arguments)

    def report(lease: Lease, returned: Any) -> tuple[str, Fields]:
        return "succeed", {"output": handler.output(returned)}

    return Offer("handler.register", handler.registration(), run, report)
