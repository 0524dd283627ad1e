"""`run`: the Agents SDK's runner, with all that its agents do made durable."""

import asyncio
import copy
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import orjson
from agents import (
    Agent,
    Handoff,
    Model,
    RunConfig,
    RunContextWrapper,
    Runner,
    RunResult,
    Tool,
    ToolApprovalItem,
    TResponseInputItem,
)

from tasktrail.adapters.frameworks import steps
from tasktrail.adapters.frameworks.openai_agents import keys
from tasktrail.adapters.frameworks.openai_agents.models import TasktrailProvider
from tasktrail.adapters.frameworks.openai_agents.session import TasktrailSession
from tasktrail.adapters.frameworks.openai_agents.tools import durable_or_hosted
from tasktrail.adapters.worker.context.context import Context
from tasktrail.domain.jobs.retry import Retry
from tasktrail.domain.wire.errors import TasktrailError


async def run(
    agent: Agent[Any],
    input: str | list[TResponseInputItem],
    *,
    approvers: Sequence[str] | None = None,
    stream: bool = False,
    retry: Retry | None = None,
    run_config: RunConfig | None = None,
    **options: Any,
) -> RunResult:
    """As `Runner.run`, inside the current job. Each model call and each tool call is a step.

    A call that needs approval waits for the signal `approval` from one of `approvers`, or else from
    the job's owner. With `stream`, the models' text goes to `client.jobs.stream` as it arrives.
    `retry` applies to each model call.
    """
    asked, ctx = steps.approver_list(approvers), steps.current_job("tasktrail.openai_agents.run")
    if not isinstance(options.get("session"), TasktrailSession | None):
        message = "another session would get its items again on each re-entry; use TasktrailSession"
        raise TasktrailError("invalid", message, "session")
    config = run_config or RunConfig()
    provider = TasktrailProvider(config.model_provider, stream=stream, retry=retry)
    model = provider.durable(config.model) if isinstance(config.model, Model) else config.model
    options["run_config"] = replace(config, model_provider=provider, model=model)
    first = _DurableAgents(provider).of(agent)

    with keys.one_run(ctx, agent.name):
        result = await Runner.run(first, input, **options)
        options.pop("context", None)  # The state has it.
        # A step starts again after a wait, and its model might then ask for other arguments.
        while result.interruptions and not ctx.in_step:
            state, calls = result.to_state(), result.interruptions
            verdicts = await asyncio.gather(*(_ask(ctx, call, asked) for call in calls))
            for call, (is_approved, reason) in zip(calls, verdicts, strict=True):
                if is_approved:
                    state.approve(call)
                else:
                    state.reject(call, rejection_message=reason)
            result = await Runner.run(first, state, **options)
    return result


async def _ask(
    ctx: Context, call: ToolApprovalItem, approvers: list[str] | None
) -> tuple[bool, str | None]:
    try:
        arguments = orjson.loads(call.arguments or "{}")
    except orjson.JSONDecodeError:
        arguments = call.arguments
    key = keys.next_key(ctx, f"approval {call.call_id}")
    return await steps.ask_approval(ctx, key, call.name or "a tool", arguments, approvers)


class _DurableAgents:
    """Copies of an agent and of those that it hands off to, which may hand back."""

    def __init__(self, provider: TasktrailProvider) -> None:
        self._provider = provider
        self._copies: dict[int, tuple[Agent[Any], Agent[Any]]] = {}

    def of(self, agent: Agent[Any]) -> Agent[Any]:
        if id(agent) in self._copies:
            return self._copies[id(agent)][1]
        durable = copy.copy(agent)
        self._copies[id(agent)] = agent, durable
        if isinstance(agent.model, Model):
            durable.model = self._provider.durable(agent.model)
        durable.tools = [durable_or_hosted(tool) for tool in agent.tools]
        durable.handoffs = [
            self.of(one) if isinstance(one, Agent) else self._handoff(one) for one in agent.handoffs
        ]

        async def get_mcp_tools(run_context: RunContextWrapper[Any]) -> list[Tool]:
            return [durable_or_hosted(tool) for tool in await agent.get_mcp_tools(run_context)]

        if agent.mcp_servers:
            durable.get_mcp_tools = get_mcp_tools  # type: ignore[method-assign]
        return durable

    def _handoff(self, handoff: Handoff[Any, Any]) -> Handoff[Any, Any]:
        async def invoke(context: RunContextWrapper[Any], arguments: str) -> Agent[Any]:
            return self.of(await handoff.on_invoke_handoff(context, arguments))

        return replace(handoff, on_invoke_handoff=invoke)
