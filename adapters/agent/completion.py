"""The tool `chatCompletion`: it sends one request to the model, and appends the reply."""

import orjson

from tasktrail.adapters.agent import prompts, recipes, replies
from tasktrail.adapters.agent import schemas as s
from tasktrail.adapters.agent.built_in import Arguments
from tasktrail.adapters.agent.gateway import Gateway, ModelReply
from tasktrail.adapters.agent.recipes import Recipe, Request
from tasktrail.adapters.agent.replies import ModelError
from tasktrail.adapters.agent.transcript import FORMAT, function_name
from tasktrail.adapters.agent.tree_files import TreeFiles, files_of
from tasktrail.adapters.client.exceptions import Unrecoverable
from tasktrail.adapters.client.trees.reading import Selection
from tasktrail.adapters.worker.context.attempts import Step
from tasktrail.adapters.worker.tools.tool_context import Subtasks, ToolContext
from tasktrail.domain import limits
from tasktrail.domain.trees import agent
from tasktrail.domain.trees.drafts import NO_ENTRY
from tasktrail.domain.wire import schemas

_PROMPTS = s.list_of({"anyOf": [s.TEXT, s.fields("file_id", file_id=s.TEXT)]})
OPTIONS = {
    "model": s.TEXT,
    "schema": {"type": ["object", "boolean"]},
    "reasoning_effort": s.TEXT,
    "websearch": s.FLAG,
    "use_multimodal": s.FLAG,
    "context_strategy": s.one_of("lineage", "flattened"),
    "context_size": s.of("integer", minimum=1),
}
"""The parameters that the entry node also has, and passes on."""
PARAMETERS = s.fields(
    **OPTIONS,
    allowedTools=s.list_of(s.TEXT),
    toolChoice=s.of("string", "auto, required, none, or a tool's name"),
    prependSystemPrompts=_PROMPTS,
    appendSystemPrompts=_PROMPTS,
    turn=s.of("object", "The entry node's own account of the turn"),
)
_CHOICES = ("auto", "required", "none")
_FUNCTIONS = 128
_LONGEST_BACKOFF_S = 60


async def run(gateway: Gateway, ctx: ToolContext, arguments: Arguments) -> Subtasks:
    tree_files, request, turn = files_of(ctx), None, arguments.get("turn", {})
    # A node before this call can only be a user's interjection. That may need tools that are not on
    # the shortlist, so have the entry node choose again.
    if turn.get("narrowed") and (await ctx.get_execution_task_chain(limit=1))[0].priorID:
        return ctx.create_subtasks_result(ctx.tool_call(agent.ENTRY_NODE, {"shortlist": None}))

    async def plan(step: Step) -> Recipe:
        nonlocal request
        recipe = await _recipe(gateway, ctx, tree_files, arguments)
        request = await recipes.build_request(recipe, ctx.trees, tree_files, ctx.node_id or "")
        return recipe | {"digest": request.digest}

    recipe = await ctx.step(recipes.STEP, plan)
    request = request or await recipes.build_request(
        recipe, ctx.trees, tree_files, ctx.node_id or ""
    )
    fields = orjson.loads(await tree_files.get(recipe["fields"]))
    reply = await _reply(gateway, ctx, request, fields["model"])

    choice = arguments.get("toolChoice", "auto")
    sent = {tool["function"]["name"] for tool in fields.get("tools", ())}
    names = {function_name(tool): tool for tool in arguments.get("allowedTools", ())}
    offered = {
        name: tool
        for name, tool in names.items()
        if name in sent and choice in (tool, "auto", "required")
    }
    if not reply["calls"]:
        if choice not in ("auto", "none"):
            raise ModelError("a tool had to be called, and the reply called none")
        label = [agent.GAVE_UP] if turn.get("gave_up") else []
        return ctx.create_subtasks_result(replies.answer(reply, arguments.get("schema"), label))
    chain = replies.calls(reply, offered, request.aliases)
    entry_node = ctx.entry_node or (agent.ENTRY_NODE if turn else None)
    if entry_node and NO_ENTRY in chain[-1].get("label", ()):
        chain.append(ctx.tool_call(entry_node))
    return ctx.create_subtasks_result(chain)


