"""A tool as a worker runs it, and the making of one from a Python function."""

import inspect
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any, get_type_hints

import orjson
from pydantic import BaseModel, ConfigDict, Field, ValidationError, create_model

from tasktrail.adapters.sdk.connection import Fields
from tasktrail.adapters.worker.context import Context
from tasktrail.adapters.worker.steps import invoke
from tasktrail.adapters.worker.tool_context import ToolContext
from tasktrail.domain.errors import TasktrailError
from tasktrail.domain.trees.tools import BAD_ARGUMENTS
from tasktrail.domain.values import spell_path

_Parameter = inspect.Parameter


@dataclass(frozen=True)
class Tool:
    options: Fields
    """Those of `tool.register`."""
    run: Callable[[ToolContext, dict[str, Any]], Awaitable[Any]]


def require_named_parameters(function: Callable[..., Any]) -> None:
    for parameter in inspect.signature(function).parameters.values():
        if parameter.kind in (_Parameter.VAR_POSITIONAL, _Parameter.POSITIONAL_ONLY):
            raise TypeError(
                f"a tool gets its arguments by name, which {parameter.name!r} does not allow"
            )


def from_function(function: Callable[..., Any], options: Fields) -> Tool:
    """Annotations are read now rather than when decorating, so they may refer forward."""
    hints = get_type_hints(function, include_extras=True)
    parameters = list(inspect.signature(function).parameters.values())
    context = next((one.name for one in parameters if _is_context(one.name, hints)), None)
    named = [one for one in parameters if one.name != context and one.kind != one.VAR_KEYWORD]
    takes_more = any(one.kind == one.VAR_KEYWORD for one in parameters)
    # Under aliases, since a parameter may have a name that pydantic keeps for itself.
    fields: Fields = {f"p{number}": _field(one, hints) for number, one in enumerate(named)}
    config = ConfigDict(extra="allow" if takes_more else "forbid")
    model = create_model(options["name"], __config__=config, **fields)

    async def run(ctx: ToolContext, arguments: dict[str, Any]) -> Any:
        parsed = _parsed(model, arguments)
        values = {one.name: parsed.__dict__[name] for name, one in zip(fields, named, strict=True)}
        given = (parsed.model_extra or {}) | values | ({context: ctx} if context else {})
        return await invoke(ctx._threads, partial(function, **given))

    schema = model.model_json_schema()
    del schema["title"]
    return Tool(options | {"parameters": schema}, run)


def _is_context(name: str, hints: dict[str, Any]) -> bool:
    return name == "ctx" or hints.get(name) in (Context, ToolContext)


def _field(parameter: _Parameter, hints: dict[str, Any]) -> tuple[Any, Any]:
    hint = hints.get(parameter.name, Any)
    if parameter.default is None and hint is not Any:
        hint = hint | None
    default = ... if parameter.default is parameter.empty else parameter.default
    return Annotated[hint, Field(alias=parameter.name)], default


def _parsed(model: type[BaseModel], arguments: dict[str, Any]) -> BaseModel:
    try:
        return model.model_validate_json(orjson.dumps(arguments))
    except ValidationError as error:
        problem = error.errors()[0]
        field = spell_path(["arguments", *problem["loc"]])
        raise TasktrailError(
            "invalid", f"{field}: {problem['msg']}", field, BAD_ARGUMENTS
        ) from None
