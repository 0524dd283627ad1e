"""The tool `chatCompletion`: it sends its context to the model, and appends the reply.

If the context has grown too long, it appends a summary in place of a reply, and then itself.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from cachetools import LRUCache

from tasktrail.adapters.agent import parameters, replies
from tasktrail.adapters.agent.asking import Asker, Plan, Trial
from tasktrail.adapters.agent.built_in import Arguments
from tasktrail.adapters.agent.context import compaction
from tasktrail.adapters.agent.context.blocks import function_name
from tasktrail.adapters.agent.context.history import HistoryReader, Summary
from tasktrail.adapters.agent.context.window import Gauge
from tasktrail.adapters.agent.errors import ModelError, RequestRefused, SettingRefused
from tasktrail.adapters.agent.models.endpoints import Endpoints
from tasktrail.adapters.agent.models.questions import ModelReply
from tasktrail.adapters.agent.planning import Planner
from tasktrail.adapters.agent.tree_files import files_of
from tasktrail.adapters.client.exceptions import Unrecoverable
from tasktrail.adapters.worker.tools.tool_context import Subtasks, ToolContext
from tasktrail.domain import limits
from tasktrail.domain.trees import agent
from tasktrail.domain.trees.drafts import NO_ENTRY, Draft
from tasktrail.domain.trees.node import job_id_of
from tasktrail.domain.trees.views import Node

_SUMMARY_TRIES = ("summary ", "second summary ")


@dataclass
class _Conversation:
    """What this worker remembers of a tree. Forgetting it costs a request or some bytes."""

    gauges: dict[tuple[str, str], Gauge] = field(default_factory=lambda: defaultdict(Gauge))
    last_shortlist: str | None = None
    """The job of the last request for a shortlist."""
    ignores_forcing: set[str | None] = field(default_factory=set)
    """The values of the setting `model` under which no shortlist has come."""


class Completion:
    def __init__(self, endpoints: Endpoints) -> None:
        self._endpoints = endpoints
        self._reader = HistoryReader()
        self._known: LRUCache[str, _Conversation] = LRUCache(limits.KNOWN_TREES)

    async def run(self, ctx: ToolContext, arguments: Arguments) -> Subtasks:
        tree_files, turn = files_of(ctx), arguments.get("turn", {})
        if turn.get("narrowed") and await _follows_interjection(ctx):
            # It may need tools that are not on the shortlist, so have the entry node choose again.
            return ctx.create_subtasks_result(ctx.tool_call(agent.ENTRY_NODE, {"shortlist": None}))

        known = self._known.setdefault(tree_files.tree_id, _Conversation())
        trials = [
            Trial(one, known.gauges[one.provider, one.name])
            for one in self._endpoints.choose(arguments.get("model"))
        ]
        question = await parameters.question_of(ctx, tree_files, arguments)
        strategy, size = arguments.get("context_strategy", "lineage"), arguments.get("context_size")
        history = await self._reader.read(ctx, tree_files, strategy, size)
        multimodal, may_compact = arguments.get("use_multimodal"), arguments.get("compaction", True)
        planner = Planner(history, question, multimodal, may_compact)

        like = _last_model_call(tree_files.tree_id, history.nodes)
        if "shortlist" in turn:
            like += filter(None, [known.last_shortlist])
        asker = Asker(ctx, trials, arguments.get("context_window"), like)
        chain = await _Call(ctx, arguments, known, planner, asker).chain()
        return ctx.create_subtasks_result(chain)


def _last_model_call(tree_id: str, nodes: Sequence[Node]) -> list[str]:
    """The job of the call that has appended the model's last reply, if there is one."""
    for node in reversed(nodes):
        is_reply = node.role == "assistant" or NO_ENTRY in (node.label or ())
        if is_reply and node.parentID:
            return [job_id_of(tree_id, node.parentID)]
    return []


async def _follows_interjection(ctx: ToolContext) -> bool:
    """A node before this call in its chain is either a user's interjection or a summary."""
    *before, this = await ctx.get_execution_task_chain(limit=2)
    return bool(this.priorID) and not any(map(Summary.of, before))


