"""The tool `entryNode`: it decides what the model is asked next."""

from string import Template
from typing import Any

import orjson

from tasktrail.adapters.agent import parameters, progress, prompts, task_tools, toolset
from tasktrail.adapters.agent import schemas as s
from tasktrail.adapters.agent.tree_files import files_of
from tasktrail.adapters.client.exceptions import Unrecoverable
from tasktrail.adapters.worker.tools.tool_context import Subtasks, ToolContext
from tasktrail.domain.tasks.run import SILENT
from tasktrail.domain.trees import agent
from tasktrail.domain.trees.placeholders import as_text
from tasktrail.domain.trees.settings import require_known
from tasktrail.domain.trees.views import ToolInfo
from tasktrail.domain.wire import times
from tasktrail.domain.wire.errors import TasktrailError, shorten
from tasktrail.domain.wire.schemas import violation

Settings = dict[str, Any]

# The defaults are not in the schema. The server would add them to each call's arguments, where they
# would override the settings that were chosen earlier in the turn.
PARAMETERS = s.fields(
    **parameters.OPTIONS,
    role=s.one_of("ask", "update"),
    prompts=s.fields(**dict.fromkeys(prompts.TEMPLATES, s.TEXT)),
    allowedTools=s.list_of(s.TEXT),
    shortlist={"anyOf": [s.list_of(s.TEXT), s.one_of("all"), {"type": "null"}]},
    picked=s.list_of(s.TEXT),
    default_tools=s.list_of(s.TEXT),
    task_tools=s.FLAG,
    use_clarification=s.FLAG,
    use_tool_chooser=s.FLAG,
    tool_chooser_min_tools=s.of("integer", minimum=0),
    max_error_retries=s.of("integer", minimum=0),
    max_rounds=s.of("integer", minimum=1),
)
_DEFAULTS: Settings = {
    "use_tool_chooser": True,
    "tool_chooser_min_tools": 5,
    "max_error_retries": 3,
    "max_rounds": 50,
}
_ROLES: dict[str | None, Settings] = {
    None: {},
    "ask": {"prompts": {"base": prompts.ASK}, "allowedTools": [*task_tools.READING]},
    "update": {
        "prompts": {"base": prompts.UPDATE},
        "allowedTools": [*task_tools.READING, *task_tools.CHANGING, agent.CLARIFY],
    },
}


async def run(ctx: ToolContext, arguments: Settings) -> Subtasks:
    this_round = await _Round.of(ctx, arguments)
    past, settings, tools = this_round.past, this_round.settings, list(this_round.tools)

    if past.gave_up and past.error:
        said = past.error.get("message") if isinstance(past.error, dict) else None
        raise Unrecoverable(f"the model could not go on: {as_text(said or past.error)}")
    if past.failures > settings["max_error_retries"]:
        return await this_round.give_up(f"{past.failures} attempts in a row have failed")
    if past.rounds >= settings["max_rounds"]:
        return await this_round.give_up(f"its {past.rounds} rounds are used up")
    advice = this_round.prompt("recover") if past.error else None
    if settings.get("websearch"):
        return await this_round.complete(advice, {"websearch": True})
    if advice is not None:
        return await this_round.offer_tools(advice)
    is_many = settings["use_tool_chooser"] and len(tools) > settings["tool_chooser_min_tools"]
    if past.follows_user and is_many:
        return await this_round.shortlist()
    return await this_round.offer_tools(None)


def _require_valid(inherited: Settings) -> None:
    """Check the arguments of the turn's earlier entry calls.

    If one was refused for them, the turn must end. Going on without them could drop a restriction.
    """
    try:
        require_known(PARAMETERS, inherited, ("arguments",))
    except TasktrailError as error:
        raise Unrecoverable(error.message) from None
    if inherited and (
        problem := violation(orjson.dumps(PARAMETERS), orjson.dumps(inherited), "arguments")
    ):
        raise Unrecoverable(problem.message)


