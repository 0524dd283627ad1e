"""Which tools a model may be offered."""

from collections.abc import Mapping
from threading import Lock
from typing import Any

from cachetools import LRUCache

from tasktrail.adapters.agent import task_tools
from tasktrail.adapters.client.exceptions import Unrecoverable
from tasktrail.adapters.worker.tools.tool_context import ToolContext
from tasktrail.domain.trees import agent
from tasktrail.domain.trees.views import ToolInfo

FOR_REVIEWS = STORE, ATTACH, SUBMIT = "storeFunction", "attachEntrypoint", "submitCertification"

_offered: LRUCache[str | None, dict[str, ToolInfo]] = LRUCache(64)
_offered_lock = Lock()


def may_ask(ctx: ToolContext, settings: dict[str, Any]) -> bool:
    is_offline = ctx.run and ctx.run.execution_mode == "offline"
    return bool(settings.get("use_clarification", True)) and not is_offline


async def offered(ctx: ToolContext) -> Mapping[str, ToolInfo]:
    """The tools as they were when the call began, by name. Calls share the result."""
    mark = ctx._tools_mark
    with _offered_lock:
        known = _offered.get(mark)
    if known is None:
        known = {tool.name: tool for tool in await ctx.available_tools()}
        if mark:
            with _offered_lock:
                _offered[mark] = known
    return known


async def allowed(ctx: ToolContext, settings: dict[str, Any]) -> dict[str, ToolInfo]:
    known = await offered(ctx)
    named = settings.get("allowedTools", settings.get("default_tools"))
    if named is None:
        # The task tools are not offered by default. Otherwise any inbound message that starts a run
        # could have the model rewrite the schedule.
        special = {*task_tools.TOOLS, *FOR_REVIEWS}
        named = [
            n
            for n, tool in known.items()
            if n not in special and not tool.render_options.get("hideLlm")
        ]
    if settings.get("task_tools") and "allowedTools" not in settings:
        named = [*named, *task_tools.TOOLS]
    if unknown := [name for name in named if name not in known]:
        raise Unrecoverable(f"the entry node is to offer {unknown[0]!r}, and there is no such tool")
    barred = {
        agent.ENTRY_NODE,
        agent.COMPLETION,
        *([] if may_ask(ctx, settings) else [agent.CLARIFY]),
    }
    return {name: known[name] for name in named if name not in barred}
