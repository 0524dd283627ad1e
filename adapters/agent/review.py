"""The review after a run: one more turn in the run's own tree, with three tools of its own."""

from contextlib import suppress
from functools import partial
from typing import Any

from tasktrail.adapters.agent import prompts, toolset
from tasktrail.adapters.agent import schemas as s
from tasktrail.adapters.agent.built_in import Arguments, BuiltIn
from tasktrail.adapters.client.exceptions import NonRetryable
from tasktrail.adapters.client.trees import drafts
from tasktrail.adapters.worker.context.context import Context
from tasktrail.adapters.worker.tools.tool_context import ToolContext
from tasktrail.domain.tasks.views import RunContext
from tasktrail.domain.trees import agent
from tasktrail.domain.wire.errors import TasktrailError

_ROUNDS = 8


def run_of(ctx: Context) -> RunContext:
    if ctx.run is None:
        raise NonRetryable("this works only for a run of a task")
    return ctx.run


async def _tools_of_the_run(ctx: ToolContext) -> set[str]:
    """The tools that the run was allowed.

    The review reads the same untrusted text as the run, so the code that it stores gets no others.
    """
    settings = (await ctx.trees.info(ctx.tree_id or "")).tool_settings.get(agent.ENTRY_NODE, {})
    return set(await toolset.allowed(ctx, settings))


async def _store(ctx: ToolContext, arguments: Arguments) -> Any:
    tools = sorted(await _tools_of_the_run(ctx))
    return await ctx.tasks.command("store", "function.store", **arguments, tools=tools)


async def _on_own_task(name: str, ctx: ToolContext, arguments: Arguments) -> Any:
    fields = {"entrypoint" if key == "function_id" else key: one for key, one in arguments.items()}
    if "entrypoint" in fields:
        tools = (await ctx.tasks.function(fields["entrypoint"])).tools
        if tools is None or set(tools) - await _tools_of_the_run(ctx):
            raise NonRetryable(f"attach only a function from {toolset.STORE}")
    return await ctx.tasks.command(name, name, task_id=run_of(ctx).task_id, **fields)


TOOLS = {
    toolset.STORE: BuiltIn(
        "Store a function, and get its function_id.",
        s.fields("name", "code", name=s.TEXT, code=s.TEXT, description=s.TEXT),
        _store,
    ),
    toolset.ATTACH: BuiltIn(
        "Have this task's future runs execute a stored function.",
        s.fields(
            *("function_id", "rationale", "equivalence_manifest"),
            "anti_oversimplification_checklist",
            function_id=s.TEXT,
            rationale=s.TEXT,
            equivalence_manifest=s.of("object", "Each thing that the run did, and the code for it"),
            anti_oversimplification_checklist=s.of("object", "Each check and branch that is kept"),
        ),
        partial(_on_own_task, "review.attach_entrypoint"),
    ),
    toolset.SUBMIT: BuiltIn(
        "Ask that the attached function run unattended. A review allows two submissions.",
        s.fields(
            *("certification_evidence", "promotion_rationale"),
            certification_evidence=s.OBJECT,
            promotion_rationale=s.TEXT,
        ),
        partial(_on_own_task, "review.submit_certification"),
    ),
}


async def review(ctx: Context, input: Any) -> None:
    """Let the model turn a run into a stored function, and certify that."""
    run = run_of(ctx)
    tree_id = run.tree_id or ""
    settings = {"allowedTools": list(TOOLS), "use_tool_chooser": False, "max_rounds": _ROUNDS}
    turn = [drafts.message(prompts.REVIEW, "user"), drafts.tool_call(agent.ENTRY_NODE, settings)]
    await ctx.trees.append("review", turn, tree_id=tree_id, after=input["node_id"])
    await ctx.trees.wait("review", tree_id)
    # Close the review, so that the next successful run can open another. This fails harmlessly if a
    # certification has closed it already.
    with suppress(TasktrailError):
        await ctx.tasks.command("close", "review.close", task_id=run.task_id)