class _Round:
    """One run of the entry node, with the settings and tools that apply to it."""

    def __init__(
        self,
        ctx: ToolContext,
        past: progress.Progress,
        settings: Settings,
        tools: dict[str, ToolInfo],
    ) -> None:
        self._ctx = ctx
        self.past = past
        self.settings = settings
        self.tools = tools

    @classmethod
    async def of(cls, ctx: ToolContext, arguments: Settings) -> "_Round":
        """Merge the settings, weakest first: defaults, the tree, earlier calls, this call."""
        past = await progress.read(ctx, files_of(ctx))
        _require_valid(past.inherited)
        past.inherited |= {name: value for name, value in arguments.items() if name in past.own}
        given = arguments | past.inherited
        role = _ROLES[given.get("role")]
        settings = _DEFAULTS | ({"use_tool_chooser": False} if role else {}) | role | given
        settings["prompts"] = role.get("prompts", {}) | given.get("prompts", {})
        tools = await toolset.allowed(ctx, settings)
        if isinstance(chosen := given.get("shortlist"), list):
            tools = {name: tools[name] for name in tools if name in (*chosen, agent.CLARIFY)}
        return cls(ctx, past, settings, tools)

    def prompt(self, name: str, **values: str) -> str:
        template = self.settings["prompts"].get(name, prompts.TEMPLATES[name])
        return Template(template).safe_substitute(values)

    async def give_up(self, why: str) -> Subtasks:
        return await self._ask(self.prompt("give_up", why=why), {}, gave_up=True)

    async def shortlist(self) -> Subtasks:
        lines = (
            f"- {name}: {shorten(' '.join((tool.description or '').split()), 300)}"
            for name, tool in self.tools.items()
        )
        forced = {"allowedTools": [agent.ENTRY_NODE], "toolChoice": agent.ENTRY_NODE}
        marks = {"must_choose": True} if len(self.tools) >= parameters.FUNCTIONS else {}
        advice = self.prompt("shortlist", tools="\n".join(lines))
        return await self._ask(advice, forced, shortlist=True, **marks)

    async def offer_tools(self, advice: str | None) -> Subtasks:
        settings = self.settings
        adds_task_tools = settings.get("task_tools") and "allowedTools" not in settings
        if not (adds_task_tools and settings.get("shortlist") == "all"):
            return await self.complete(advice, {"allowedTools": list(self.tools)})
        # The model has made no shortlist. The tools for tasks take thousands of tokens, so in their
        # place it gets one tool by which to pick them.
        held_back = task_tools.TOOLS.keys() - settings.get("picked", ())
        self.tools = {name: tool for name, tool in self.tools.items() if name not in held_back}
        offered = {"allowedTools": [*self.tools, agent.ENTRY_NODE]}
        return await self.complete(advice, offered, picks=True)

    async def complete(self, advice: str | None, arguments: Settings, **marks: bool) -> Subtasks:
        schema = {"schema": self.settings["schema"]} if "schema" in self.settings else {}
        return await self._ask(advice, arguments | schema, **marks)

    async def _ask(self, advice: str | None, arguments: Settings, **marks: bool) -> Subtasks:
        ctx, tree_files = self._ctx, files_of(self._ctx)
        before, after = [self.prompt("base")], [advice] if advice else []
        if ctx.run and ctx.run.visibility_policy == SILENT:
            before.append(self.prompt("silent"))
        if not toolset.may_ask(ctx, self.settings):
            before.append(self.prompt("offline"))
        if self.tools.keys() & task_tools.TOOLS.keys():
            # The time goes last, so that a new turn does not change the prefix that the provider
            # has cached.
            after.append(prompts.NOW.format(times.to_datetime(1000 * self.past.asked_at_ms)))
        passed_on = parameters.OPTIONS.keys() - {"schema", "websearch"}
        fields = {name: value for name, value in self.settings.items() if name in passed_on}
        fields["prependSystemPrompts"] = [await tree_files.prompt(one) for one in before]
        if after:
            fields["appendSystemPrompts"] = [await tree_files.prompt(one) for one in after]
        fields["turn"] = await progress.turn_argument(self.past, tree_files, **marks)
        call = ctx.tool_call(agent.COMPLETION, fields | arguments)
        return ctx.create_subtasks_result(call, take_interjections="gave_up" not in marks)