@dataclass
class _Call:
    ctx: ToolContext
    arguments: Arguments
    known: _Conversation
    planner: Planner
    asker: Asker

    @property
    def _turn(self) -> Arguments:
        turn: Arguments = self.arguments.get("turn", {})
        return turn

    async def chain(self) -> list[Draft]:
        """The nodes to append."""
        reply = await self._ask("")
        if reply.get("remedy") == "compact":
            summary = await self._summary()
            if isinstance(summary, Summary):
                return [summary.draft(), self.ctx.tool_call(agent.COMPLETION, self.arguments)]
            # The conversation may still fit as it is. The next call tries to compact it again.
            self.planner.may_compact = False
            try:
                reply = await self._ask("uncompacted ")
            except Unrecoverable as error:
                raise type(error)(f"{error} ({summary})") from None
        return self._shortlist(reply) if "shortlist" in self._turn else self._nodes(reply)

    async def _ask(self, prefix: str) -> ModelReply:
        if "shortlist" not in self._turn:
            return await self.asker.ask(prefix, self.planner.answer, streams=True)

        def plan(trial: Trial) -> Plan | ModelReply:
            is_ignored = self.arguments.get("model") in self.known.ignores_forcing
            if (is_ignored or "unforced" in trial.quirks) and "must_choose" not in self._turn:
                return {"remedy": "skip"}
            return self.planner.answer(trial)

        try:
            return await self.asker.ask(prefix, plan)
        except ModelError:
            return {"remedy": "skip"}

    async def _summary(self) -> Summary | str:
        """The summary, or why there is none."""
        for prefix in _SUMMARY_TRIES:
            try:
                reply = await self.asker.ask(prefix, self.planner.summary)
            except (ModelError, RequestRefused, SettingRefused) as error:
                return f"its summary has failed: {error}"
            if "notes" not in reply:
                return "there was nothing to summarize"
            notes = reply["notes"]
            if text := compaction.bounded(reply["text"], notes["max_tokens"]):
                return Summary(text, notes["until"], notes["results"], self.ctx.audience)
        return "the model's summary was empty"

    def _shortlist(self, reply: ModelReply) -> list[Draft]:
        """The entry call with the model's choice of tools, or with all if it has made none."""
        chosen = replies.chosen_tools(reply.get("calls", []))
        if "text" in reply:
            self.known.last_shortlist = self.ctx.job_id
            if not reply["calls"]:
                self.known.ignores_forcing.add(self.arguments.get("model"))
        if chosen is None and "must_choose" in self._turn:
            problem = f"a model takes {parameters.FUNCTIONS} tools at most"
            raise Unrecoverable(f"{problem}, and this one made no shortlist; narrow allowedTools")
        shortlist = {"shortlist": "all" if chosen is None else chosen}
        return [self.ctx.tool_call(agent.ENTRY_NODE, shortlist)]

    def _nodes(self, reply: ModelReply) -> list[Draft]:
        arguments, choice = self.arguments, self.arguments.get("toolChoice", "auto")
        label = [agent.GAVE_UP] if self._turn.get("gave_up") else []
        if reply.get("is_cut"):
            is_answer = not (reply["calls"] or "schema" in arguments) and choice in ("auto", "none")
            return replies.cut_short(reply, label, is_answer=is_answer)
        if not reply["calls"]:
            if choice not in ("auto", "none"):
                raise ModelError("a tool had to be called, and the reply called none")
            return replies.answer(reply, arguments.get("schema"), label)
        offered = {
            function_name(tool): tool
            for tool in arguments.get("allowedTools", ())
            if choice in (tool, "auto", "required")
        }
        aliases = {alias: id for id, alias in self.planner.history.aliases().items()}
        setting = "picked" if "picks" in self._turn else "shortlist"
        chain = replies.calls(reply, offered, aliases, setting)
        entry_node = self.ctx.entry_node or (agent.ENTRY_NODE if self._turn else None)
        if entry_node and NO_ENTRY in chain[-1].get("label", ()):
            chain.append(self.ctx.tool_call(entry_node))
        return chain
