"""The arguments of `chatCompletion`, and the question that they describe."""

import orjson

from tasktrail.adapters.agent import prompts, replies, task_tools, toolset
from tasktrail.adapters.agent import schemas as s
from tasktrail.adapters.agent.built_in import Arguments
from tasktrail.adapters.agent.context.blocks import function_name
from tasktrail.adapters.agent.models.questions import Function, Question
from tasktrail.adapters.agent.tree_files import TreeFiles
from tasktrail.adapters.client.exceptions import Unrecoverable
from tasktrail.adapters.worker.tools.tool_context import ToolContext
from tasktrail.domain.trees import agent
from tasktrail.domain.wire import schemas

FUNCTIONS = 128
"""The most tools that providers take in one request."""
_NUMBER, _WHOLE = s.of("number"), s.of("integer")
_PROMPTS = s.list_of({"anyOf": [s.TEXT, s.fields("file_id", file_id=s.TEXT)]})
# A tree's owner does not own the worker's account. So no option here can name a header, or anything
# that the provider has stored.
_PROVIDER_OPTIONS = s.fields(
    top_p=_NUMBER,
    top_k=_WHOLE,
    seed=_WHOLE,
    presence_penalty=_NUMBER,
    frequency_penalty=_NUMBER,
    stop_sequences=s.list_of(s.TEXT),
    parallel_tool_calls=s.FLAG,
    cache=s.FLAG,
    openai_text_verbosity=s.TEXT,
    openai_reasoning_summary=s.TEXT,
    anthropic_thinking=s.OBJECT,
    google_thinking_config=s.OBJECT,
    google_safety_settings=s.list_of(s.OBJECT),
    openrouter_provider=s.OBJECT,
    openrouter_reasoning=s.OBJECT,
    extra_body=s.OBJECT,
)
_NOT_IN_EXTRA_BODY = frozenset(
    """model models messages input instructions system tools stream stream_options n best_of
    max_tokens max_completion_tokens max_output_tokens n_predict service_tier plugins store
    previous_response_id conversation container prompt background mcp_servers api_base base_url
    api_key""".split()  # noqa: SIM905
)
"""These would get around the budget, or reach what the worker's account has stored."""
OPTIONS = {
    "model": s.TEXT,
    "schema": {"type": ["object", "boolean"]},
    "reasoning_effort": s.TEXT,
    "max_tokens": s.of("integer", minimum=1, maximum=10_000_000),
    "temperature": s.of("number", minimum=0, maximum=2),
    "provider_options": _PROVIDER_OPTIONS,
    "websearch": s.FLAG,
    "use_multimodal": s.FLAG,
    "context_strategy": s.one_of("lineage", "flattened"),
    "context_size": s.of("integer", minimum=1),
    "context_window": s.of("integer", minimum=512),
    "compaction": s.FLAG,
}
"""The parameters that the entry node also has, and passes on."""
COMPLETION = s.fields(
    **OPTIONS,
    allowedTools=s.list_of(s.TEXT),
    toolChoice=s.of("string", "auto, required, none, or a tool's name"),
    prependSystemPrompts=_PROMPTS,
    appendSystemPrompts=_PROMPTS,
    turn=s.of("object", "The entry node's own account of the turn"),
)
_CHOICES = ("auto", "required", "none")


async def question_of(ctx: ToolContext, tree_files: TreeFiles, arguments: Arguments) -> Question:
    """The question without its conversation. A bad argument ends the turn."""
    functions, choice = await _functions(ctx, arguments), arguments.get("toolChoice", "auto")
    before = await tree_files.texts(arguments.get("prependSystemPrompts", []))
    before += [prompts.ALIASES] if functions else []
    schema = None
    if "schema" in arguments:
        if problem := schemas.violation(orjson.dumps(arguments["schema"]), None, "schema"):
            raise Unrecoverable(problem.message)
        schema = replies.as_object(arguments["schema"])
        # Many servers ignore a schema in its proper place, so the model is told it too.
        before.append(prompts.SCHEMA.format(orjson.dumps(schema).decode()))
    return Question(
        before="\n\n".join(filter(None, before)),
        blocks=(),
        after="\n\n".join(await tree_files.texts(arguments.get("appendSystemPrompts", []))),
        functions=functions,
        choice=(choice if choice in _CHOICES else "required") if functions else "auto",
        forced=None if choice in _CHOICES else function_name(choice),
        schema=schema,
        websearch=arguments.get("websearch", False),
        max_tokens=arguments.get("max_tokens"),
        settings=_settings(arguments),
    )


def _settings(arguments: Arguments) -> Arguments:
    options = arguments.get("provider_options", {})
    if barred := sorted(_NOT_IN_EXTRA_BODY & options.get("extra_body", {}).keys()):
        raise Unrecoverable(f"provider_options.extra_body cannot set {barred[0]!r}")
    named = ("temperature", "reasoning_effort")
    return {**options, **{name: arguments[name] for name in named if name in arguments}}


async def _functions(ctx: ToolContext, arguments: Arguments) -> list[Function]:
    allowed, choice = arguments.get("allowedTools", []), arguments.get("toolChoice", "auto")
    known = await toolset.offered(ctx) if allowed else {}
    if unknown := [name for name in allowed if name not in known]:
        raise Unrecoverable(f"allowedTools has {unknown[0]!r}, which is no tool that this tree has")
    if choice not in (*_CHOICES, *allowed) or (choice == "required" and not allowed):
        raise Unrecoverable(f"toolChoice is {choice!r}, which allowedTools does not allow")
    if len(set(allowed)) > FUNCTIONS:
        raise Unrecoverable(f"a model takes {FUNCTIONS} tools at most; narrow allowedTools")
    functions = []
    for name in sorted(set(allowed)):
        description, parameters = known[name].description or "", known[name].parameters
        if name == agent.ENTRY_NODE:
            picks = "picks" in arguments.get("turn", {})
            description = prompts.PICK if picks else prompts.CHOOSE
            names = s.list_of(s.one_of(*task_tools.TOOLS) if picks else s.TEXT)
            parameters = s.fields("allowedTools", allowedTools=names)
        own = parameters if isinstance(parameters, dict) else {}
        shape = {"type": "object", "properties": {}} | own
        functions.append(Function(function_name(name), description, shape))
    return functions
