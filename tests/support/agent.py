"""Ways to talk to the agent, and to say what its model was sent."""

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
    """Each message but the system's, as `role: content`, with the names of its calls."""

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


def _spelled_out(value):
    """The SDK's lists are `Iterable`, which pydantic checks only as they are read."""
    if isinstance(value, dict):
        return {name: _spelled_out(member) for name, member in value.items()}
    return list(map(_spelled_out, value)) if isinstance(value, list | Iterator) else value


def require_openais_types(request):
    """A field that the types do not have would be dropped, and so make the two differ."""
    assert _spelled_out(_types().validate_python(request)) == request
