"""A tool as a worker runs it, and the making of one from a Python function."""

import inspect
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from types import NoneType, UnionType
from typing import Annotated, Any, Union, cast, get_args, get_origin

from pydantic import ConfigDict, Field, create_model
from pydantic.fields import FieldInfo

from tasktrail.adapters.client.connection import Fields
from tasktrail.adapters.worker.context.context import Context
from tasktrail.adapters.worker.signatures import Signature
from tasktrail.adapters.worker.threads import invoke
from tasktrail.adapters.worker.tools.tool_context import Subtasks, ToolContext
from tasktrail.domain.trees.tools import BAD_ARGUMENTS
from tasktrail.domain.wire.annotations import Codec, UndefinedName
from tasktrail.domain.wire.errors import Code, TasktrailError

_Parameter = inspect.Parameter
_OUR_TYPES = {"Context": Context, "ToolContext": ToolContext, "Subtasks": Subtasks}
"""Annotations may use these names even if the user imports them only under TYPE_CHECKING."""


@dataclass(frozen=True)
class Tool:
    options: Fields
    """The fields of `tool.register`, and `approval` if a call needs one."""
    run: Callable[[ToolContext, dict[str, Any]], Awaitable[Any]]


class FunctionTool:
    """A function that is declared as a tool. Raises `TypeError` if it cannot be one."""

    def __init__(self, signature: Signature, name: str) -> None:
        for parameter in signature.visible.parameters.values():
            if parameter.kind in (_Parameter.VAR_POSITIONAL, _Parameter.POSITIONAL_ONLY):
                raise TypeError(
                    f"a tool gets its arguments by name, which {parameter.name!r} does not allow"
                )
        self._signature = signature
        self._name = name
        self._is_resolved = False
        # An annotation may name a class that is defined later. It is then read when the worker
        # starts.
        with suppress(UndefinedName):
            self._resolve({})

    def _resolve(self, fallback: Mapping[str, Any]) -> None:
        signature = self._signature
        parameters = signature.visible.parameters.values()
        named = [one for one in parameters if one.kind != one.VAR_KEYWORD]
        hints = {one.name: signature.hint(one.name, fallback) for one in named if one.name != "ctx"}
        given = [one for one in named if one.name in hints and not _is_context(hints[one.name])]
        self._contexts = [one.name for one in named if one not in given]
        # The model's fields get neutral names, since pydantic reserves some that a parameter may
        # have.
        self._parameters = {f"p{number}": one for number, one in enumerate(given)}
        fields: Fields = {
            key: _field(one, hints[one.name]) for key, one in self._parameters.items()
        }
        extra: Any = "allow" if len(named) < len(parameters) else "forbid"
        config = ConfigDict(extra=extra, defer_build=True)
        subject, names = f"the arguments of {self._name}", signature.local_names()
        for one in given:
            # Check each type separately, so that an error names its parameter.
            Codec(_bare(hints[one.name]), f"the parameter {one.name} of {self._name}", names=names)
        model = create_model(self._name, __config__=config, **fields)
        self._arguments = Codec(model, subject, names=names)
        returns = _without_subtasks(signature.hint("return", fallback))
        self._result = Codec(returns, f"the result of {self._name}", is_read=False, names=names)
        self._is_resolved = True
        signature.forget_local_names()

    def parameters(self) -> dict[str, Any]:
        if not self._is_resolved:
            self._resolve(_OUR_TYPES)
        schema = self._arguments.input_schema() or {}
        del schema["title"]
        names = {one.name for one in self._parameters.values()}
        for key, described in schema["properties"].items():
            # The server fills in defaults, and one under an alias would hide the value that a
            # caller gave under the parameter's name.
            if key not in names:
                described.pop("default", None)
        return schema

    async def run(self, ctx: ToolContext, arguments: dict[str, Any]) -> Any:
        try:
            parsed = self._arguments.read(arguments, "arguments")
        except TasktrailError as error:
            raise TasktrailError(error.code, error.message, error.field, BAD_ARGUMENTS) from None
        values = {one.name: vars(parsed)[key] for key, one in self._parameters.items()}
        given = (parsed.model_extra or {}) | values | dict.fromkeys(self._contexts, ctx)
        function = self._signature.function
        if overridden := [name for name in given if name in self._signature.bound]:
            field = f"arguments.{overridden[0]}"
            raise TasktrailError("invalid", f"{field} cannot be given", field, BAD_ARGUMENTS)
        ctx._replay.branches.set_handler(function)
        returned = await invoke(ctx._threads, partial(function, **given))
        if isinstance(returned, Subtasks):
            return returned
        try:
            return self._result.write(returned, "value")
        except TasktrailError as error:
            # This error never goes on the wire. It becomes the job's failure, which allows more
            # codes.
            code = cast(Code, "invalid_output")
            raise TasktrailError(code, error.message, error.field) from None


def from_function(function: FunctionTool, options: Fields) -> Tool:
    return Tool(options | {"parameters": function.parameters()}, function.run)


def _choices(hint: Any) -> list[Any]:
    return list(get_args(hint)) if get_origin(hint) in (Union, UnionType) else [hint]


def _bare(hint: Any) -> Any:
    """The type without its `Field` annotations, which mean nothing outside a model."""
    base, *notes = get_args(hint) if get_origin(hint) is Annotated else [hint]
    kept = [note for note in notes if not isinstance(note, FieldInfo)]
    return _annotated(base, kept)


def _annotated(base: Any, notes: list[Any]) -> Any:
    return Annotated[base, *notes] if notes else base


def _is_context(hint: Any) -> bool:
    if get_origin(hint) is Annotated:
        return _is_context(get_args(hint)[0])
    kinds = [one for one in _choices(hint) if one is not NoneType]
    return bool(kinds) and all(one in (Context, ToolContext) for one in kinds)


def _without_subtasks(hint: Any) -> Any:
    others = tuple(one for one in _choices(hint) if one is not Subtasks)
    return Union[others] if others else Any  # noqa: UP007 - a tuple cannot be joined with |


def _field(parameter: _Parameter, hint: Any) -> Any:
    """The parameter as a model's field. It is read under its own alias, and under its name."""
    base, *notes = get_args(hint) if get_origin(hint) is Annotated else [hint]
    default = parameter.default
    if isinstance(default, FieldInfo):
        notes.append(default)
        default = parameter.empty
    if default is None and base is not Any:
        # The parameter is optional. Its `Field`s apply to the whole union, but its validators stay
        # on the inner type, so that they never get None.
        notes = [note for note in notes if isinstance(note, FieldInfo)]
        base = _bare(hint) | None
    name = parameter.name
    notes = [Field(validation_alias=name), *notes, Field(serialization_alias=name)]
    field = _annotated(base, notes)
    return field if default is parameter.empty else (field, default)