async def _recipe(
    gateway: Gateway, ctx: ToolContext, tree_files: TreeFiles, arguments: Arguments
) -> Recipe:
    fields: Arguments = {"model": arguments.get("model", gateway.model.name), "stream": True}
    fields["stream_options"] = {"include_usage": True}
    fields |= await _tool_fields(ctx, arguments)
    if "schema" in arguments:
        if problem := schemas.violation(orjson.dumps(arguments["schema"]), None, "schema"):
            raise Unrecoverable(problem.message)
        shape = {"name": "answer", "schema": replies.as_object(arguments["schema"])}
        fields["response_format"] = {"type": "json_schema", "json_schema": shape}
    if "reasoning_effort" in arguments:
        fields["reasoning_effort"] = arguments["reasoning_effort"]
    if arguments.get("websearch"):
        fields |= gateway.web_search_fields()
    before = arguments.get("prependSystemPrompts", [])
    before = [*before, prompts.ALIASES] if "tools" in fields else before
    selection: Selection = {
        "strategy": arguments.get("context_strategy", "lineage"),
        "subtask_results": "terminal-nested",
        "audience": "llm",
        "limit": arguments.get("context_size"),
    }
    return {
        "format": FORMAT,
        "position": ctx.position,
        "selection": selection,
        "multimodal": arguments.get("use_multimodal", False),
        "before": [await tree_files.prompt(one) for one in before],
        "after": [await tree_files.prompt(one) for one in arguments.get("appendSystemPrompts", ())],
        "fields": await tree_files.put(fields),
        "digest": "",
    }


async def _tool_fields(ctx: ToolContext, arguments: Arguments) -> Arguments:
    allowed, choice = arguments.get("allowedTools", []), arguments.get("toolChoice", "auto")
    known = {tool.name: tool for tool in await ctx.available_tools()} if allowed else {}
    if unknown := [name for name in allowed if name not in known]:
        raise Unrecoverable(f"allowedTools has {unknown[0]!r}, which is no tool that this tree has")
    if choice not in (*_CHOICES, *allowed) or (choice == "required" and not allowed):
        raise Unrecoverable(f"toolChoice is {choice!r}, which allowedTools does not allow")
    if len(set(allowed)) > _FUNCTIONS:
        raise Unrecoverable(f"a model takes {_FUNCTIONS} tools at most; narrow allowedTools")
    functions = []
    for name in sorted(set(allowed)):
        description, parameters = known[name].description, known[name].parameters
        if name == agent.ENTRY_NODE:
            description = prompts.CHOOSE
            parameters = s.fields("allowedTools", allowedTools=s.list_of(s.TEXT))
        shape = {"type": "object", "properties": {}} | (
            parameters if isinstance(parameters, dict) else {}
        )
        function = {
            "name": function_name(name),
            "description": description or "",
            "parameters": shape,
        }
        functions.append({"type": "function", "function": function})
    if choice not in _CHOICES:
        choice = {"type": "function", "function": {"name": function_name(choice)}}
    return {"tools": functions, "tool_choice": choice} if functions else {}


async def _reply(gateway: Gateway, ctx: ToolContext, request: Request, model: str) -> ModelReply:
    """Ask the model, with retries. Each attempt is a step, and each backoff a durable sleep."""

    async def send(step: Step) -> ModelReply:
        return await gateway.complete(request.body, ctx.stream)

    for attempt in range(1, limits.MODEL_ATTEMPTS + 1):
        reply: ModelReply = await ctx.step(f"reply {attempt}", send)
        if "usage" in reply:
            await ctx.record_usage(f"reply {attempt}", model, **reply["usage"])
        if "problem" not in reply:
            return reply
        if reply["remedy"] == "recover":
            raise ModelError(reply["problem"])
        if reply["remedy"] == "none":
            raise Unrecoverable(reply["problem"])
        if attempt < limits.MODEL_ATTEMPTS:
            backoff_s = min(2 ** (attempt - 1), _LONGEST_BACKOFF_S)
            await ctx.sleep(f"backoff {attempt}", reply.get("retry_after_s") or backoff_s)
    # This is unrecoverable, since the entry node could only ask the same server again.
    raise Unrecoverable(f"after {attempt} attempts, {reply['problem']}")
