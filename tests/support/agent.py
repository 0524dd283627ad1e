"""Talks to the agent, and reads the requests that its scripted model has received."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cache

from pydantic import TypeAdapter

from tasktrail import TasktrailError
from tasktrail.adapters.client.model_requests import read
from tasktrail.domain.trees.node import job_id_of
from tasktrail.testing import Reply


def calling(tool, /, **arguments):
    return Reply(calls=[(tool, arguments)])


async def say(client, text="hi", tree_id=None, files=None, timeout=90, **settings):
    new = {} if tree_id else {"entry_node": "entryNode", "tool_settings": {"entryNode": settings}}
    return await client.trees.say(text, tree_id=tree_id, files=files, timeout=timeout, **new)


def offered(request):
    return [tool["function"]["name"] for tool in request.get("tools", ())]


def _is_system(message):
    """After the first place, a system prompt is a marked message of the user's."""
    return message["role"] == "system" or str(message.get("content")).startswith("<system>")


def dialogue(request):
    """The messages other than system ones, each as `role: content` and the names of its calls."""

    def line(message):
        calls = [f"{call['function']['name']}()" for call in message.get("tool_calls", ())]
        said = message["content"] or []
        texts = [said] if isinstance(said, str) else [one.get("text", one["type"]) for one in said]
        return " ".join([f"{message['role']}:", *texts, *calls])

    return [line(message) for message in request["messages"] if not _is_system(message)]


def system_prompt(request):
    return "\n".join(one["content"] for one in request["messages"] if _is_system(one))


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


def message_of(turn):
    assert turn.status == "failed", turn
    return turn.answer.content.data["message"]


async def recorded_requests(client, tree_id):
    """The last request of each of the tree's model calls that has sent one."""
    found = []
    for node in await client.trees.get(tree_id):
        if node.content.type == "functioncall" and node.content.data["name"] == "chatCompletion":
            with suppress(TasktrailError):
                found.append((await read(client._connection, job_id_of(tree_id, node.id))).body)
    return found
