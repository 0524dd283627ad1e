"""Talks to the agent, and reads the requests that its scripted model has received."""

from collections.abc import Iterator
from functools import cache

from pydantic import TypeAdapter

from tasktrail.testing import Reply


def calling(tool, /, **arguments):
    return Reply(calls=[(tool, arguments)])


async def say(client, text="hi", tree_id=None, files=None, **settings):
    new = {} if tree_id else {"entry_node": "entryNode", "tool_settings": {"entryNode": settings}}
    return await client.trees.say(text, tree_id=tree_id, files=files, timeout=90, **new)


def offered(request):
    return [tool["function"]["name"] for tool in request.get("tools", ())]


def dialogue(request):
    """The messages other than system ones, each as `role: content` and the names of its calls."""

    def line(message):
        calls = [f"{call['function']['name']}()" for call in message.get("tool_calls", ())]
        return " ".join([f"{message['role']}:", *filter(None, [message["content"]]), *calls])

    return [line(message) for message in request["messages"] if message["role"] != "system"]


def system_prompt(request):
    return "\n".join(one["content"] for one in request["messages"] if one["role"] == "system")


@cache
def _types():
    from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming

    return TypeAdapter(CompletionCreateParamsStreaming)


def _with_real_lists(value):
    """OpenAI's types declare lists as `Iterable`, which pydantic checks only when they are read."""
    if isinstance(value, dict):
        return {name: _with_real_lists(member) for name, member in value.items()}
    return list(map(_with_real_lists, value)) if isinstance(value, list | Iterator) else value


def require_openais_types(request):
    """Checks a request against OpenAI's types. Validation drops unknown fields, so those fail."""
    assert _with_real_lists(_types().validate_python(request)) == request
