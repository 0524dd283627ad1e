"""From a model's reply to the nodes that it appends."""

import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import orjson

from tasktrail.adapters.agent.errors import ModelError
from tasktrail.adapters.agent.models.questions import ModelReply
from tasktrail.adapters.client.exceptions import Unrecoverable
from tasktrail.adapters.client.trees import drafts
from tasktrail.domain.trees import agent, tools
from tasktrail.domain.trees.arguments import USE
from tasktrail.domain.trees.drafts import NO_ENTRY, Draft
from tasktrail.domain.wire import schemas
from tasktrail.domain.wire.errors import TasktrailError, shorten
from tasktrail.domain.wire.values import checked, parse_json

_FENCED = re.compile(r"```[a-zA-Z]*\s*(.*)```", re.DOTALL)


def as_object(schema: Any) -> dict[str, Any]:
    """Providers accept only an object's schema, so wrap any other in an object with a `value`."""
    if isinstance(schema, dict) and schema.get("type") == "object":
        return schema
    inner = dict(schema) if isinstance(schema, dict) else {}
    shared = {name: inner.pop(name) for name in ("$defs", "definitions") if name in inner}
    return {"type": "object", "properties": {"value": inner}, "required": ["value"], **shared}


def _json(text: str, what: str) -> Any:
    try:
        return checked(parse_json(text.encode()), what)
    except TasktrailError as error:
        raise ModelError(f"{what}: {error}; it was {shorten(text)!r}") from None


def _answer_json(text: str) -> Any:
    """A model that was only told the schema often puts its JSON in a Markdown block."""
    try:
        return _json(text, "the reply")
    except ModelError:
        if not (fenced := _FENCED.search(text)):
            raise
    return _json(fenced[1], "the reply")


def _with_state(chain: list[Draft], reply: ModelReply) -> list[Draft]:
    if "model_state" in reply:
        chain[0]["content"]["model_state"] = reply["model_state"]
    return chain


def answer(reply: ModelReply, schema: Any, label: list[str]) -> list[Draft]:
    text = reply["text"]
    fields: drafts.NodeFields = {"label": label} if label else {}
    if not text.strip():
        raise ModelError("the reply was empty")
    if schema is None:
        node = drafts.message(text, ann=reply["sources"] or None, **fields)
    else:
        value, wrapped = _answer_json(text), as_object(schema)
        if violation := schemas.violation(orjson.dumps(wrapped), orjson.dumps(value), "the reply"):
            raise ModelError(violation.message)
        node = drafts.structured(value if wrapped is schema else value["value"])
    return _with_state([node, drafts.chain_end()], reply)


def cut_short(reply: ModelReply, label: list[str], *, is_answer: bool) -> list[Draft]:
    """Keep the text of a reply that has reached its limit. Asking again would only cut it again.

    Unfinished calls or JSON cannot be used, so the turn then ends in an error.
    """
    problem = "the reply was cut short at its limit of tokens; raise max_tokens"
    if not reply["text"].strip():
        raise Unrecoverable(problem)
    kept, end = answer(reply, None, [*label, agent.CUT])
    error = {"tool": agent.COMPLETION, "code": tools.UNRECOVERABLE, "message": problem}
    return [kept, end if is_answer else drafts.error(error)]


def calls(
    reply: ModelReply, offered: Mapping[str, str], aliases: Mapping[str, str], setting: str
) -> list[Draft]:
    """Turn the reply's tool calls into drafts. If one is invalid, none is made.

    `offered` maps each name that the model was given to the tool's real name. If the model calls
    the entry node to choose tools, that call gets only its choice, as `setting`.
    """
    chain = [drafts.message(reply["text"])] if reply["text"].strip() else []
    for call in reply["calls"]:
        if (tool := offered.get(call["name"])) is None:
            known = ", ".join(offered) or "none"
            raise ModelError(f"there is no tool {shorten(call['name'])!r}; the tools are: {known}")
        if tool == agent.ENTRY_NODE:
            if (chosen := chosen_tools([call])) is None:
                raise ModelError("allowedTools must be a list of names")
            return [drafts.tool_call(agent.ENTRY_NODE, {setting: chosen})]
        arguments = _arguments(call)
        use = _references(arguments.pop(USE, None) or {}, aliases)
        chain.append(drafts.tool_call(tool, arguments, use=use, label=[NO_ENTRY]))
    return _with_state(chain, reply)


def _arguments(call: dict[str, str]) -> dict[str, Any]:
    what = f"the arguments of {call['name']}"
    arguments = _json(call["arguments"].strip() or "{}", what)
    if not isinstance(arguments, dict):
        raise ModelError(f"{what} must be a JSON object")
    return arguments


def chosen_tools(calls: list[dict[str, str]]) -> list[str] | None:
    """The tools that the model has asked the entry node for, if it has done so properly."""
    for call in calls:
        with suppress(ModelError):
            chosen = _arguments(call).get("allowedTools")
            is_list = isinstance(chosen, list) and all(isinstance(one, str) for one in chosen)
            if call["name"] == agent.ENTRY_NODE and is_list:
                return chosen
    return None


def _references(given: Any, aliases: Mapping[str, str]) -> dict[str, str]:
    if not isinstance(given, dict):
        raise ModelError(f'{USE} must be an object, as in {{"argument": "result1"}}')
    for alias in given.values():
        if not (isinstance(alias, str) and alias in aliases):
            raise ModelError(f"{USE} names {shorten(str(alias))!r}, which is not an earlier result")
    return {path: aliases[alias] for path, alias in given.items()}
