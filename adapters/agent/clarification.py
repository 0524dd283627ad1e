"""The tool `askClarifyingQuestions`. Each call is a job of its own, so no answer can go astray."""

from typing import Any

from tasktrail.adapters.agent import schemas as s
from tasktrail.adapters.sdk.trees.tool_context import ToolContext

NAME = "askClarifyingQuestions"
SIGNAL = "answers"
DESCRIPTION = "Ask the user up to five questions, if the request is unclear and a guess could harm."
_OPTIONS = s.list_of(s.of("string", maxLength=200), "Likely answers to choose from", maxItems=10)
_QUESTION = s.fields("question", question=s.of("string", maxLength=1000), options=_OPTIONS)
PARAMETERS = s.fields("questions", questions=s.list_of(_QUESTION, minItems=1, maxItems=5))


async def run(ctx: ToolContext, arguments: dict[str, Any]) -> list[dict[str, str]]:
    questions = arguments["questions"]
    # The options are examples, since the right answer may be none of them.
    form = [
        s.of("string", title=one["question"], examples=one.get("options", [])) for one in questions
    ]
    schema = s.of("array", prefixItems=form, minItems=len(form), maxItems=len(form))
    prompt = "\n".join(one["question"] for one in questions)
    answers = (await ctx.wait_for_signal(SIGNAL, SIGNAL, prompt=prompt, schema=schema)).payload
    pairs = zip(questions, answers, strict=True)
    return [{"question": one["question"], "answer": answer} for one, answer in pairs]
