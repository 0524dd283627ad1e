"""From a model's reply to the nodes that it appends."""

from collections.abc import Mapping
from typing import Any

import orjson

from tasktrail.adapters.agent.gateway import ModelReply
from tasktrail.adapters.client.exceptions import NonRetryable
from tasktrail.adapters.client.trees import drafts
from tasktrail.domain.trees import agent
from tasktrail.domain.trees.arguments import USE
from tasktrail.domain.trees.drafts import NO_ENTRY, Draft
from tasktrail.domain.wire import schemas
from tasktrail.domain.wire.errors import TasktrailError, shorten
from tasktrail.domain.wire.values import checked, parse_json


class ModelError(NonRetryable):
    """The reply cannot be used. The message is written for the model, which may try again."""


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


def answer(reply: ModelReply, schema: Any, label: list[str]) -> list[Draft]:
    text = reply["text"]
    fields: drafts.NodeFields = {"label": label} if label else {}
    if not text.strip():
        raise ModelError("the reply was empty")
    if schema is None:
        return [drafts.message(text, ann=reply["sources"] or None, **fields), drafts.chain_end()]
    value, wrapped = _json(text, "the reply"), as_object(schema)
    if violation := schemas.violation(orjson.dumps(wrapped), orjson.dumps(value), "the reply"):
        raise ModelError(violation.message)
    return [drafts.structured(value if wrapped is schema else value["value"]), drafts.chain_end()]


def calls(reply: ModelReply, offered: Mapping[str, str], aliases: Mapping[str, str]) -> list[Draft]:
    """Turn the reply's tool calls into drafts. If one is invalid, none is made.

    `offered` maps each name that the model was given to the tool's real name.
    """
    chain = [drafts.message(reply["text"])] if reply["text"].strip() else []
    for call in reply["calls"]:
        if (tool := offered.get(call["name"])) is None:
            known = ", ".join(offered) or "none"
            raise ModelError(f"there is no tool {shorten(call['name'])!r}; the tools are: {known}")
        what = f"the arguments of {call['name']}"
        arguments = _json(call["arguments"].strip() or "{}", what)
        if not isinstance(arguments, dict):
            raise ModelError(f"{what} must be a JSON object")
        if tool == agent.ENTRY_NODE:
            return [_shortlist(arguments)]
        use = _references(arguments.pop(USE, None) or {}, aliases)
        chain.append(drafts.tool_call(tool, arguments, use=use, label=[NO_ENTRY]))
    return chain


def _shortlist(arguments: dict[str, Any]) -> Draft:
    """Keep only the model's choice of tools, so it cannot change any other setting."""
    chosen = arguments.get("allowedTools")
    if not (isinstance(chosen, list) and all(isinstance(one, str) for one in chosen)):
        raise ModelError("allowedTools must be a list of names")
    return drafts.tool_call(agent.ENTRY_NODE, {"shortlist": chosen})


def _references(given: Any, aliases: Mapping[str, str]) -> dict[str, str]:
    if not isinstance(given, dict):
        raise ModelError(f'{USE} must be an object, as in {{"argument": "result1"}}')
    for alias in given.values():
        if not (isinstance(alias, str) and alias in aliases):
            raise ModelError(f"{USE} names {shorten(str(alias))!r}, which is not an earlier result")
    return {path: aliases[alias] for path, alias in given.items()}
