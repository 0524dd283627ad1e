"""The built-in job handlers. Each asks the model in a tree, so that every call can be audited."""

from contextlib import suppress
from typing import Any

from tasktrail.adapters.agent import prompts
from tasktrail.adapters.agent import schemas as s
from tasktrail.adapters.agent.context.blocks import cut
from tasktrail.adapters.agent.review import run_of
from tasktrail.adapters.client.exceptions import NonRetryable
from tasktrail.adapters.client.trees import drafts
from tasktrail.adapters.worker.context.attempts import Step
from tasktrail.adapters.worker.context.context import Context
from tasktrail.domain.trees import agent
from tasktrail.domain.trees.drafts import Draft
from tasktrail.domain.trees.placeholders import as_text
from tasktrail.domain.trees.views import Node
from tasktrail.domain.wire.errors import TasktrailError

_SUMMARIZED_NODES = 30
_QUOTED_CHARS = 600


def _data_of(answer: Node | None) -> Any:
    if answer is None:
        raise NonRetryable("the tree has ended without an answer")
    data = answer.content.data
    if answer.content.type == "error":
        raise NonRetryable(as_text(data.get("message", data) if isinstance(data, dict) else data))
    if agent.GAVE_UP in (answer.label or ()):
        raise NonRetryable(as_text(data))
    return data


async def _answer(ctx: Context, chain: list[Draft], **settings: Any) -> Any:
    call = drafts.tool_call(agent.ENTRY_NODE, settings)
    tree = await ctx.trees.append("ask", [*chain, call], entry_node=agent.ENTRY_NODE)
    return _data_of(await ctx.trees.wait("answer", tree.tree_id))


async def _without_tools(ctx: Context, prompt: str, data: list[Any], **settings: Any) -> Any:
    chain = [drafts.structured(one, "user") for one in data]
    return await _answer(ctx, chain, prompts={"base": prompt}, allowedTools=[], **settings)


async def pursue(ctx: Context, input: Any = None) -> Any:
    """Pursue the job's objective with the worker's tools. The output fits its output_schema."""
    if not ctx.objective:
        raise NonRetryable("the handler agent needs an objective")
    chain = [drafts.message(ctx.objective, "user")]
    if input is not None:
        chain.append(drafts.structured(input, "user", name="input"))
    shape = {} if ctx.output_schema is None else {"schema": ctx.output_schema}
    return await _answer(ctx, chain, **shape)


async def judge(ctx: Context, input: Any) -> list[str]:
    """Decide which triggers an inbound message is meant for, and start their runs."""
    candidates = dict(enumerate(input["candidates"], 1))
    tasks = [
        {"number": number, "name": one["name"], "description": one["description"]}
        for number, one in candidates.items()
    ]
    schema = s.fields("matches", matches=s.list_of(s.of("integer", enum=list(candidates))))
    data = [{"message": input["message"]}, *tasks]
    verdict = await _without_tools(ctx, prompts.JUDGE, data, schema=schema)
    started = []
    for number in sorted(set(verdict["matches"])):
        task_id, token = (candidates[number][one] for one in ("task_id", "trigger_attempt_token"))
        # One task may have been paused or changed meanwhile, which must not stop the others.
        with suppress(TasktrailError):
            run = await ctx.tasks.execute(task_id, task_id, trigger_attempt_token=token)
            started.append(run.run_key)
    return started


async def classify(ctx: Context, input: Any) -> str:
    """Stop a run if an interjection asks for that."""
    schema = s.fields("intent", intent=s.one_of("cancel", "continue"))
    data = [{"message": input["message"]}]
    intent = (await _without_tools(ctx, prompts.CLASSIFY, data, schema=schema))["intent"]
    if intent == "cancel":
        reason = input["message"][:200]
        await ctx.tasks.command("stop", "run.stop", run_key=input["run_key"], reason=reason)
    return str(intent)


async def summarize(ctx: Context, input: Any) -> str:
    """Say in two sentences what a run has done."""
    run = run_of(ctx)

    async def recent(step: Step) -> list[str]:
        nodes = await ctx.trees.context(
            run.tree_id or "", input["node_id"], audience="llm", limit=_SUMMARIZED_NODES
        )
        return [
            f"{node.role} {node.content.type}: {cut(as_text(node.content.data), _QUOTED_CHARS)}"
            for node in nodes
        ]

    data = {"task": run.name, "steps": await ctx.step("recent", recent)}
    return str(await _without_tools(ctx, prompts.SUMMARIZE, [data], max_error_retries=1))
