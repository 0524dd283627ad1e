"""The tool `askClarifyingQuestions`. Each call is a job, so an answer reaches only that call."""

from typing import Any

from tasktrail.adapters.agent import schemas as s
from tasktrail.adapters.client.exceptions import SignalTimeout
from tasktrail.adapters.worker.tools.tool_context import ToolContext
from tasktrail.domain.trees.agent import ANSWERS

_TIMEOUT_S = 7 * 86400
_TIMEOUT_IN_A_RUN_S = 86400
DESCRIPTION = "Ask the user up to five questions, if the request is unclear and a guess could harm."
_OPTIONS = s.list_of(s.of("string", maxLength=200), "Likely answers to choose from", maxItems=10)
_QUESTION = s.fields("question", question=s.of("string", maxLength=1000), options=_OPTIONS)
PARAMETERS = s.fields("questions", questions=s.list_of(_QUESTION, minItems=1, maxItems=5))


async def run(ctx: ToolContext, arguments: dict[str, Any]) -> list[dict[str, str]] | str:
    questions = arguments["questions"]
    # The options are examples and not an enum, since the right answer may be none of them.
    form = [
        s.of("string", title=one["question"], examples=one.get("options", [])) for one in questions
    ]
    schema = s.of("array", prefixItems=form, minItems=len(form), maxItems=len(form))
    schema["type"] = ["array", "null"]
    prompt = "\n".join(one["question"] for one in questions)
    timeout_s = _TIMEOUT_IN_A_RUN_S if ctx.run else _TIMEOUT_S
    try:
        answers = (await ctx.wait_for_signal(ANSWERS, ANSWERS, timeout_s, prompt, schema)).payload
    except SignalTimeout:
        return "Nobody has answered. Do not ask again; do only what is safe without an answer."
    if answers is None:
        return "In place of an answer, the user has sent the message that follows."
    pairs = zip(questions, answers, strict=True)
    return [{"question": one["question"], "answer": answer} for one, answer in pairs]
