"""Writing a question as Pydantic AI's messages."""

from collections.abc import Collection, Iterator
from datetime import UTC, datetime

from pydantic_ai import messages as m

from tasktrail.adapters.agent import prompts
from tasktrail.adapters.agent.context.blocks import Block, Call, Media, Part
from tasktrail.adapters.agent.models import model_state
from tasktrail.adapters.agent.models.model_state import Source
from tasktrail.adapters.agent.models.questions import Question, Quirk

_AT = datetime.fromtimestamp(0, UTC)
"""No provider is sent a message's time. With a fixed one, equal questions give equal messages."""


def messages(question: Question, source: Source, quirks: Collection[Quirk]) -> list[m.ModelMessage]:
    found: list[m.ModelMessage] = []
    request: list[m.ModelRequestPart] = []
    used_ids: set[str] = set()
    for block in _complete(question, quirks):
        if block.role == "system":
            request.append(m.SystemPromptPart(str(block.parts[0]), timestamp=_AT))
        elif block.role == "user":
            content = [_content(part) for part in block.parts]
            only = content[0] if len(content) == 1 and isinstance(content[0], str) else None
            request.append(m.UserPromptPart(only or content, timestamp=_AT))
        else:
            response = model_state.response(block, source, quirks, used_ids, _AT)
            found += [m.ModelRequest(request), response] if request else [response]
            request = list(map(_result, block.calls, response.tool_calls))
    return [*found, m.ModelRequest(request)]


def _complete(question: Question, quirks: Collection[Quirk]) -> Iterator[Block]:
    """Providers want the user to speak first, and the assistant not to speak last."""
    before, blocks, after = question.before, question.blocks, question.after
    if question.choice == "required" and "unforced" in quirks:
        after = f"{after}\n\n{prompts.MUST_CALL}".lstrip()
    spoken = [block for block in blocks if block.role != "system"]
    if before:
        yield Block("system", 0, [before])
    if not spoken or spoken[0].role != "user":
        yield Block("user", 0, [prompts.LEFT_OUT])
    yield from blocks
    if after:
        yield Block("system", 0, [after])
    elif blocks and blocks[-1].role == "assistant" and not blocks[-1].calls:
        yield Block("user", 0, [prompts.GO_ON])


def _content(part: Part) -> str | m.BinaryContent:
    if isinstance(part, Media):
        return m.BinaryContent.narrow_type(m.BinaryContent(part.data, media_type=part.type))
    return part


def _result(call: Call, made: m.ToolCallPart) -> m.ToolReturnPart:
    content = [call.result, *map(_content, call.images)] if call.images else call.result
    return m.ToolReturnPart(call.name, content, made.tool_call_id, timestamp=_AT)
