"""Deciding what to send to a model with a given window: the question, or a summary's request."""

from dataclasses import dataclass, replace

from tasktrail.adapters.agent import prompts
from tasktrail.adapters.agent.asking import Plan, Trial
from tasktrail.adapters.agent.context import compaction, window
from tasktrail.adapters.agent.context.blocks import Block
from tasktrail.adapters.agent.context.history import History
from tasktrail.adapters.agent.context.transcript import Display, Transcript, newest_input
from tasktrail.adapters.agent.models.questions import ModelReply, Question
from tasktrail.domain import limits

_WORTH_A_SUMMARY = 1 / 16
"""While a request still fits, a smaller share of the window than this is not compacted."""


@dataclass
class Planner:
    history: History
    question: Question
    """The question without its conversation."""
    multimodal: bool | None
    may_compact: bool

    def _blocks(self, trial: Trial) -> list[Block]:
        display = Display(
            # A character for each token is about a quarter of the window.
            result_chars=min(limits.RESULT_CHARS, trial.window or limits.RESULT_CHARS),
            files_as_media=bool(self.multimodal),
            results_as_images=self.multimodal is not False and "no_images" not in trial.quirks,
        )
        return Transcript(self.history, display).blocks()

    def _older(self, trial: Trial, blocks: list[Block]) -> int:
        """How many of the blocks a summary would replace."""
        tokens = window.input_tokens(trial.window or 0, self.question.max_tokens)
        return compaction.older_part(blocks, trial.gauge.size(tokens) - self.question.fixed_size)

    def answer(self, trial: Trial) -> Plan | ModelReply:
        blocks, summary = self._blocks(trial), self.history.summary
        lead = [Block("user", 0, [f"{prompts.SUMMARY}\n{summary.text}"])] if summary else []
        question = replace(self.question, blocks=[*lead, *blocks])
        tokens, size = trial.gauge.tokens(question.size), trial.window
        if size is None or tokens <= window.input_tokens(size, question.max_tokens):
            return Plan(question)

        room = size - (question.max_tokens or 0)
        least = question.fixed_size + sum(one.size() for one in blocks[newest_input(blocks) :])
        if trial.gauge.fewest_tokens(least) > room:
            return self._too_long(trial, least)
        older = sum(block.size() for block in blocks[: self._older(trial, blocks)])
        is_worth_it = tokens > room or trial.gauge.tokens(older) > _WORTH_A_SUMMARY * size
        if self.may_compact and older and is_worth_it:
            return {"remedy": "compact"}
        # Only the provider can say for sure whether it fits, unless it is far too long.
        if (tokens if trial.has_overflowed else trial.gauge.fewest_tokens(question.size)) > room:
            return self._too_long(trial, question.size, is_history=bool(older))
        return Plan(question)

    def _too_long(self, trial: Trial, size: int, *, is_history: bool = False) -> ModelReply:
        question, tokens = self.question, trial.gauge.tokens
        problem = f"the request takes about {tokens(size):,} tokens"
        if question.max_tokens:
            problem += f", max_tokens is {question.max_tokens:,}"
        problem += f", and the window of {trial.endpoint.name} is {trial.window:,}; "
        if is_history:
            advice = "the conversation must be compacted, or context_size must be set"
        elif tokens(question.fixed_size) + (question.max_tokens or 0) > (trial.window or 0) * 0.8:
            advice = "offer fewer tools, shorten the prompts, or lower max_tokens"
        else:
            advice = "the newest message or result is too long, so later turns see only its start"
            return {"problem": problem + advice, "remedy": "too_long"}
        return {"problem": problem + advice, "remedy": "none"}

    def summary(self, trial: Trial) -> Plan | ModelReply:
        blocks = self._blocks(trial)
        if trial.window is None or not (older := self._older(trial, blocks)):
            return {"remedy": "skip"}  # Another worker has decided to compact, and knew more.
        asked = compaction.request(self.history.summary, blocks[:older], trial.window, trial.gauge)
        end = blocks[asked.covered].start
        notes = {
            "until": self.history.nodes[end - 1].id,
            "results": self.history.results_before(end),
            "max_tokens": asked.max_tokens,
        }
        text = [Block("user", 0, [asked.text])]
        settings = self.question.settings
        question = Question(asked.instruction, text, max_tokens=asked.max_tokens, settings=settings)
        return Plan(question, notes)
